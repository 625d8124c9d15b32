//! `--threads`, against the kernel's counts.

use nix::sys::signal::Signal::SIGINT;

use crate::support::end::End;
use crate::support::faults::Fault;
use crate::support::pair::Pair;
use crate::support::process::Running;
use crate::support::rxe::{CLIENT, SERVER, counting};

fn two_threads(test: &str) -> Pair<End> {
    let (tool, options) = test.split_once(' ').unwrap();
    Pair::soft_roce(tool, &format!("--threads 2 {options}"))
}

fn under_way(pair: Pair<End>) -> Pair<Running> {
    let before = CLIENT.counter("rcvd_pkts");
    let mut running = pair.start();
    running.client.wait_until("moving data", |_| CLIENT.counter("rcvd_pkts") > before + 200);
    running
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn the_kernel_sees_what_all_threads_report() {
    for (test, counter, directions) in [
        ("write_bw -l 4", (CLIENT, "sent_pkts"), 1),
        ("read_bw -e", (SERVER, "sent_pkts"), 1),
        ("send_bw -r 8", (SERVER, "rdma_recvs"), 1),
        ("send_bw -b -e", (CLIENT, "rdma_recvs"), 2),
        ("send_bw --use-srq -r 32", (SERVER, "rdma_recvs"), 1),
        ("send_bw -c UD", (SERVER, "rdma_recvs"), 1),
        ("send_bw -b --data_validation", (SERVER, "rdma_recvs"), 2),
        ("write_bw --rate_limit 300 --rate_units p", (CLIENT, "sent_pkts"), 1),
    ] {
        let (run, [moved]) = counting([counter], || two_threads(&format!("{test} -s 1000 -q 3 -n 51")).run());
        assert_eq!(moved, 153, "{test}");
        for result in run.both().map(|end| end.report().result()) {
            assert_eq!((result.count("messages"), result.list("threads").len()), (153 * directions, 2), "{test}");
            assert!(!test.contains("--rate_limit") || result.number("message_rate_mpps") <= 300.1e-6);
        }
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_timed_run_counts_all_but_what_is_in_flight_at_its_edges() {
    let (run, [sent]) = counting([(CLIENT, "rdma_sends")], || two_threads("send_bw -s 64 -t 8 -D 2 -f 0").run());
    let counted = run.client.report().result().count("messages");
    assert!((counted..=counted + 32).contains(&sent), "{sent} sent, {counted} counted");
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn the_peer_may_be_a_stock_perftest() {
    let line = "ib_send_bw -F -s 1000 -q 4 -n 100";
    let ours = || End::linked(line).args("--threads 2").json();
    for is_client in [true, false] {
        let (server, client) = if is_client { (End::program(line), ours()) } else { (ours(), End::program(line)) };
        let pair = Pair { server, client }.on_soft_roce();
        let (run, [received]) = counting([(SERVER, "rdma_recvs")], || pair.start().finish());
        // The stock end may yet fail its clock calibration, as it does now and then in an emulator.
        let result = if is_client { run.client } else { run.server }.succeeded().report().result();
        assert_eq!((received, result.list("threads").len()), (400, 2));
        // A receiver's window opens on its first arrivals.
        assert!((396..=400).contains(&result.count("messages")), "{result:?}");
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn an_interruption_ends_every_thread_of_both_ends() {
    let mut running = under_way(two_threads("send_bw -b -s 64 -t 4 -D 600 -f 0"));
    running.client.signal(SIGINT);
    let Pair { server, client } = running.finish();
    for end in [client.exited(130), server.failed(1, &["the client was interrupted"])] {
        assert_eq!(end.report().result()["partial"], true);
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_fault_in_one_thread_stops_the_other() {
    // To Soft-RoCE, the usual 7 retries mean for ever.
    let pair = two_threads("write_bw -s 64 -t 4 -D 600 -f 0 --retry_count 3").with_client(|end| end.args("-u 16"));
    let running = under_way(pair);
    // Bytes 5 to 7 of the transport header name the queue pair, and two that were made in turn differ in the last bit.
    let _odd_one_is_cut_off = Fault::drop_packets(SERVER, "@th,127,1 1");
    let client = running.finish().client.failed(1, &[]);
    assert!(client.stderr.contains("a work request on queue pair") && client.rows().is_empty());
}
