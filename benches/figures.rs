//! Measures rdmaperf itself on the modelled NIC, where the true answers are known, and exits
//! with status 1 if it misses a goal. Wants an idle machine and perftest on the `PATH`.

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;

use support::end::End;
use support::pair::Pair;

/// Each figure is the median of this many runs.
const RUNS: usize = 7;

struct Figure {
    name: String,
    measured: String,
    goal: &'static str,
    met: bool,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn median_of_runs(mut measure: impl FnMut() -> f64) -> f64 {
    median((0..RUNS).map(|_| measure()).collect())
}

fn link_accuracy(link_gbps: f64, options: &str) -> Figure {
    let gbps = median_of_runs(|| {
        let pair = Pair::modelled("write_bw", options);
        let run = pair.map(|end| end.env("MODEL_GBPS", link_gbps.to_string()));
        run.run().client.report().result().number("average_gbps")
    });
    let error_percent = (gbps / link_gbps - 1.0) * 100.0;
    Figure {
        name: format!("{link_gbps} Gb/s link: write_bw {options}"),
        measured: format!("{gbps:.2} Gb/s ({error_percent:+.3}%)"),
        goal: "within 0.5%",
        met: error_percent.abs() <= 0.5,
    }
}

fn round_trip(true_ns: u32) -> Figure {
    let median_us = median_of_runs(|| {
        let pair = Pair::modelled("read_lat", "-n 20000");
        let run = pair.map(|end| end.env("MODEL_RTT_NS", true_ns.to_string()));
        let result = run.run().client.report().result();
        result.number("latency_us/median")
    });
    let true_us = f64::from(true_ns) / 1e3;
    let error_us = median_us - true_us;
    Figure {
        name: format!("{true_us} us round trip: read_lat"),
        measured: format!("{median_us:.3} us ({error_us:+.3})"),
        goal: "within 0.15 us",
        met: error_us.abs() <= 0.15,
    }
}

/// Both programs get the same command line and are read from the same column.
fn message_rate(shape: &str) -> Figure {
    const MESSAGE_RATE_COLUMN: usize = 4;
    let line = format!("ib_write_bw -F -s 8 -n 20000000 {shape}");
    // Without -N, perftest keeps two timestamps for each message; it is faster with it.
    let stock_line = format!("{line} -N");
    let mpps = |program: fn(&str) -> End, line: &str| {
        let pair = Pair { server: program(line), client: program(line) };
        pair.map(End::modelled).run().client.rows()[0][MESSAGE_RATE_COLUMN]
    };
    // Taking turns spreads any change in the machine's speed over both.
    let (ours, stock): (Vec<_>, Vec<_>) =
        (0..RUNS).map(|_| (mpps(End::linked, &line), mpps(End::program, &stock_line))).unzip();
    let (ours, stock) = (median(ours), median(stock));
    Figure {
        name: format!("8-byte message rate: write_bw {shape}"),
        measured: format!("{ours:.1} / {stock:.1} Mpps = {:.2}", ours / stock),
        goal: "at least perftest's",
        met: ours >= stock,
    }
}

fn latency_memory(iterations: u64) -> Figure {
    let run = Pair::modelled("read_lat", &format!("-n {iterations}")).run();
    let [server_kib, client_kib] = run.both().map(|end| end.model_log().only("exit").number("peak_rss_kib"));
    let mib = server_kib.max(client_kib) as f64 / 1024.0;
    Figure {
        name: format!("peak memory: read_lat -n {iterations}"),
        measured: format!("{mib:.1} MiB"),
        goal: "under 32 MiB",
        met: mib < 32.0,
    }
}

/// A thread that loses its core leaves the modelled link idle, and that reads as a miss.
fn warn_if_busy() {
    let averages = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let load: f64 = averages.split(' ').next().and_then(|text| text.parse().ok()).unwrap_or(0.0);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    if load > cores as f64 {
        eprintln!("The load average is {load} on {cores} cores: measure again on an idle machine.");
    }
}

fn print_row(name: &str, measured: &str, goal: &str, verdict: &str) {
    println!("{name:<46} {measured:<28} {goal:<21} {verdict}");
}

fn main() -> ExitCode {
    // `cargo test --all-targets` runs this too, unoptimised and without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let measurements: [fn() -> Figure; _] = [
        || link_accuracy(392.0, "-n 5000"),
        || link_accuracy(784.0, "-n 5000"),
        || link_accuracy(392.0, "-q 4 -s 1M -D 1"),
        || link_accuracy(784.0, "-q 4 -s 1M -D 1"),
        || round_trip(2_000),
        || round_trip(10_000),
        || message_rate("-l 1"),
        || message_rate("-l 1 -Q 1"),
        || message_rate("-l 32"),
        || latency_memory(1_000),
        || latency_memory(100_000_000),
    ];
    print_row("Figure", "Measured", "Goal", "Verdict");
    let mut status = ExitCode::SUCCESS;
    for measure in measurements {
        let figure = measure();
        let verdict = if figure.met { "met" } else { "MISSED" };
        print_row(&figure.name, &figure.measured, figure.goal, verdict);
        if !figure.met {
            status = ExitCode::FAILURE;
        }
    }
    warn_if_busy();
    status
}
