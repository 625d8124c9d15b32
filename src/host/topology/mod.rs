//! Reads a node's RDMA ports, GPUs and PCIe tree from the `sys` and `proc` folders under a root.
//!
//! It opens no device, needs no privilege and never fails: what it cannot read stays unknown.

mod attribute;
mod config_space;
mod gpu;
mod nic;
mod pci;
mod unseen;

use std::path::{Path, PathBuf};

pub use gpu::{has_peermem, read_gpu};
pub use nic::read_nic;

use crate::measurement::node::{Memlock, Node};

pub fn read_node(root: &Path) -> Node {
    let node = Node {
        host: attribute::text(&root.join("proc/sys/kernel/hostname")),
        nics: nic::read_nics(root),
        gpus: gpu::read_gpus(root),
        peermem: has_peermem(root),
        dmabuf_possible: gpu::dmabuf_possible(root),
        memlock: memlock(root).unwrap_or(Memlock::Unknown),
        unseen: Vec::new(),
    };
    Node { unseen: unseen::list(root, &node), ..node }
}

/// The root of the tree that holds a device's sysfs folder.
pub fn root_of(ibdev_path: &Path) -> PathBuf {
    let devices = ibdev_path.parent().filter(|devices| devices.ends_with(nic::DEVICES));
    let root = devices.and_then(|devices| devices.ancestors().nth(Path::new(nic::DEVICES).components().count()));
    root.unwrap_or(Path::new("/")).to_owned()
}

fn memlock(root: &Path) -> Option<Memlock> {
    let limits = attribute::text(&root.join("proc/self/limits"))?;
    match limits.lines().find_map(|line| line.strip_prefix("Max locked memory"))?.split_whitespace().next()? {
        "unlimited" => Some(Memlock::Unlimited),
        bytes => bytes.parse().ok().map(Memlock::Bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_is_what_comes_before_the_class_folder() {
        assert_eq!(root_of(Path::new("/sys/class/infiniband/mlx5_0")), Path::new("/"));
        assert_eq!(root_of(Path::new("/tmp/tree/sys/class/infiniband/model0")), Path::new("/tmp/tree"));
        assert_eq!(root_of(Path::new("/tmp/elsewhere/model0")), Path::new("/"));
    }
}
