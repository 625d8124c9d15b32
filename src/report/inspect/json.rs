//! The JSON form of a node. Its keys are a promise to users, so they are spelled out here.

use serde_json::{Value, json};

use super::{role, state_name};
use crate::analysis::job_environment::job_environment;
use crate::analysis::topology::{distance, nearest_gpu, pcie_ceiling_gbps, rail_gpus};
use crate::measurement::Finding;
use crate::measurement::node::{Acs, Gpu, Iommu, Memlock, Nic, Node, PciFunction, PciPath};

pub fn document(node: &Node, findings: &[Finding]) -> Value {
    let mut document = super::node_json(node);
    document["version"] = json!(crate::VERSION);
    let variables = job_environment(node).variables;
    document["environment"] = variables.into_iter().collect();
    document["findings"] = json!(findings);
    document
}

pub fn node_json(node: &Node) -> Value {
    json!({
        "host": node.host,
        "nics": node.nics.iter().map(|one| nic(one, node)).collect::<Value>(),
        "gpus": node.gpus.iter().map(gpu).collect::<Value>(),
        "peermem": node.peermem,
        "dmabuf_possible": node.dmabuf_possible,
        "memlock_bytes": if let Memlock::Bytes(bytes) = node.memlock { Some(bytes) } else { None },
        "memlock_unlimited": (node.memlock != Memlock::Unknown).then_some(node.memlock == Memlock::Unlimited),
        "unseen": node.unseen,
    })
}

fn nic(nic: &Nic, node: &Node) -> Value {
    let path = nic.pci.as_ref();
    let own_gpu = rail_gpus(node).into_iter().find(|&(rail, _)| rail == nic).and_then(|(_, gpu)| gpu);
    let distance_to = |gpu: &Gpu| Some(distance(path?, &gpu.pci)?.to_string());
    json!({
        "name": nic.name,
        "port": nic.port,
        "role": role(nic, node),
        "netdev": nic.netdev,
        "bond": nic.bond,
        "link_layer": nic.link_layer.map(|layer| layer.to_string()),
        "state": nic.state.map(state_name),
        "physical_state": nic.physical_state,
        "rate_gbps": nic.rate_gbps,
        "mtu_bytes": nic.mtu_bytes,
        "netdev_mtu_bytes": nic.netdev_mtu_bytes,
        "gid_index": nic.best_gid.map(|entry| entry.index),
        "gid": nic.best_gid.map(|entry| entry.gid.to_string()),
        "gid_type": nic.best_gid.map(|entry| entry.kind.to_string()),
        "software_device": nic.software,
        "model": nic.model,
        "board": nic.board,
        "firmware": nic.firmware,
        "address": path.map(PciPath::address),
        "numa_node": path.and_then(|path| path.numa_node),
        "nearest_gpu": nearest_gpu(nic, &node.gpus)
            .map(|(gpu, distance)| json!({ "index": gpu.index, "distance": distance.to_string() })),
        "rail_gpu_index": own_gpu.map(|gpu| gpu.index),
        "gpu_distances": node.gpus.iter().map(distance_to).collect::<Vec<_>>(),
        "pci": path.map(pci),
    })
}

fn gpu(gpu: &Gpu) -> Value {
    json!({ "index": gpu.index, "address": gpu.address, "numa_node": gpu.pci.numa_node, "pci": pci(&gpu.pci) })
}

fn pci(path: &PciPath) -> Value {
    json!({
        "host_bridge": path.host_bridge,
        "physical_function": path.physical_function,
        "iommu": match path.iommu {
            Iommu::Absent => Some("absent"),
            Iommu::PassThrough => Some("pass_through"),
            Iommu::Translating => Some("translating"),
            Iommu::Unknown => None,
        },
        "ceiling_gbps": pcie_ceiling_gbps(path),
        "functions": path.functions.iter().map(function).collect::<Value>(),
    })
}

fn function(function: &PciFunction) -> Value {
    json!({
        "address": function.address,
        "current_speed_gts": function.current_speed_gts,
        "max_speed_gts": function.max_speed_gts,
        "current_width": function.current_width,
        "max_width": function.max_width,
        "max_payload_bytes": function.max_payload_bytes,
        "acs_redirect": (function.acs != Acs::Unknown).then_some(function.acs == Acs::Redirect),
    })
}
