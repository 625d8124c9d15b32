//! Latency tools, against the kernel's packet counts and a delay of known length.

use crate::support::LATENCY_TOOLS;
use crate::support::faults::Fault;
use crate::support::pair::Pair;
use crate::support::rxe::{CLIENT, MTU, SERVER, counting};

fn is_ping_pong(tool: &str) -> bool {
    matches!(tool, "write_lat" | "send_lat")
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn each_sample_is_one_exchange() {
    for tool in LATENCY_TOOLS {
        let (run, sent) =
            counting([(CLIENT, "sent_pkts"), (SERVER, "sent_pkts")], || Pair::soft_roce(tool, "-n 101").run());
        // In a ping-pong each end also acknowledges the other's message.
        let expected = if is_ping_pong(tool) { 202 } else { 101 };
        assert_eq!(sent, [expected; 2]);
        for end in run.both() {
            assert_eq!(end.report().result()["messages"], 101);
        }
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn write_and_send_report_half_the_round_trip_and_the_others_all_of_it() {
    let _delays = [CLIENT, SERVER].map(|sender| Fault::netem(sender, "delay 25ms"));
    for tool in LATENCY_TOOLS {
        let run = Pair::soft_roce(tool, "-n 12").run();
        let expected_us = if is_ping_pong(tool) { 25e3 } else { 50e3 };
        let fastest = run.client.report().result().number("latency_us/min");
        let plausible = expected_us..expected_us * 1.5;
        assert!(plausible.contains(&fastest), "{tool}: {fastest} us");
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_write_sweep_waits_for_the_whole_of_each_message() {
    let sizes = (1..=23).map(|power| 1_u64 << power);
    let packets: u64 = sizes.map(|size| size.div_ceil(MTU)).sum();
    let (run, [answered]) = counting([(SERVER, "sent_pkts")], || Pair::soft_roce("write_lat", "-a -n 1").run());
    assert!(answered > packets, "the server sent {answered} packets");
    let results = run.client.report().list("results");
    assert_eq!(results.len(), 23);
    // A marker left over from the size before would end the wait at once.
    let latency = |index: usize| results[index].number("latency_us/min");
    let quickest = (0..10).map(latency).fold(f64::INFINITY, f64::min);
    assert!(latency(22) > 10.0 * quickest);
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_timed_ping_pong_ends_on_both_sides_and_has_percentiles() {
    for tool in ["write_lat", "send_lat"] {
        let (run, [sent]) = counting([(CLIENT, "sent_pkts")], || Pair::soft_roce(tool, "-D 1 -f 0").run());
        let result = run.client.report().result();
        let exchanges = result.count("messages");
        let with_the_last = 2 * exchanges..=2 * (exchanges + 2);
        assert!(with_the_last.contains(&sent), "{sent} for {exchanges}");
        let latency = |name| result.number(&format!("latency_us/{name}"));
        assert!(latency("min") > 0.0);
        assert!(["min", "median", "p99", "max"].map(latency).is_sorted());
    }
}
