//! Trees that no kernel writes, as `--sysroot` may be given.

use nix::sys::stat::Mode;
use nix::unistd::mkfifo;

use crate::{assert_no_finding, inspect, one_rail};

#[test]
fn text_from_sysfs_is_inert_on_a_terminal_and_stays_out_of_the_shell_lines() {
    let (node, rail) = one_rail();
    let text = "x\x1b[2J\u{202e}\nexport A=$(id)";
    node.files.set("proc/sys/kernel/hostname", text);
    rail.device.set("fw_ver", text).set("ports/1/gid_attrs/ndevs/3", text);
    node.rail("a';$(id)'", 0x20, 0);
    node.rail(text, 0x30, 0).device.set("ports/1/state", "1: DOWN").set("ports/1/phys_state", format!("3: {text}"));
    let run = node.inspect().args("--matrix").json().run().succeeded();
    assert!(!run.stdout.contains(['\x1b', '\u{202e}']));
    let exports: Vec<_> = run.stdout.lines().filter(|line| line.starts_with("export")).collect();
    assert_eq!(
        exports,
        ["export NCCL_IB_HCA='=mlx5_0'", "export CUDA_DEVICE_ORDER=PCI_BUS_ID", "export CUDA_VISIBLE_DEVICES=0"]
    );
    assert_eq!(run.report()["host"], text);
}

#[test]
fn nonsense_is_unknown() {
    for nonsense in [&b""[..], b"NaN", b"inf Gb/sec", b"-5", b"\xff\xfe\0", &[b'9'; 10_000]] {
        let (node, rail) = one_rail();
        for file in ["state", "rate", "link_layer", "phys_state", "gids/3"] {
            rail.device.at("ports/1").set_bytes(file, nonsense);
        }
        for file in ["current_link_speed", "max_link_width", "numa_node", "vendor", "config", "iommu_group/type"] {
            rail.card.files.set_bytes(file, nonsense);
        }
        node.files.set_bytes("proc/self/limits", nonsense).set_bytes("proc/sys/kernel/osrelease", nonsense);
        let report = inspect(&node).report();
        for key in ["nics/0/state", "nics/0/rate_gbps", "nics/0/numa_node", "memlock_unlimited", "dmabuf_possible"] {
            assert!(report[key].is_null(), "{key} is {}", report[key]);
        }
        assert_no_finding(&node);
    }
}

#[test]
fn loops_and_pipes_do_not_hang_it() {
    let (node, rail) = one_rail();
    rail.nic_slot.set_register(0x102, 0x100 << 4);
    rail.nic_slot.set_register(0x40, 0x4001);
    rail.device.remove("ports/1/rate");
    mkfifo(&rail.device.path().join("ports/1/rate"), Mode::S_IRWXU).unwrap();
    node.files.link("sys/class/infiniband/circle", &node.files.at("sys/class/infiniband/circle"));
    let report = inspect(&node).report();
    assert_eq!(report.list("nics").len(), 1);
    for key in ["rate_gbps", "pci/functions/2/acs_redirect", "pci/functions/2/max_payload_bytes"] {
        assert!(report[&format!("nics/0/{key}")].is_null(), "{key}");
    }
}
