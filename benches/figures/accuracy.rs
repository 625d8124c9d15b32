//! How close the figures come to what the model is known to do.

use crate::contest::{Figure, medians, on_model};
use crate::support::pair::Pair;

const RUNS: usize = 5;

fn median_result(tool: &str, options: &str, setting: (&'static str, String), key: &str) -> f64 {
    let measure = || {
        let pair = Pair::rdmaperf(tool, options).map(|end| on_model(end).env(setting.0, &setting.1));
        pair.run().client.report().result().number(key)
    };
    medians(RUNS, [&measure])[0]
}

pub fn link(link_gbps: f64, options: &str) -> Figure {
    let gbps = median_result("write_bw", options, ("MODEL_GBPS", link_gbps.to_string()), "average_gbps");
    let error_percent = (gbps / link_gbps - 1.0) * 100.0;
    Figure {
        measured: format!("{gbps:.2} Gb/s ({error_percent:+.3}%)"),
        goal: "within 0.5%".into(),
        met: error_percent.abs() <= 0.5,
    }
}

pub fn round_trip(true_ns: u32) -> Figure {
    let median_us = median_result("read_lat", "-n 20000", ("MODEL_RTT_NS", true_ns.to_string()), "latency_us/median");
    let error_us = median_us - f64::from(true_ns) / 1e3;
    Figure {
        measured: format!("{median_us:.3} us ({error_us:+.3})"),
        goal: "within 0.15 us".into(),
        met: error_us.abs() <= 0.15,
    }
}
