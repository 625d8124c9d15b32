//! `--rate_limit`, in software and in hardware.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::support::model::Hold;
use crate::support::pair::Pair;

/// No run may be over the limit. A busy machine can only make one slower, so it gets more tries.
#[track_caller]
fn assert_within_one_percent(limit: f64, mut measure: impl FnMut() -> f64) {
    let mut shares = Vec::new();
    for _ in 0..8 {
        let share = measure() / limit;
        assert!(share <= 1.01, "{share} times the limit");
        if share >= 0.99 {
            return;
        }
        shares.push(share);
    }
    panic!("every run stayed under the limit: {shares:?}");
}

#[test]
fn each_unit_is_paced_over_all_queue_pairs() {
    const GBPS_OF_100_MIB: f64 = 100.0 * 1_048_576.0 * 8.0 / 1e9;
    // Each takes at least a second.
    for (options, key, limit) in [
        ("-n 4000 --rate_limit 2", "average_gbps", 2.0),
        ("-n 400 -q 4 --rate_limit 100 --rate_units M --burst_size 7", "average_gbps", GBPS_OF_100_MIB),
        ("-s 64 -n 50000 -l 4 --rate_limit 50000 --rate_units p", "message_rate_mpps", 0.05),
        ("-D 1.5 --rate_limit 2", "average_gbps", 2.0),
    ] {
        assert_within_one_percent(limit, || {
            let began = Instant::now();
            let run = Pair::modelled("write_bw", options).run();
            assert!(began.elapsed() >= Duration::from_secs(1), "{options} was faster than it says");
            run.client.report().result().number(key)
        });
    }
}

#[test]
fn a_burst_that_is_not_whole_lists_keeps_the_rate() {
    assert_within_one_percent(1.0, || {
        let pair = Pair::modelled("write_bw", "--rate_limit 1 -l 128 --burst_size 300 -D 2");
        let client = pair.map(|end| end.env("MODEL_GBPS", "100")).run().client;
        assert!(client.stderr.contains("rounded up to 384"));
        client.report().result().number("average_gbps")
    });
}

#[test]
fn time_lost_to_a_stall_is_made_up() {
    assert_within_one_percent(2.0, || {
        let hold = Hold::new();
        let pair = Pair::modelled("write_bw", "-n 8000 -t 16 --rate_limit 2");
        let mut running = pair.with_client(|end| hold.attach(end)).start();
        hold.during(&mut running.client, |_| sleep(Duration::from_millis(300)));
        running.finish().succeeded().client.report().result().number("average_gbps")
    });
}

#[test]
fn a_hardware_limit_is_shared_among_the_senders_queue_pairs() {
    const IBV_RATE_10_GBPS: u64 = 3;
    let pair = Pair::modelled("write_bw", "-n 10 -q 2 --rate_limit 20 --rate_limit_type HW");
    let run = pair.map(|end| end.env("MODEL_STATIC_RATE", "1")).run();
    let rates: Vec<_> = run.client.model_log().all("rtr").iter().map(|path| path.number("static_rate")).collect();
    assert_eq!(rates, [IBV_RATE_10_GBPS; 2]);
}

#[test]
fn a_limit_that_the_hardware_cannot_keep_is_refused() {
    for options in ["10 --rate_limit_type HW", "7 --rate_limit_type HW", "10 --rate_limit_type PP"] {
        Pair::modelled("write_bw", &format!("--rate_limit {options}")).run_to_failure(&["--rate_limit_type=SW"]);
    }
}

#[test]
fn a_run_that_will_outlast_its_duration_says_so_first() {
    for (options, time) in [("1 --burst_size 100000", "52.4 s"), ("10 --rate_units p -q 64", "6.4 s")] {
        let mut running = Pair::modelled("write_bw", &format!("-D 1 --rate_limit {options}")).start();
        running.client.wait_for_text(&format!("take {time}, so the run will outlast -D"));
        assert!(running.client.is_alive());
    }
    assert!(!Pair::modelled("write_bw", "-D 0.2 --rate_limit 1").run().client.stderr.contains("outlast"));
}
