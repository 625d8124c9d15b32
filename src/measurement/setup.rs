//! The conditions under which a test ran.

use serde::{Deserialize, Serialize};

use crate::fabric::{GidEntry, Port, QpAddress};
use crate::plan::{Plan, Role};

/// How one end introduces itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub version: String,
    /// The next four are empty for a peer that speaks perftest's dialect, which does not tell.
    pub host: String,
    pub command_line: Vec<String>,
    pub device: String,
    pub memory: String,
    /// Soft-RoCE or another provider with no hardware behind it.
    pub software_device: bool,
    pub page_size: u32,
    /// With the MTU already lowered by `-m`.
    pub ports: Vec<Port>,
    pub wants_ipv6_gid: bool,
    /// The counters that this end's user asked for. Both ends sample both lists.
    pub counters: Vec<String>,
    /// Where a server takes the rdma_cm connections for the queue pairs.
    pub rdma_cm_port: Option<u16>,
    /// Other tests that a long-lived server has on the same device.
    pub other_runs: u32,
}

/// What was done about CPUs and memory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Binding {
    /// The NUMA node that this end bound itself to.
    pub node: Option<usize>,
    pub summary: String,
}

/// The values in force on this end, after defaults have adapted to the device and the peer.
#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub mtu: u32,
    /// One for each port; none on InfiniBand without a global route header.
    pub gids: Vec<GidEntry>,
    pub tx_depth: u32,
    pub post_list: u32,
    /// At the first size.
    pub cq_moderation: u32,
    pub rx_depth: u32,
    pub recv_post_list: u32,
    pub poll_batch: u32,
    pub inline_bytes: u32,
    pub outstanding_reads: u8,
    pub relaxed_ordering: bool,
    pub lock_free: bool,
    pub completion_vector: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Setup {
    pub plan: Plan,
    pub role: Role,
    pub native_dialect: bool,
    pub control_over_rdma_cm: bool,
    pub local: Endpoint,
    pub remote: Endpoint,
    pub settings: Settings,
    pub binding: Binding,
    pub local_queue_pairs: Vec<QpAddress>,
    pub remote_queue_pairs: Vec<QpAddress>,
}
