//! Each finding, and the healthy things that look like it.

use crate::support::assert_near;
use crate::support::sysroot::{ACS_REDIRECT, ACS_SOURCE_VALIDATION};
use crate::{assert_no_finding, findings, inspect, one_rail};

#[test]
fn a_port_that_is_down_is_not_also_blamed_for_its_settings() {
    let (node, rail) = one_rail();
    assert_no_finding(&node);
    rail.device.set("ports/1/state", "1: DOWN").set("ports/1/phys_state", "2: Polling");
    rail.device.set("ports/1/rate", "800 Gb/sec (4X XDR)");
    node.files.set("sys/class/net/mlx5_0-net/mtu", 1500);
    assert_eq!(findings(&node), ["port_down mlx5_0"]);
    assert!(inspect(&node).stdout.contains("Polling"));
}

#[test]
fn a_narrow_link_is_degraded_and_too_slow() {
    let (node, rail) = one_rail();
    rail.card.running_at(32.0, 8);
    assert_eq!(findings(&node), ["pcie_link_degraded mlx5_0", "pcie_too_slow mlx5_0"]);
    let run = inspect(&node);
    assert!(run.stdout.contains("runs at Gen5 x8; both ends can do Gen5 x16"));
    assert!(!run.stdout.contains("export"));
}

#[test]
fn a_degraded_link_above_a_switch_is_named_once() {
    let (node, rail) = one_rail();
    rail.device.set("ports/1/rate", "200 Gb/sec (4X HDR)");
    rail.root_port.running_at(16.0, 16);
    rail.switch.running_at(16.0, 16);
    assert_eq!(findings(&node), ["pcie_link_degraded 0000:11:00.0"]);
}

#[test]
fn a_gen4_card_in_a_gen5_slot_is_at_fault_only_if_its_port_needs_more() {
    let (node, rail) = one_rail();
    rail.card.capable_of(16.0, 16).running_at(16.0, 16);
    rail.nic_slot.running_at(16.0, 16);
    assert_eq!(findings(&node), ["pcie_too_slow mlx5_0"]);
    rail.device.set("ports/1/rate", "100 Gb/sec (4X EDR)");
    assert_no_finding(&node);
}

#[test]
fn the_ceiling_follows_the_payload_size() {
    let (node, rail) = one_rail();
    assert_near(inspect(&node).report().number("nics/0/pci/ceiling_gbps"), 460.9, 0.05);
    rail.card.set_payload_bytes(128);
    assert_near(inspect(&node).report().number("nics/0/pci/ceiling_gbps"), 424.5, 0.05);
}

#[test]
fn an_idle_gpu_may_lower_its_speed_but_not_its_width() {
    let (node, rail) = one_rail();
    rail.gpu.running_at(2.5, 16);
    rail.gpu_slot.running_at(2.5, 16);
    assert_no_finding(&node);
    rail.gpu.running_at(2.5, 4);
    assert_eq!(findings(&node), ["pcie_link_degraded 0000:13:00.0", "pcie_too_slow 0000:13:00.0"]);
}

#[test]
fn acs_counts_where_it_redirects_between_a_gpu_and_a_nic() {
    let (node, rail) = one_rail();
    rail.root_port.set_acs(ACS_REDIRECT);
    rail.switch.bridge("12:02.0").set_acs(ACS_REDIRECT);
    rail.nic_slot.set_acs(ACS_SOURCE_VALIDATION);
    assert_no_finding(&node);
    rail.nic_slot.set_acs(ACS_REDIRECT);
    rail.gpu_slot.set_acs(0x20);
    assert_eq!(findings(&node), ["acs_redirect 0000:12:01.0", "acs_redirect 0000:12:00.0"]);
}

#[test]
fn a_translating_iommu_is_one_finding() {
    let (node, rail) = one_rail();
    rail.card.files.set("iommu_group/type", "DMA-FQ");
    rail.gpu.files.set("iommu_group/type", "DMA");
    assert_eq!(findings(&node), ["iommu_translating mlx5_0"]);
    assert!(inspect(&node).stdout.contains("for mlx5_0, GPU 0"));

    rail.card.files.remove("iommu_group");
    rail.gpu.files.remove("iommu_group/type");
    assert_no_finding(&node);
    let report = inspect(&node).report();
    assert_eq!(report["nics/0/pci/iommu"], "absent");
    assert!(report["gpus/0/pci/iommu"].is_null());
}

#[test]
fn the_mtu_leaves_room_for_the_headers() {
    let (node, _) = one_rail();
    for (netdev_mtu, rdma_mtu) in [(1500, 1024), (4191, 2048)] {
        node.files.set("sys/class/net/mlx5_0-net/mtu", netdev_mtu);
        assert_eq!(inspect(&node).report()["nics/0/mtu_bytes"], rdma_mtu);
        assert_eq!(findings(&node), ["mtu_low mlx5_0"]);
    }
    node.files.set("sys/class/net/mlx5_0-net/mtu", 4192);
    assert_no_finding(&node);
}

#[test]
fn gpudirect_needs_peermem_or_the_open_driver() {
    let (node, _) = one_rail();
    node.files.remove("sys/module/nvidia_peermem");
    assert_no_finding(&node);
    node.files.remove("proc/driver");
    assert_no_finding(&node);
    assert!(inspect(&node).report()["dmabuf_possible"].is_null());
    node.files.set("proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.54.03");
    assert_eq!(findings(&node), ["no_gpudirect_path 0000:13:00.0"]);
    node.files.set("sys/kernel/mm/memory_peers/nv_mem/version", "1.3");
    assert_no_finding(&node);
}

#[test]
fn a_small_memlock_limit_is_found() {
    let (node, _) = one_rail();
    node.set_memlock(8 << 20);
    assert_eq!(findings(&node), ["memlock_low mlx5_0"]);
    node.set_memlock(64_u64 << 30);
    assert_no_finding(&node);
}

#[test]
fn firmware_is_compared_between_like_cards_only() {
    let (node, first) = one_rail();
    node.rail("mlx5_1", 0x20, 0);
    node.rail("mlx5_2", 0x30, 0);
    node.rail("mlx5_3", 0x40, 0).device.set("hca_type", "MT4125").set("fw_ver", "22.36.1010");
    assert_no_finding(&node);
    first.device.set("fw_ver", "28.41.1000");
    assert_eq!(findings(&node), ["firmware_differs mlx5_0"]);
}
