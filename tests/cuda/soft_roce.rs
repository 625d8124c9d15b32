//! Real traffic between two processes, in which the stand-in's device memory is host pages.

use crate::runs::{PLACES, STAGED_PLACES, all_tools};
use crate::support::end::End;
use crate::support::faults::Fault;
use crate::support::pair::Pair;
use crate::support::process::Finished;
use crate::support::rxe::SERVER;
use crate::support::tamper;
use crate::validation::{SHAPES, assert_all_checked_and_good};

fn pair(tool: &str, options: &str) -> Pair<End> {
    Pair::soft_roce(tool, options).map(End::with_host_page_gpus)
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn every_tool_falls_back_to_peermem_on_either_end_and_both() {
    for tool in all_tools() {
        for (options, memories) in PLACES {
            let Pair { client, server } = pair(tool, &format!("-n 10 -s 8 {options}")).run();
            assert_eq!(client.report().result()["messages"], 10);
            for (end, _) in [client, server].into_iter().zip(memories).filter(|(_, memory)| *memory == "cuda") {
                assert_eq!(end.used_cuda_cleanly().report()["local/registration"], "nvidia-peermem");
            }
        }
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn gpu_memory_works_with_the_other_transports_and_queues() {
    for test in ["send_lat -c UD", "write_lat -c UC", "send_bw --use-srq -q 2", "send_lat -e"] {
        let (tool, options) = test.split_once(' ').unwrap();
        let ends = pair(tool, &format!("-n 10 -s 64 {options} {}", PLACES[2].0)).run().map(Finished::used_cuda_cleanly);
        assert!(ends.client.report().result().count("messages") >= 10);
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_ping_pong_that_cannot_resend_ends_at_its_first_lost_message() {
    let _fault = Fault::drop_packets(SERVER, "numgen inc mod 1000 == 5");
    let ends = pair("send_lat", "-c UD -n 20 --use_cuda=0").run_to_failure(&["no message has completed"]);
    assert!(ends.client.used_cuda_cleanly().rows().is_empty());
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_nic_that_really_lacks_dmabuf_is_named() {
    pair("write_bw", "--use_cuda=0 --use_cuda_dmabuf").run_to_failure(&["rxe0", "NIC lacks dmabuf support"]);
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn gpu_and_staged_buffers_hold_what_was_sent() {
    for (tool, place) in [
        ("read_bw", PLACES[2].0),
        ("write_bw", PLACES[2].0),
        ("send_bw", PLACES[2].0),
        ("write_bw", STAGED_PLACES[2]),
        ("send_bw", STAGED_PLACES[2]),
    ] {
        for shape in SHAPES {
            let ends = pair(tool, &format!("--data_validation -t 4 {shape} {place}")).run();
            assert_all_checked_and_good(&ends.map(Finished::used_cuda_cleanly).client);
        }
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn staged_runs_finish_under_real_flow_control() {
    for tool in ["write_bw", "send_bw", "write_lat", "send_lat"] {
        let ends = pair(tool, &format!("-n 40 -s 64,9000 {}", STAGED_PLACES[2]));
        let ends = ends.with_client(|end| if tool.ends_with("bw") { end.args("-t 2") } else { end });
        let results = ends.run().map(Finished::used_cuda_cleanly).client.report().list("results");
        assert_eq!(results.iter().map(|result| result.count("messages")).collect::<Vec<_>>(), [40, 40]);
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn one_flipped_byte_is_found_on_the_gpu() {
    for tool in ["write_bw", "send_bw"] {
        for place in [PLACES[2].0, STAGED_PLACES[2]] {
            let ends = pair(tool, &format!("--data_validation -Q 1 -n 12 -s 20000 {place}"));
            let ends = ends.with_client(|end| end.env("LD_PRELOAD", tamper::library()).env("TAMPER", "flip 0 7 19999"));
            for end in ends.start().finish().map(|end| end.exited(3)).both() {
                let result = end.report().result();
                let keys = ["bad_messages", "first_mismatch/message", "first_mismatch/offset_bytes"];
                assert_eq!(keys.map(|key| result.count(&format!("data_validation/{key}"))), [1, 7, 19_999]);
            }
        }
    }
}

/// Our end is the client. perftest's clock calibration fails now and then in an emulator, which earns another try.
fn against_stock(line: &str, our_options: &str) -> Pair<Finished> {
    let attempt = || {
        let client = End::linked(line).args(our_options).with_host_page_gpus();
        Pair { server: End::program(line).args("-F"), client }.on_soft_roce().start().finish()
    };
    let calibrated = |ends: &Pair<Finished>| !ends.server.stderr.contains("Correlation coefficient");
    (0..3).map(|_| attempt()).find(calibrated).unwrap_or_else(attempt)
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_stock_perftest_peer_works_with_our_gpu_memory() {
    for tool in ["ib_write_bw", "ib_read_bw", "ib_send_bw", "ib_send_lat"] {
        let ours = against_stock(&format!("{tool} -n 20 -s 1024"), "--use_cuda=0").succeeded().client;
        assert_eq!(ours.rows()[0][..2], [1024.0, 20.0]);
        assert!(ours.used_cuda_cleanly().header("CUDA memory").ends_with("nvidia-peermem"));
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn what_a_stock_peer_cannot_be_told_is_refused() {
    against_stock("ib_write_lat -n 20", "--use_cuda=0").client.failed(1, &["--write_with_imm"]);
    against_stock("ib_send_bw -n 20", "--use_cuda=0 --cuda_mem_type=staged")
        .client
        .failed(1, &["rdmaperf on both ends"]);
}
