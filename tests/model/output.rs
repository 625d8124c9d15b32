//! The table, the JSON document and the sample lists tell the same story.

use crate::support::assert_near;
use crate::support::end::End;
use crate::support::pair::Pair;
use crate::support::process::Finished;
use crate::support::report::Report;

/// Half of the last digit that a table prints, and a little for arithmetic.
const ROUNDING: f64 = 0.0051;

#[test]
fn the_unit_follows_the_programs_name() {
    const MIB_PER_GIGABIT: f64 = 1e9 / 8.0 / 1_048_576.0;
    for (end, unit, per_gigabit) in [
        (End::rdmaperf("write_bw"), "[Gb/sec]", 1.0),
        (End::linked("ib_write_bw"), "[MiB/sec]", MIB_PER_GIGABIT),
        (End::linked("ib_write_bw --report_gbits"), "[Gb/sec]", 1.0),
    ] {
        let end = end.args("--loopback -n 200 -q 2").json().modelled();
        let run = end.env("MODEL_GBPS", "100").run().succeeded();
        assert!(run.stdout.contains(&format!("BW average{unit}")));
        let result = run.report().result();
        let [size, messages, peak, average, mpps] = run.rows().concat()[..] else {
            panic!("expected one row of five numbers");
        };
        assert_eq!([size, messages], [65536.0, 400.0]);
        assert_near(peak, result.number("peak_gbps") * per_gigabit, ROUNDING);
        let expected_average = result.number("average_gbps") * per_gigabit;
        assert_near(average, expected_average, ROUNDING);
        assert_near(mpps, result.number("message_rate_mpps"), 1e-6);
    }
}

#[test]
fn the_latency_row_has_perftests_columns() {
    let run = Pair::modelled("read_lat", "-n 500");
    let run = run.map(|end| end.env("MODEL_RTT_NS", "3000")).run();
    let (row, result) = (run.client.rows().concat(), run.client.report().result());
    let columns = ["min", "max", "median", "mean", "stdev", "p99", "p99_9"];
    assert_eq!(row.len(), 2 + columns.len());
    assert_eq!(row[..2], [2.0, 500.0]);
    for (printed, column) in row[2..].iter().zip(columns) {
        let exact = result.number(&format!("latency_us/{column}"));
        assert_near(*printed, exact, ROUNDING);
    }
}

#[test]
fn both_ends_print_the_same_row() {
    for tool in ["write_bw", "read_lat"] {
        let run = Pair::modelled(tool, "-n 100").run();
        assert_eq!(run.client.rows().len(), 1);
        assert_eq!(run.client.rows(), run.server.rows());
    }
}

#[test]
fn the_document_describes_both_ends() {
    let run = Pair::modelled("write_bw", "-n 4321").run();
    let [server, client] = run.both().map(Finished::report);
    for (report, role) in [(&server, "server"), (&client, "client")] {
        assert_eq!(report["schema"], 1);
        assert_eq!(report["status"], "ok");
        assert_eq!(report["tool"], "write_bw");
        assert_eq!(report["role"], role);
        assert_eq!(report["local/version"], concat!("rdmaperf ", env!("CARGO_PKG_VERSION")));
        assert_eq!(report["remote/device"], "model0");
    }
    assert!(server["remote/command_line"].to_string().contains("4321"));
    assert!(!client["remote/command_line"].to_string().contains("4321"));
}

#[test]
fn json_on_standard_output_has_it_to_itself() {
    let end = End::rdmaperf("write_bw --loopback -n 5 --json -").modelled();
    let run = end.run().succeeded();
    let report = Report::parse(&run.stdout);
    assert_eq!(report["loopback"], true);
    assert_eq!(report.result()["messages"], 5);
}

fn listed_samples(run: &Finished) -> Vec<f64> {
    let (_, list) = run.stdout.split_once("#, usec\n").expect("no sample list");
    let values = list.lines().map_while(|line| line.split_once(", ")?.1.trim().parse().ok());
    values.collect()
}

#[test]
fn the_statistics_use_every_listed_sample() {
    for (option, sorted) in [("-H", true), ("-U", false)] {
        let pair = Pair::modelled("read_lat", &format!("-n 1000 {option}"));
        let run = pair.map(|end| end.env("MODEL_RTT_NS", "5000")).run();
        let mut samples = listed_samples(&run.client);
        assert_eq!(samples.len(), 1000);
        assert_eq!(samples.is_sorted(), sorted);

        samples.sort_by(f64::total_cmp);
        let mean = samples.iter().sum::<f64>() / 1000.0;
        let squares: f64 = samples.iter().map(|sample| (sample - mean).powi(2)).sum();
        let result = run.client.report().result();
        for (name, expected) in [
            ("min", samples[0]),
            ("max", samples[999]),
            ("mean", mean),
            ("stdev", (squares / 1000.0).sqrt()),
            ("median", samples[499]),
            ("p99", samples[989]),
        ] {
            let reported = result.number(&format!("latency_us/{name}"));
            assert_near(reported, expected, ROUNDING + expected * 0.002);
        }
    }
}
