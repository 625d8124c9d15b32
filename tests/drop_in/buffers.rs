//! Where the buffers come from, what they hold and how they are registered.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::support::end::End;
use crate::support::faults::Fault;
use crate::support::pair::Pair;
use crate::support::rxe::CLIENT;

#[test]
fn each_queue_pair_can_have_a_region_of_its_own() {
    for (option, regions) in [("", 1), ("--mr_per_qp", 5)] {
        for end in Pair::modelled("write_bw", &format!("-n 10 -q 5 {option}")).run().both() {
            assert_eq!(end.model_log().all("mr").len(), regions);
        }
    }
}

#[test]
fn on_demand_paging_and_strict_ordering_reach_the_registration() {
    const ON_DEMAND: u64 = 1 << 6;
    const RELAXED_ORDERING: u64 = 1 << 20;
    for (option, expected) in
        [("", RELAXED_ORDERING), ("--odp", ON_DEMAND | RELAXED_ORDERING), ("--disable_pcie_relaxed", 0)]
    {
        for end in Pair::modelled("write_bw", "-n 10").map(|end| end.args(option)).run().both() {
            assert_eq!(end.model_log().only("mr").number("access") & (ON_DEMAND | RELAXED_ORDERING), expected);
        }
    }
}

#[test]
fn gpu_memory_is_never_replaced_by_host_memory() {
    let run = End::linked("ib_write_bw --loopback --use_cuda=0").modelled().without_cuda().run();
    let run = run.failed(1, &["CUDA"]);
    assert!(run.rows().is_empty());
}

#[test]
fn a_file_too_short_to_map_is_refused_with_the_size_it_needs() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let pair = Pair::modelled("write_bw", "-s 1M").with_client(|end| end.arg("--mmap").arg(file.path()));
    pair.run_to_failure(&["--mmap", "1048576"]);
}

/// The kernel pins pages of tmpfs, but not those of the guest's other file systems.
struct Tmpfs {
    _mounted: Fault,
    directory: TempDir,
}

impl Tmpfs {
    fn mount() -> Self {
        assert_in_guest();
        let directory = TempDir::new().unwrap();
        let path = directory.path().display();
        Self { _mounted: Fault::new(&format!("mount -t tmpfs tmpfs {path}"), &format!("umount {path}")), directory }
    }

    fn file(&self, name: &str, content: &[u8]) -> PathBuf {
        let path = self.directory.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }
}

fn assert_in_guest() {
    CLIENT.netdev();
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn the_payload_arrives_in_the_far_ends_file_at_its_offset() {
    const OFFSET: usize = 4096;
    const SIZE: usize = 8192;
    const PATTERN: [u8; 12] = [0x44, 0x33, 0x22, 0x11, 0xdd, 0xcc, 0xbb, 0xaa, 5, 0, 0, 0];
    let tmpfs = Tmpfs::mount();
    let payload = tmpfs.file("payload", b"0x11223344, 0XAABBCCDD,0x5,\r\n");
    for tool in ["write_bw", "send_bw", "read_bw"] {
        let memory = tmpfs.file("memory", &[0xee; 65536]);
        let source = |end: End| end.arg("--payload_file_path").arg(&payload);
        let sink = |end: End| end.args(&format!("--mmap-offset {OFFSET} --mmap")).arg(&memory);
        let pair = Pair::soft_roce(tool, &format!("-s {SIZE} -n 5"));
        match tool {
            "read_bw" => pair.with_server(source).with_client(sink).run(),
            _ => pair.with_client(source).with_server(sink).run(),
        };
        let content = fs::read(&memory).unwrap();
        assert!(content[..OFFSET].iter().all(|&byte| byte == 0xee), "{tool} wrote before the offset");
        assert!(content[OFFSET..][..SIZE].iter().eq(PATTERN.iter().cycle().take(SIZE)), "{tool}");
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn huge_pages_are_used_or_the_way_to_get_them_is_named() {
    assert_in_guest();
    let pair = || Pair::soft_roce("write_bw", "-s 3M -n 1 --use_hugepages");
    pair().run_to_failure(&["nr_hugepages"]);

    // The guest is thrown away, and no other test minds the reservation.
    fs::write("/proc/sys/vm/nr_hugepages", "8").unwrap();
    let mut running = pair().map(|end| end.args("--wait_destroy 10m")).start();
    running.client.wait_for_text("\n 3145728 ");
    assert_eq!(running.client.kernel_status("HugetlbPages"), "4096 kB");
    assert_eq!(running.server.kernel_status("HugetlbPages"), "0 kB");
}
