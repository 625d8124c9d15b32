//! Bandwidth tools move exactly the data that they report, by the kernel's count of packets.

use crate::support::pair::Pair;
use crate::support::rxe::{CLIENT, MTU, SERVER, counting};
use crate::support::{BANDWIDTH_TOOLS, assert_near};

/// Runs one size, and expects `packets` for each of `messages` from the end that holds the data.
#[track_caller]
fn assert_moves(tool: &str, options: &str, messages: u64, packets: u64) {
    let source = if tool == "read_bw" { SERVER } else { CLIENT };
    let (run, [sent]) = counting([(source, "sent_pkts")], || Pair::soft_roce(tool, options).run());
    assert_eq!(sent, messages * packets);
    for end in run.both() {
        assert_eq!(end.report().result()["messages"], messages);
        assert_eq!(end.rows().len(), 1);
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn each_tool_sends_what_it_reports() {
    for tool in ["write_bw", "read_bw", "send_bw"] {
        assert_moves(tool, "-s 10000 -n 201", 201, 10_000_u64.div_ceil(MTU));
    }
    assert_moves("atomic_bw", "-n 201", 201, 1);
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn queue_pairs_and_post_lists_need_not_divide_the_count() {
    for tool in BANDWIDTH_TOOLS {
        assert_moves(tool, "-s 8 -n 103 -q 3 -t 13 -l 4 -Q 6", 309, 1);
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_smaller_mtu_makes_more_packets() {
    assert_moves("write_bw", "-s 4096 -n 50 -m 512", 50, 8);
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn inline_messages_arrive() {
    assert_moves("write_bw", "-s 200 -I 200 -n 150", 150, 1);
    assert_moves("send_bw", "-s 200 -I 200 -n 150", 150, 1);
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_short_receive_queue_is_refilled() {
    let (run, [received]) =
        counting([(SERVER, "rdma_recvs")], || Pair::soft_roce("send_bw", "-s 64 -n 301 -q 2 -r 7").run());
    assert_eq!(received, 602);
    assert_eq!(run.server.report().result()["messages"], 602);
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_bidirectional_run_sends_from_both_ends() {
    for tool in BANDWIDTH_TOOLS {
        // The kernel counts each completed SEND; other operations show only as packets.
        let counter = match tool {
            "send_bw" => "rdma_sends",
            _ => "sent_pkts",
        };
        let (run, moved) =
            counting([(CLIENT, counter), (SERVER, counter)], || Pair::soft_roce(tool, "-b -s 8 -n 101 -q 2").run());
        let requests_and_answers = if tool == "send_bw" { 202 } else { 404 };
        assert_eq!(moved, [requests_and_answers; 2]);
        for end in run.both() {
            assert_eq!(end.report().result()["messages"], 404);
        }
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_sweep_sends_every_size() {
    let sizes = (1..=23).map(|power| 1_u64 << power);
    let packets: u64 = sizes.map(|size| size.div_ceil(MTU)).sum();
    for tool in ["write_bw", "send_bw"] {
        let (run, [sent]) = counting([(CLIENT, "sent_pkts")], || Pair::soft_roce(tool, "-a -n 2").run());
        assert_eq!(sent, 2 * packets);
        assert_eq!(run.both().map(|end| end.rows().len()), [23, 23]);
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_timed_run_of_sends_ends_cleanly_in_both_directions() {
    let (run, sent) = counting([(CLIENT, "rdma_sends"), (SERVER, "rdma_sends")], || {
        Pair::soft_roce("send_bw", "-b -s 64 -t 16 -D 2 -f 0").run()
    });
    let result = run.client.report().result();
    for (direction, sent) in result.list("directions").iter().zip(sent) {
        assert_near(direction.number("window_seconds"), 2.0, 0.8);
        // Only what is in flight at the window's two edges may go uncounted.
        let counted = direction.count("messages");
        assert!((counted..=counted + 32).contains(&sent), "{sent} sent");
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_sweep_can_be_timed() {
    let run = Pair::soft_roce("write_bw", "-a -D 0.2 -f 0 -t 1").run();
    let results = run.client.report().list("results");
    assert_eq!(results.len(), 23);
    assert!(results[0].count("messages") > results[22].count("messages"));
}
