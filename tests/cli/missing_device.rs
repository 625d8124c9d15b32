//! A device that is not there ends the run with status 1, on a host with or without others.

use crate::support::end::End;
use crate::support::report::Report;

#[test]
fn it_says_so_and_prints_no_result() {
    let run = End::rdmaperf("write_bw --loopback -d no_such_nic").run();
    assert!(run.failed(1, &["RDMA device"]).rows().is_empty());
}

#[test]
fn the_failure_is_written_as_json() {
    let run = End::rdmaperf("send_lat --loopback -d no_such_nic --json -").run();
    let run = run.exited(1);
    let report = Report::parse(&run.stdout);
    assert_eq!(report["schema"], 1);
    assert_eq!(report["status"], "failed");
    assert!(report["error"].as_str().unwrap().contains("RDMA device"));
}
