//! `--data_validation` finds one spoilt message among good ones, and says where.

use crate::rig::cases::{at_most, every_pairing};
use crate::rig::runs::{Side, pair};
use crate::support::tamper;

const TOOLS: [&str; 3] = ["write_bw", "read_bw", "send_bw"];
const TRAFFIC: &str = "-q 2 -n 12 -s 20000";

/// See `tamper.c`.
#[derive(Debug, Clone, Copy)]
struct Harm {
    kind: &'static str,
    queue_pair: u64,
    message: u64,
    offset: u64,
}

fn plant(test: &str, poster: Side, Harm { kind, queue_pair, message, offset }: Harm) {
    let ends = poster.change(pair(&format!("{test} --data_validation -Q 1")).on_soft_roce(), |end| {
        end.env("LD_PRELOAD", tamper::library()).env("TAMPER", format!("{kind} {queue_pair} {message} {offset}"))
    });
    // Each foreign byte equals the right one once in 256 times.
    let expected_offsets = match kind {
        "flip" => offset..offset + 1,
        "cut" => offset..offset + 8,
        _ => 0..8,
    };
    for end in ends.start().finish().map(|end| end.exited(3)).both() {
        assert_eq!(end.report()["status"], "below_mark");
        let result = end.report().result();
        assert_eq!(result["data_validation/checked_messages"], result["messages"]);
        assert_eq!(result["data_validation/bad_messages"], 1);
        let first = |key| result.count(&format!("data_validation/first_mismatch/{key}"));
        assert_eq!([first("queue_pair"), first("message")], [queue_pair, message]);
        assert!(expected_offsets.contains(&first("offset_bytes")), "at offset {}", first("offset_bytes"));
        assert!(end.stderr.contains(&format!("offset {} of message {message}", first("offset_bytes"))));
    }
}

fn plant_in_every_tool(harms: &[Harm]) {
    at_most(2, every_pairing(&TOOLS, harms), |(tool, harm)| plant(&format!("{tool} {TRAFFIC}"), Side::Client, harm));
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_flipped_last_byte_is_found() {
    plant_in_every_tool(&[Harm { kind: "flip", queue_pair: 1, message: 11, offset: 19_999 }]);
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_flipped_byte_is_found_in_the_servers_direction_too() {
    let harm = Harm { kind: "flip", queue_pair: 0, message: 4, offset: 777 };
    plant(&format!("write_bw -b {TRAFFIC}"), Side::Server, harm);
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn an_earlier_message_that_arrives_again_is_found() {
    plant_in_every_tool(&[Harm { kind: "repeat", queue_pair: 1, message: 7, offset: 0 }]);
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn what_an_earlier_message_left_in_the_buffer_is_found() {
    // The buffer holds 8,192 of these, so this one lands on an earlier one.
    plant("write_bw -s 64 -n 8300 -e", Side::Client, Harm { kind: "cut", queue_pair: 0, message: 8250, offset: 32 });
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn data_from_another_place_or_queue_pair_is_found() {
    plant_in_every_tool(&[
        Harm { kind: "shift", queue_pair: 0, message: 3, offset: 4096 },
        Harm { kind: "crosstalk", queue_pair: 1, message: 0, offset: 0 },
    ]);
}
