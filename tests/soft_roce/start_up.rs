//! The shortest ways to a result. Here the default port and device belong to the test alone.

use crate::support::end::End;
use crate::support::pair::Pair;
use crate::support::rxe::{CLIENT, SERVER, counting};

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn two_ends_meet_on_port_18515_with_no_options() {
    // Refuses outside the guest, where that port may be somebody's.
    CLIENT.netdev();
    let server = End::linked("ib_send_lat").listen(18515);
    let client = End::linked("ib_send_lat 127.0.0.1").spawn();
    for end in (Pair { server, client }).finish().succeeded().both() {
        assert_eq!(end.rows()[0][..2], [2.0, 1000.0]);
        assert_eq!(end.header("Link type"), "Ethernet");
        assert_eq!(end.header("GID index"), "1");
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn loopback_crosses_between_two_devices_and_says_what_it_is() {
    let end = End::rdmaperf("send_bw --loopback -d rxe0 --peer_dev rxe1 -s 64 -n 50").json();
    let (run, [sent, received]) = counting([(CLIENT, "rdma_sends"), (SERVER, "rdma_recvs")], || end.run().succeeded());
    assert_eq!([sent, received], [50, 50]);
    let report = run.report();
    assert_eq!(report["loopback"], true);
    assert_eq!(report["remote/device"], "rxe1");
    assert!(report["notes"].to_string().contains("Soft-RoCE"));
}
