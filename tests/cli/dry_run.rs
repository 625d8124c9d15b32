//! `--dry_run` prints the plan, and needs neither a device nor a peer.

use std::io::ErrorKind;

use crate::support::end::End;
use crate::support::pair::loopback_listener;
use crate::support::{BANDWIDTH_TOOLS, LATENCY_TOOLS};

#[track_caller]
fn assert_plan_holds(end: End, numbers: &[&str]) {
    let run = end.args("--dry_run").run().succeeded();
    let printed: Vec<_> = run.stdout.split(|c: char| !c.is_ascii_digit()).collect();
    for number in numbers {
        assert!(printed.contains(number), "the plan lacks {number}");
    }
}

#[test]
fn it_opens_no_device_and_calls_no_peer() {
    let (peer, port) = loopback_listener();
    peer.set_nonblocking(true).unwrap();
    for tool in BANDWIDTH_TOOLS.iter().chain(&LATENCY_TOOLS) {
        let line = format!("{tool} --dry_run -d no_such_nic -p {port} 127.0.0.1");
        End::rdmaperf(&line).run().succeeded();
    }
    assert_eq!(peer.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn the_defaults_are_perftests() {
    assert_plan_holds(End::rdmaperf("write_bw"), &["65536", "5000", "128"]);
    assert_plan_holds(End::rdmaperf("read_bw"), &["65536", "1000", "128"]);
    assert_plan_holds(End::rdmaperf("atomic_bw"), &["8", "1000"]);
    assert_plan_holds(End::rdmaperf("send_lat"), &["2", "1000"]);
}

#[test]
fn the_plan_shows_what_was_asked_for() {
    let end = End::rdmaperf("write_bw -s 777 -n 4321 -q 13 -t 99");
    assert_plan_holds(end, &["777", "4321", "13", "99"]);
}

#[test]
fn sizes_take_binary_units() {
    assert_plan_holds(End::rdmaperf("write_bw -s 32k"), &["32768"]);
    assert_plan_holds(End::rdmaperf("write_bw -s 1G"), &["1073741824"]);
}

#[test]
fn a_perftest_name_selects_the_tool() {
    assert_plan_holds(End::linked("ib_write_bw"), &["65536", "5000"]);
    assert_plan_holds(End::linked("ib_send_lat"), &["2", "1000"]);
}
