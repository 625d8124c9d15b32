//! The command line, on a machine that needs no RDMA device.

#[path = "../support/mod.rs"]
mod support;

mod dry_run;
mod layers;
mod missing_device;
mod reference;
mod usage;
mod version;
