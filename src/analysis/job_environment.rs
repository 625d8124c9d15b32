//! The variables that keep a job to a node's healthy rails and their GPUs.

use std::collections::BTreeSet;

use super::node_findings::is_healthy;
use super::topology::rail_gpus;
use crate::measurement::node::{Nic, Node};

pub struct JobEnvironment<'a> {
    /// No value holds a character that a shell treats specially between single quotes.
    pub variables: Vec<(&'static str, String)>,
    pub left_out: Vec<&'a Nic>,
}

pub fn job_environment(node: &Node) -> JobEnvironment<'_> {
    let (usable, left_out): (Vec<_>, Vec<_>) =
        rail_gpus(node).into_iter().partition(|&(nic, gpu)| is_healthy(nic, gpu) && is_plain(&nic.name));
    let mut variables = Vec::new();
    if !usable.is_empty() {
        let names: Vec<_> = usable.iter().map(|(nic, _)| port_name(nic, node)).collect();
        // Without the `=`, NCCL takes each name as a prefix, and mlx5_1 also selects mlx5_10.
        variables.push(("NCCL_IB_HCA", format!("={}", names.join(","))));
    }
    let gpus: BTreeSet<_> = usable.iter().filter_map(|(_, gpu)| gpu.map(|gpu| gpu.index)).collect();
    if !gpus.is_empty() {
        let indexes: Vec<_> = gpus.iter().map(usize::to_string).collect();
        variables.push(("CUDA_DEVICE_ORDER", "PCI_BUS_ID".to_owned()));
        variables.push(("CUDA_VISIBLE_DEVICES", indexes.join(",")));
    }
    JobEnvironment { variables, left_out: left_out.into_iter().map(|(nic, _)| nic).collect() }
}

/// As NCCL spells it: `NAME`, or `NAME:PORT` if the device has several ports.
pub fn port_name(nic: &Nic, node: &Node) -> String {
    match node.nics.iter().any(|other| other.name == nic.name && other.port != nic.port) {
        true => format!("{}:{}", nic.name, nic.port),
        false => nic.name.clone(),
    }
}

/// Other characters mean something to a shell, a terminal or NCCL's list syntax.
fn is_plain(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}
