//! Finds each node's rails, and which of two nodes' rails belong together.

use super::Criteria;
use crate::analysis::topology::{nearest_gpu, rail_gpus};
use crate::fabric::GidKind;
use crate::measurement::node::{Distance, Node, RailEnd};

/// The rails that the criteria are about, and the other ports.
///
/// Health decides nothing here, or a storage port would stand in for a bad rail.
pub fn rails_of(node: &Node, criteria: &Criteria) -> (Vec<RailEnd>, Vec<RailEnd>) {
    let with_gpu = rail_gpus(node).into_iter().enumerate().map(|(index, (nic, gpu))| {
        // Where the PCI tree is hidden, rails and GPUs are taken to be in the same order.
        let by_order = node.gpus.iter().cycle().nth(index).filter(|_| !nic.software);
        RailEnd { nic: nic.clone(), gpu: gpu.or(by_order).cloned() }
    });
    let all: Vec<_> = with_gpu.collect();
    let Some(wanted) = criteria.rails else { return (all, Vec::new()) };
    let is_by_a_gpu =
        |end: &RailEnd| nearest_gpu(&end.nic, &node.gpus).is_some_and(|(_, distance)| distance <= Distance::Pxb);
    let rails_are_by_gpus = 2 * all.iter().filter(|end| is_by_a_gpu(end)).count() > wanted;
    let fast_enough = all.iter().filter(|end| end.nic.rate_gbps >= criteria.rate_gbps);
    let rail_models: Vec<_> = fast_enough.map(|end| end.nic.model.clone()).collect();
    all.into_iter().partition(|end| {
        (is_by_a_gpu(end) || !rails_are_by_gpus) && (rail_models.is_empty() || rail_models.contains(&end.nic.model))
    })
}

/// Any port, front-end ones too, as `DEVICE` or `DEVICE/PORT`.
pub fn named(node: &Node, name: &str) -> Option<RailEnd> {
    let others = node
        .nics
        .iter()
        .map(|nic| RailEnd { nic: nic.clone(), gpu: nearest_gpu(nic, &node.gpus).map(|(gpu, _)| gpu.clone()) });
    let mut ends = rails_of(node, &Criteria::default()).0.into_iter().chain(others);
    ends.find(|end| end.name() == name.strip_suffix("/1").unwrap_or(name))
}

fn subnet(end: &RailEnd) -> Option<String> {
    let entry = end.nic.best_gid.filter(|entry| entry.kind != GidKind::InfiniBand && !entry.gid.is_link_local())?;
    Some(format!("{:?}", &entry.gid.0[..if entry.gid.is_ipv4() { 15 } else { 8 }]))
}

fn slot(end: &RailEnd) -> Option<String> {
    Some(format!("{}/{}", end.nic.pci.as_ref()?.address(), end.nic.port))
}

/// For each of `ours`, its partner's place in `theirs`.
///
/// The first of subnet, PCI address and name that pairs off every rail of the node with fewer decides; else the order
/// does. Names come last, because they shift when a NIC is missing.
pub fn align(ours: &[RailEnd], theirs: &[RailEnd]) -> Vec<Option<usize>> {
    let keys: [fn(&RailEnd) -> Option<String>; 3] = [subnet, slot, |end| Some(end.name())];
    let by_key = keys.into_iter().map(|key| {
        let [our_keys, their_keys] = [ours, theirs].map(|ends| ends.iter().map(key).collect::<Vec<_>>());
        let is_unique = |keys: &[Option<String>], key: &Option<String>| {
            key.is_some() && keys.iter().filter(|other| *other == key).count() == 1
        };
        let partner = |key| {
            their_keys.iter().position(|other| other == key && is_unique(&our_keys, key) && is_unique(&their_keys, key))
        };
        our_keys.iter().map(partner).collect::<Vec<_>>()
    });
    let in_order = || (0..ours.len()).map(|index| (index < theirs.len()).then_some(index)).collect();
    let mut complete = by_key.filter(|partners| partners.iter().flatten().count() == ours.len().min(theirs.len()));
    complete.next().unwrap_or_else(in_order)
}

/// Every rail of either node, with empty places up to the `expected` number.
pub fn pair(ours: &[RailEnd], theirs: &[RailEnd], expected: usize) -> Vec<[Option<RailEnd>; 2]> {
    let partners = align(ours, theirs);
    let mut rails: Vec<_> = ours
        .iter()
        .zip(&partners)
        .map(|(end, partner)| [Some(end.clone()), partner.map(|index| theirs[index].clone())])
        .collect();
    let unpaired = theirs.iter().enumerate().filter(|(index, _)| !partners.contains(&Some(*index)));
    rails.extend(unpaired.map(|(_, end)| [None, Some(end.clone())]));
    rails.resize(rails.len().max(expected), [None, None]);
    rails
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::{GidEntry, gid};
    use crate::measurement::node::Nic;

    fn ends(nics: &[(&str, &str)]) -> Vec<RailEnd> {
        let end = |&(name, address): &(&str, &str)| {
            let best_gid = Some(GidEntry { index: 3, gid: gid(address), kind: GidKind::RoceV2 });
            RailEnd { nic: Nic { name: name.into(), port: 1, best_gid, ..Nic::default() }, gpu: None }
        };
        nics.iter().map(end).collect()
    }

    #[test]
    fn subnets_outrank_names_and_names_outrank_order() {
        let ours = ends(&[("a", "10.0.1.1"), ("b", "10.0.2.1"), ("c", "10.0.3.1")]);
        assert_eq!(align(&ours, &ends(&[("a", "10.0.1.2"), ("b", "10.0.3.2")])), [Some(0), None, Some(1)]);
        assert_eq!(align(&ours, &ends(&[("c", "10.9.0.1"), ("a", "10.9.0.2")])), [Some(1), None, Some(0)]);
        assert_eq!(align(&ours, &ends(&[("x", "10.0.1.2"), ("y", "10.0.1.3")])), [Some(0), Some(1), None]);
    }

    #[test]
    fn a_rail_that_either_node_or_both_lack_keeps_a_place() {
        let rails = pair(&ends(&[("a", "10.0.1.1")]), &ends(&[("b", "10.0.2.2"), ("a", "10.0.1.2")]), 3);
        let present: Vec<_> = rails.iter().map(|[ours, theirs]| [ours.is_some(), theirs.is_some()]).collect();
        assert_eq!(present, [[true, true], [false, true], [false, false]]);
    }
}
