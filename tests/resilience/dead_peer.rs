//! One end is killed or stopped in the middle of a run.

use nix::sys::signal::Signal;

use crate::rig::cases::{at_most, every_pairing, side_by_side};
use crate::rig::runs::{AFTER_EXIT, AFTER_SILENCE, Deadline, Side, TOOLS, lasting, start_over_rdma_cm, under_way};
use crate::support::end::End;
use crate::support::guest::{ADDRESSES, require_guest};
use crate::support::pair::Pair;
use crate::support::process::Running;

fn kill(side: Side, pair: Pair<Running>) {
    let (mut victim, survivor) = side.split(under_way(pair));
    victim.signal(Signal::SIGKILL);
    Deadline::after(AFTER_EXIT).expect_failure(survivor, &[&format!("the {}", side.name()), "killed"]);
}

/// Starts all runs before it stops any, so that start-up does not eat into the deadline.
fn stop_all(cases: Vec<(&str, Side)>, start: impl Fn(&str) -> Pair<Running> + Sync) {
    let stopped = at_most(2, cases, |(test, side)| {
        let (mut victim, survivor) = side.split(under_way(start(test)));
        victim.signal(Signal::SIGSTOP);
        let deadline = Deadline::after(AFTER_SILENCE);
        let waiter = std::thread::Builder::new().name(format!("{test}, {side:?}")).spawn(move || {
            deadline.expect_failure(survivor, &[&format!("the {}", side.name()), "stopped"]);
            drop(victim);
        });
        waiter.unwrap()
    });
    let failures = stopped.into_iter().filter_map(|waiter| waiter.join().err()).count();
    assert_eq!(failures, 0, "cases that failed");
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_killed_peer_ends_every_tool_within_two_seconds() {
    let tests = [&TOOLS[..], &["send_bw -c UD", "write_bw -c UC", "send_lat -e"]].concat();
    at_most(2, every_pairing(&tests, &Side::BOTH), |(test, side)| kill(side, lasting(test).on_soft_roce().start()));
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_killed_peer_ends_every_tool_within_two_seconds_over_rdma_cm() {
    require_guest();
    at_most(2, every_pairing(&TOOLS, &Side::BOTH), |(tool, side)| {
        kill(side, start_over_rdma_cm(lasting(tool), ADDRESSES));
    });
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_stopped_peer_ends_every_tool_within_ten_seconds() {
    stop_all(every_pairing(&TOOLS, &Side::BOTH), |tool| lasting(tool).on_soft_roce().start());
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_stopped_peer_ends_a_run_over_rdma_cm_within_ten_seconds() {
    require_guest();
    stop_all(every_pairing(&["write_bw", "send_lat"], &Side::BOTH), |tool| {
        start_over_rdma_cm(lasting(tool), ADDRESSES)
    });
}

#[test]
fn a_stopped_peer_is_noticed_though_every_message_still_completes() {
    side_by_side(Side::BOTH, |side| {
        let pair = lasting("write_bw --rate_limit 100 --rate_units p").map(End::modelled);
        let (mut victim, survivor) = side.split(under_way(pair.start()));
        victim.signal(Signal::SIGSTOP);
        Deadline::after(AFTER_SILENCE).expect_failure(survivor, &[side.name(), "stopped"]);
    });
}
