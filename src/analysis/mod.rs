//! Pure decisions over plain data. Nothing here needs a device.

pub mod gid;
pub mod node_findings;
pub mod pcie;
pub mod remarks;
pub mod topology;
pub mod unused_options;
