//! `ibv_wr_*` with the extended CQ, and the classic calls, do the same work.

use crate::support::capture::Capture;
use crate::support::pair::Pair;
use crate::support::process::Finished;
use crate::support::rxe::{CLIENT, SERVER, counting};

const WAYS: [(&str, bool); 2] = [("", true), ("--use_old_post_send", false)];

#[track_caller]
fn run(test: &str, (way, is_extended): (&str, bool)) -> Pair<Finished> {
    let (tool, options) = test.split_once(' ').unwrap();
    let run = Pair::soft_roce(tool, &format!("{options} {way}")).run();
    for end in run.both() {
        assert_eq!(end.header("ibv_wr* API"), if is_extended { "ON" } else { "OFF" }, "{test}");
        assert_eq!(end.report()["settings/extended_cq"], is_extended, "{test}");
    }
    run
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn both_move_the_right_data() {
    for test in [
        "write_bw -s 5000 -l 4 -t 7",
        "write_bw -s 100 -I 100 --write_with_imm -Q 1",
        "read_bw -s 5000 -l 3 -e",
        "send_bw -s 100 -I 100 -l 4 --recv_post_list 4",
        "send_bw -s 5000 --send_with_imm -t 1",
    ] {
        for way in WAYS {
            let result = run(&format!("{test} -q 2 -n 51 --data_validation"), way).client.report().result();
            assert_eq!(result["data_validation/checked_messages"], 102, "{test}");
            assert_eq!(result["data_validation/bad_messages"], 0, "{test}");
        }
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn both_deliver_what_cannot_be_validated() {
    for test in [
        "send_bw -c UD -s 100 -I 100 -l 4",
        "send_bw -c UC -s 5000 --use-srq -e",
        "write_bw -c UC -s 64 --write_with_imm",
        // Each answer must echo the last byte of its message.
        "send_lat -c UD -s 64 --send_with_imm",
    ] {
        for way in WAYS {
            let (run, [received]) = counting([(SERVER, "rdma_recvs")], || run(&format!("{test} -n 51"), way));
            assert_eq!([received, run.client.report().result().count("messages")], [51; 2], "{test}");
        }
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn both_send_each_kind_of_atomic() {
    for (test, opcode) in [("atomic_bw -A FETCH_AND_ADD -l 2 -n 5", 0x14), ("atomic_lat -A CMP_AND_SWAP -n 5", 0x13)] {
        for way in WAYS {
            let capture = Capture::start(CLIENT, 5);
            run(test, way);
            assert!(capture.finish().iter().all(|packet| packet.opcode == opcode), "{test}");
        }
    }
}
