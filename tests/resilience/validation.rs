//! `--data_validation` on a path that does no harm, and on one that moves nothing.

use nix::sys::signal::Signal::{SIGINT, SIGKILL};

use crate::rig::cases::{at_most, every_pairing, in_turn};
use crate::rig::runs::{LASTING, Side, pair, under_way};
use crate::support::end::End;
use crate::support::process::Running;
use crate::support::report::Report;

const TOOLS: [&str; 3] = ["write_bw", "read_bw", "send_bw"];

/// Returns the results, once both ends have found `checked` messages of each size intact.
#[track_caller]
fn validate(test: &str, checked: u64) -> Vec<Report> {
    let run = pair(&format!("{test} --data_validation")).on_soft_roce().run();
    for end in run.both() {
        let results = end.report().list("results");
        for result in &results {
            assert_eq!(result["data_validation/checked_messages"], checked);
            assert_eq!(result["data_validation/bad_messages"], 0);
            assert_eq!(result["messages"], checked);
        }
        let total = checked * results.len() as u64;
        assert!(end.stdout.contains(&format!("{total} messages")), "the count is not printed");
    }
    run.client.report().list("results")
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn every_message_is_checked_on_many_queue_pairs_and_in_both_directions() {
    let shapes = [("-q 16 -n 10 -s 5001", 160), ("-b -q 3 -n 21 -s 1000 -l 4", 126)];
    at_most(2, every_pairing(&TOOLS, &shapes), |(tool, (options, checked))| {
        assert_eq!(validate(&format!("{tool} {options}"), checked).len(), 1);
    });
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn every_size_of_a_sweep_is_checked() {
    in_turn(TOOLS, |tool| assert_eq!(validate(&format!("{tool} -a -n 2 -e"), 2).len(), 23));
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_run_longer_than_the_buffer_reuses_it() {
    at_most(2, TOOLS, |tool| validate(&format!("{tool} -s 24 -n 8300 -e"), 8300));
}

#[test]
fn completions_without_data_are_all_mismatches() {
    in_turn(["write_bw", "read_bw"], |tool| {
        let ends = pair(&format!("{tool} --data_validation -s 1 -q 2 -n 1000")).map(End::modelled);
        for end in ends.start().finish().map(|end| end.failed(3, &["offset 0 of message 0"])).both() {
            assert_eq!(end.report()["status"], "below_mark");
            assert_eq!(end.report().result()["data_validation/bad_messages"], 2000);
        }
    });
}

/// The model moves no data, so every batch is wrong.
fn spoilt_run(tool: &str, length: &str, side: Side) -> (Running, Running) {
    side.split(under_way(pair(&format!("{tool} --data_validation -s 4096 -t 8 {length}")).map(End::modelled).start()))
}

#[test]
fn an_interruption_keeps_the_row_and_the_mismatch() {
    in_turn(every_pairing(&[("write_bw", LASTING), ("read_bw", "-D 600")], &Side::BOTH), |((tool, length), side)| {
        let (mut target, peer) = spoilt_run(tool, length, side);
        target.signal(SIGINT);
        for end in [target, peer] {
            let result = end.finish().failed(3, &["offset 0 of message 0", "interrupted"]).report().result();
            assert_eq!(result["partial"], true);
            assert!(result.count("data_validation/bad_messages") > 0);
        }
    });
}

#[test]
fn a_mismatch_outlives_the_peer_whichever_end_found_it() {
    in_turn(Side::BOTH, |side| {
        let (mut target, peer) = spoilt_run("write_bw", LASTING, side);
        target.signal(SIGKILL);
        peer.finish().failed(3, &["offset 0 of message 0", "The run then ended early"]);
    });
}
