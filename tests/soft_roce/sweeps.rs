//! Lists for `-s` and `-q` with `--repeat`, against the kernel's counts.

use crate::support::end::End;
use crate::support::pair::Pair;
use crate::support::process::Finished;
use crate::support::rxe::{SERVER, counting};
use crate::support::service::Service;

const SWEEP: &str = "-s 64,1000 -q 3,2 --threads 2 -n 20 --repeat 2";

#[track_caller]
fn assert_rows(client: &Finished) {
    let messages: Vec<_> = client.report().list("results").iter().map(|result| result.count("messages")).collect();
    assert_eq!(messages, [60, 60, 60, 60, 40, 40, 40, 40]);
    assert_eq!(client.report().list("summary").len(), 4);
}

#[track_caller]
fn assert_swept(run: impl FnOnce() -> Finished) {
    let (client, [received]) = counting([(SERVER, "rdma_recvs")], run);
    assert_rows(&client);
    assert_eq!(received, 400);
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_bare_server_follows_a_sweep() {
    for options in ["", "-c UD", "--data_validation"] {
        assert_swept(|| Pair::soft_roce("send_bw", &format!("{SWEEP} {options}")).run().client);
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn serve_follows_a_sweep() {
    let service = Service::start(End::rdmaperf("serve --bind_source_ip 127.0.0.1 -d rxe1"));
    assert_swept(|| service.client(&format!("send_bw -d rxe0 -u 20 {SWEEP}")).run().succeeded());
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn rdma_cm_connects_each_pass_anew() {
    let end = End::rdmaperf(&format!("send_bw --loopback -R -d rxe0 --peer_dev rxe1 -u 20 {SWEEP}"));
    // The control messages are receives too, so the kernel's count says little.
    assert_rows(&end.json().run().succeeded());
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn the_payload_of_a_larger_size_is_not_taken_for_an_answer() {
    // Every byte is the marker of the first exchange.
    let payload = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&payload, "0x01010101").unwrap();
    let pair = Pair::soft_roce("write_lat", "-s 1000,64,8 -n 20");
    let pair = pair.map(|end| end.arg("--payload_file_path").arg(payload.path()));
    for end in pair.run().both() {
        assert_eq!(
            end.rows().iter().map(|row| [row[0], row[1]]).collect::<Vec<_>>(),
            [[1000., 20.], [64., 20.], [8., 20.]]
        );
    }
}
