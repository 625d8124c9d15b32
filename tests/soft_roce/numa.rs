//! Placement in a guest with CPU 0 on node 0 and CPU 1 on node 1. Soft-RoCE belongs to no node,
//! so the modelled NIC stands in for one that does, and tells where registered pages lie.

use crate::support::end::End;
use crate::support::model::Hold;
use crate::support::pair::Pair;
use crate::support::sysfs::FakeSysfs;

#[derive(Debug)]
struct Placement {
    cpus: String,
    memory_nodes: Vec<u64>,
    header: String,
}

impl Placement {
    fn of_client(nic_node: i32, adjust: impl FnOnce(End) -> End) -> Self {
        let (sysfs, hold) = (FakeSysfs::new(), Hold::new());
        sysfs.set("device/numa_node", nic_node);
        let mut running =
            Pair::modelled("write_bw", "-n 5").with_client(|end| adjust(hold.attach(sysfs.attach(end)))).start();
        let cpus = hold.during(&mut running.client, |client| client.kernel_status("Cpus_allowed_list"));
        let client = running.finish().succeeded().client;
        let regions = client.model_log().all("mr");
        let holds_pages = |node: &u64| {
            let key = format!("node{node}_pages");
            regions.iter().any(|region| region.number(&key) > 0)
        };
        Self { cpus, memory_nodes: (0..2).filter(holds_pages).collect(), header: client.header("NUMA node").to_owned() }
    }

    #[track_caller]
    fn assert(&self, cpus: &str, header_start: &str) -> &Self {
        assert_eq!(self.cpus, cpus, "{self:?}");
        assert!(self.header.starts_with(header_start), "{self:?}");
        self
    }

    #[track_caller]
    fn assert_memory_on(&self, node: u64) {
        assert_eq!(self.memory_nodes, [node], "{self:?}");
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn thread_and_memory_go_to_the_nics_node() {
    let on_0 = Placement::of_client(0, |end| end);
    on_0.assert("0", "0").assert_memory_on(0);
    let on_1 = Placement::of_client(1, |end| end);
    on_1.assert("1", "1").assert_memory_on(1);
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn an_explicit_node_or_core_beats_the_nics() {
    let by_node = Placement::of_client(0, |end| end.args("--numa_node 1"));
    by_node.assert("1", "1").assert_memory_on(1);
    let by_core = Placement::of_client(0, |end| end.args("--pin_cores 1"));
    by_core.assert("1", "CPUs 1").assert_memory_on(1);
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn taskset_and_numactl_are_respected() {
    Placement::of_client(1, |end| end.under("taskset -c 0")).assert("0", "inherited");
    let split = Placement::of_client(1, |end| end.under("numactl -N 1 -m 0"));
    split.assert("1", "inherited").assert_memory_on(0);
    Placement::of_client(1, |end| end.under("numactl -m 0")).assert_memory_on(0);
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn nothing_is_bound_when_disabled_or_the_node_is_unknown() {
    Placement::of_client(1, |end| end.args("--disable_numa")).assert("0-1", "unbound");
    Placement::of_client(-1, |end| end).assert("0-1", "unbound");
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn soft_roce_runs_unbound_or_on_the_node_asked_for() {
    let run = Pair::soft_roce("write_bw", "-n 5 --numa_node 1").run();
    assert!(run.client.header("NUMA node").starts_with('1'));
    assert!(run.server.header("NUMA node").starts_with("unbound"));
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_node_or_core_that_does_not_exist_is_an_error() {
    for option in ["--numa_node", "--pin_cores"] {
        let end = End::rdmaperf(&format!("write_bw --loopback -d rxe0 {option} 7"));
        end.run().failed(2, &[option, "7"]);
    }
}
