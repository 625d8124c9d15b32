//! How near a GPU is to a NIC, which ports are rails, and which GPU belongs to each.

use super::pcie;
use crate::measurement::node::{Distance, Gpu, Nic, Node, PciFunction, PciKind, PciPath};
use crate::text::natural_key;

/// `None` when the tree does not tell, as in a virtual machine that hides the switches.
pub fn distance(one: &PciPath, other: &PciPath) -> Option<Distance> {
    let shared = shared_bridges(one, other);
    if shared > 0 {
        // Below the last shared bridge, one switch leaves only its downstream port.
        let crosses_one_switch = one.bridges().len().max(other.bridges().len()) <= shared + 1;
        return Some(if crosses_one_switch { Distance::Pix } else { Distance::Pxb });
    }
    let is_flat = |path: &PciPath| path.bridges().iter().all(|bridge| bridge.kind == PciKind::EmulatedBridge);
    if is_flat(one) || is_flat(other) {
        return None;
    }
    if one.host_bridge == other.host_bridge {
        return Some(Distance::Phb);
    }
    Some(if one.numa_node? == other.numa_node? { Distance::Node } else { Distance::Sys })
}

fn shared_bridges(one: &PciPath, other: &PciPath) -> usize {
    one.bridges().iter().zip(other.bridges()).take_while(|(ours, theirs)| ours.address == theirs.address).count()
}

/// The bridges of a route that stays below the host bridge. Empty if the devices have no such route.
pub fn direct_route<'a>(one: &'a PciPath, other: &'a PciPath) -> Vec<&'a PciFunction> {
    match shared_bridges(one, other) {
        0 => Vec::new(),
        shared => one.bridges()[shared - 1..].iter().chain(&other.bridges()[shared..]).collect(),
    }
}

fn distances<'a>(nic: &Nic, gpus: &'a [Gpu]) -> impl Iterator<Item = (&'a Gpu, Distance)> {
    gpus.iter().filter_map(|gpu| Some((gpu, distance(nic.pci.as_ref()?, &gpu.pci)?)))
}

/// On a tie, the lowest index.
pub fn nearest_gpu<'a>(nic: &Nic, gpus: &'a [Gpu]) -> Option<(&'a Gpu, Distance)> {
    distances(nic, gpus).min_by_key(|&(gpu, distance)| (distance, gpu.index))
}

/// The payload rate of the narrowest hop, in one direction. A GPU's link counts at the speed it has under load.
pub fn pcie_ceiling_gbps(path: &PciPath) -> Option<f64> {
    pcie::narrowest(path).map(|(_, _, gbps)| gbps)
}

/// Whether this is a virtual function of another of the node's NICs, and so no port of its own.
pub fn shares_a_port(nic: &Nic, node: &Node) -> bool {
    let physical = nic.pci.as_ref().and_then(|path| path.physical_function.as_deref());
    node.nics.iter().filter_map(|other| other.pci.as_ref()).any(|path| Some(path.address()) == physical)
}

/// The back-end ports, up or down, in natural order. Bonded ports are the front end, unless there are no others.
pub fn rails(node: &Node) -> Vec<&Nic> {
    let mut rails: Vec<_> = node.nics.iter().filter(|nic| !shares_a_port(nic, node)).collect();
    if rails.iter().any(|nic| nic.bond.is_none()) {
        rails.retain(|nic| nic.bond.is_none());
    }
    rails.sort_by_cached_key(|nic| (natural_key(&nic.name), nic.port));
    rails
}

/// Each rail with one of its nearest GPUs. Equally near GPUs are spread over the rails.
pub fn rail_gpus(node: &Node) -> Vec<(&Nic, Option<&Gpu>)> {
    let mut pairs: Vec<(&Nic, Option<&Gpu>)> = rails(node).into_iter().map(|nic| (nic, None)).collect();
    // A rail far from every GPU chooses last, so that it sees which ones the others have taken.
    let mut turns: Vec<_> = (0..pairs.len()).collect();
    turns.sort_by_key(|&rail| nearest_gpu(pairs[rail].0, &node.gpus).map(|(_, distance)| distance));
    for rail in turns {
        let users = |gpu: &Gpu| pairs.iter().filter(|(_, own)| own.is_some_and(|own| own.index == gpu.index)).count();
        let choice =
            distances(pairs[rail].0, &node.gpus).min_by_key(|&(gpu, distance)| (distance, users(gpu), gpu.index));
        pairs[rail].1 = choice.map(|(gpu, _)| gpu);
    }
    pairs
}
