//! Distances, GPU numbers and rails.

use serde_json::json;

use crate::support::sysroot::{ACS_REDIRECT, Sysroot};
use crate::{assert_no_finding, inspect, of_each_nic, one_rail};

#[test]
fn distance_counts_switches_and_host_bridges() {
    let (node, rail) = one_rail();
    rail.switch.bridge("12:02.0").bridge("15:00.0").bridge("16:00.0").gpu("17:00.0");
    rail.host_bridge.bridge("10:02.0").gpu("18:00.0");
    node.host_bridge(0x20, 0).bridge("20:01.0").gpu("2a:00.0");
    node.host_bridge(0x80, 1).bridge("80:01.0").gpu("81:00.0");
    node.host_bridge(0xa0, -1).bridge("a0:01.0").gpu("a1:00.0");
    let run = node.inspect().args("--matrix").json().run().succeeded();
    assert_eq!(run.report()["nics/0/gpu_distances"], json!(["PIX", "PXB", "PHB", "NODE", "SYS", null]));
    assert_eq!(run.report()["nics/0/nearest_gpu"], json!({ "index": 0, "distance": "PIX" }));
    assert!(run.stdout.contains("mlx5_0  PIX   PXB   PHB   NODE  SYS   ?\n"));
    assert!(!inspect(&node).stdout.contains("PXB"));
}

#[test]
fn nvswitches_and_other_display_devices_are_not_gpus() {
    let (node, _) = one_rail();
    let host_bridge = node.host_bridge(0, 0);
    let slot = host_bridge.bridge("00:01.0");
    slot.set_acs(ACS_REDIRECT);
    slot.function("01:00.0", 0x10de, 0x22a3, 0x06_8000).running_at(16.0, 2);
    host_bridge.bridge("00:02.0").function("02:00.0", 0x1a03, 0x2000, 0x03_0000);
    let gpus = inspect(&node).report().list("gpus");
    assert_eq!(gpus.len(), 1);
    assert_eq!(gpus[0]["address"], "0000:13:00.0");
    assert_no_finding(&node);
}

#[test]
fn equally_near_gpus_are_spread_over_the_rails() {
    let (node, rail) = one_rail();
    rail.switch.bridge("12:02.0").gpu("15:00.0");
    rail.switch.bridge("12:03.0").card("16:00.0").rdma_device("mlx5_1");
    let report = inspect(&node).report();
    assert_eq!(of_each_nic(&report, "nearest_gpu/index"), json!([0, 0]));
    assert_eq!(of_each_nic(&report, "rail_gpu_index"), json!([0, 1]));
    assert_eq!(report["environment/CUDA_VISIBLE_DEVICES"], "0,1");
}

#[test]
fn the_job_lines_hold_the_healthy_rails_and_no_front_end_port() {
    let node = Sysroot::new();
    let first = node.rail("mlx5_2", 0x10, 0);
    node.rail("mlx5_3", 0x20, 0).device.set("ports/1/state", "1: DOWN");
    node.rail("mlx5_10", 0x80, 1);
    first.switch.bridge("12:02.0").card("15:00.0").rdma_device("mlx5_1");
    node.bond("bond0", "mlx5_1");
    let run = inspect(&node);
    let report = run.report();
    assert_eq!(of_each_nic(&report, "name"), json!(["mlx5_1", "mlx5_2", "mlx5_3", "mlx5_10"]));
    assert_eq!(of_each_nic(&report, "role"), json!(["front-end", "rail", "rail", "rail"]));
    assert_eq!(of_each_nic(&report, "bond"), json!(["bond0", null, null, null]));
    assert_eq!(of_each_nic(&report, "numa_node"), json!([0, 0, 0, 1]));
    assert!(run.stdout.ends_with(
        "export NCCL_IB_HCA='=mlx5_2,mlx5_10'\nexport CUDA_DEVICE_ORDER=PCI_BUS_ID\nexport CUDA_VISIBLE_DEVICES=0,2\n"
    ));
}

#[test]
fn bonds_are_the_rails_of_a_node_that_has_nothing_else() {
    let (node, _) = one_rail();
    node.bond("bond0", "mlx5_0");
    assert_eq!(inspect(&node).report()["nics/0/role"], "rail");
}
