//! The NIC gets exactly the work that was asked for, and the report counts exactly that.

use crate::support::model::ModelLog;
use crate::support::pair::Pair;

fn client_log(tool: &str, options: &str) -> ModelLog {
    Pair::modelled(tool, options).run().client.model_log()
}

#[test]
fn counts_that_do_not_divide_evenly_are_exact() {
    for (iterations, queue_pairs, shape) in [
        (1, 1, ""),
        (1001, 1, ""),
        (1001, 3, "-t 7 -Q 5"),
        (997, 5, "-t 16 -l 6"),
        (997, 2, "-t 13 -l 4 -Q 6"),
        (997, 2, "-t 10 -l 7 -Q 10"),
        (5, 4, "-l 16"),
        (101, 7, "-t 1"),
        (101, 2, "-t 8 -Q 500"),
    ] {
        for tool in ["write_bw", "read_bw", "atomic_bw"] {
            let options = format!("-s 8 -n {iterations} -q {queue_pairs} {shape}");
            let run = Pair::modelled(tool, &options).run();
            let seen = run.client.model_log().queue_pairs();
            assert_eq!(seen.len() as u64, queue_pairs);
            for totals in seen {
                let bytes = iterations * 8;
                totals.assert(&format!("posted={iterations} retired={iterations} bytes={bytes}"));
            }
            assert_eq!(run.server.model_log().total("posted"), 0);
            for end in run.both() {
                assert_eq!(end.report().result()["messages"], iterations * queue_pairs);
            }
        }
    }
}

#[test]
fn each_post_list_rings_one_doorbell() {
    assert_eq!(client_log("write_bw", "-n 1000").total("doorbells"), 1000);
    let lists_of_16 = client_log("write_bw", "-n 1000 -l 16");
    assert_eq!(lists_of_16.total("doorbells"), 1000_u64.div_ceil(16));
}

#[test]
fn moderation_signals_every_nth_request_and_the_last() {
    for (options, every) in [
        ("-s 8", 100),
        ("-s 8 -Q 1", 1),
        ("-s 8 -Q 7", 7),
        ("-s 8 -t 32", 32),
        ("-s 8 -t 32 -Q 64", 32),
        ("-s 8 -l 16", 16),
        ("-s 8192", 100),
        ("-s 8193", 1),
        ("-s 65536 -Q 50", 50),
    ] {
        let run = Pair::modelled("write_bw", &format!("-n 1001 {options}")).run();
        let signalled = run.client.model_log().total("signalled");
        assert_eq!(signalled, 1001_u64.div_ceil(every));
        assert_eq!(run.client.report()["settings/cq_moderation"], every);
    }
}

#[test]
fn both_ends_send_in_a_bidirectional_run() {
    let run = Pair::modelled("write_bw", "-b -n 333 -q 2").run();
    for end in run.both() {
        assert_eq!(end.model_log().total("retired"), 666);
        let result = end.report().result();
        assert_eq!(result["messages"], 1332);
        assert_eq!(result["directions/0/messages"], 666);
        assert_eq!(result["directions/1/messages"], 666);
    }
}

#[test]
fn a_sweep_sends_every_power_of_two_up_to_8_mib() {
    let run = Pair::modelled("write_bw", "-a -n 7").run();
    let expected: Vec<u64> = (1..=23).map(|power| 1 << power).collect();
    for end in run.both() {
        let results = end.report().list("results");
        let sizes: Vec<_> = results.iter().map(|r| r.count("size_bytes")).collect();
        assert_eq!(sizes, expected);
    }
    let bytes = run.client.model_log().total("bytes");
    assert_eq!(bytes, 7 * expected.iter().sum::<u64>());
}

#[test]
fn a_latency_run_takes_one_sample_for_each_request() {
    for tool in ["read_lat", "atomic_lat"] {
        let run = Pair::modelled(tool, "-n 123").run();
        assert_eq!(run.client.model_log().total("retired"), 123);
        assert_eq!(run.client.report().result()["messages"], 123);
    }
}

#[test]
fn a_failed_completion_fails_both_ends_and_yields_no_result() {
    const RETRY_EXCEEDED: &str = "12";
    for tool in ["write_bw", "read_lat"] {
        let run = Pair::modelled(tool, "-n 1000")
            .with_client(|end| end.env("MODEL_STATUS", RETRY_EXCEEDED))
            .with_client(|end| end.env("MODEL_STATUS_AFTER", "500"))
            .run_to_failure(&["retries exceeded", "status 12"]);
        for end in run.both() {
            assert_eq!(end.report()["status"], "failed");
            assert!(end.rows().is_empty());
        }
    }
}
