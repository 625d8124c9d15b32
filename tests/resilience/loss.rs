//! UC and UD lose packets silently, so the tool has to count them.

use crate::rig::cases::in_turn;
use crate::rig::runs::pair;
use crate::support::faults::Fault;
use crate::support::rxe::SERVER;

const COUNTED: [&str; 3] = ["send_bw -c UD", "send_bw -c UC", "write_bw -c UC --write_with_imm"];

/// Each message is one packet, and each finds a receive.
const TRAFFIC: &str = "-s 256 -n 200";

fn drop_every_tenth() -> Fault {
    Fault::drop_packets(SERVER, "numgen inc mod 10 == 5")
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn lost_messages_are_counted_exactly_and_left_out_of_the_row() {
    in_turn(COUNTED, |test| {
        let _fault = drop_every_tenth();
        for end in pair(&format!("{test} {TRAFFIC}")).on_soft_roce().run().both() {
            let result = end.report().result();
            assert_eq!([result.count("messages"), result.count("lost_messages")], [180, 20]);
            assert!(end.stderr.contains("lost 20 messages"));
        }
    });
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn no_loss_is_zero_and_unknown_loss_is_not() {
    let clean = pair(&format!("send_bw -c UD {TRAFFIC}")).on_soft_roce().run().client;
    assert_eq!(clean.report().result()["lost_messages"], 0);
    assert!(!clean.stderr.contains("lost"));

    let traceless = pair(&format!("write_bw -c UC {TRAFFIC}")).on_soft_roce().run().client;
    assert!(traceless.report().result()["lost_messages"].is_null());
    assert!(traceless.stderr.contains("loss is unknown"));
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_ping_pong_survives_lost_messages_and_counts_them() {
    in_turn(["send_lat -c UD", "send_lat -c UC", "write_lat -c UC"], |test| {
        let _fault = drop_every_tenth();
        let client = pair(&format!("{test} -n 20")).on_soft_roce().run().client;
        let result = client.report().result();
        assert_eq!(result["messages"], 20);
        // A stall of the emulator can pass for one more.
        assert!((2..=5).contains(&result.count("lost_messages")), "{result:?}");
        assert!(client.stderr.contains("lost"));
    });
}
