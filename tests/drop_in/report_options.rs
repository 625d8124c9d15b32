//! Options that judge the result, add to it or cut it down.

use crate::linked::modelled;
use crate::support::assert_near;
use crate::support::end::End;
use crate::support::pair::Pair;
use crate::support::process::Finished;

const MIB_PER_GIGABIT: f64 = 1e9 / 8.0 / 1_048_576.0;

#[track_caller]
fn client(line: &str) -> Finished {
    modelled(line).map(End::json).run().client
}

#[test]
fn a_mark_beyond_the_link_exits_3_and_keeps_the_row() {
    // The link carries 11,921 MiB/s, or 0.19 million of these messages a second.
    for (marks, culprit) in
        [("-w 12000", "-w"), ("-w 101 --report_gbits", "-w"), ("-y 0.2", "-y"), ("-w 0.001 -y 0.2", "-y")]
    {
        let Pair { server, client } = modelled(&format!("ib_write_bw -n 100 {marks}")).map(End::json).start().finish();
        for end in [client, server] {
            let end = end.failed(3, &[culprit]);
            assert_eq!(end.rows().len(), 1);
            assert_eq!(end.report()["status"], "below_mark");
        }
    }
}

#[test]
fn marks_that_are_met_change_nothing() {
    assert_eq!(client("ib_write_bw -n 100 -w 0.001 -y 0.0000001").report()["status"], "ok");
}

#[test]
fn output_prints_the_figure_that_it_names() {
    for (line, key, scale) in [
        ("ib_write_bw --output bandwidth", "average_gbps", MIB_PER_GIGABIT),
        ("ib_write_bw --output bandwidth --report_gbits", "average_gbps", 1.0),
        ("ib_write_bw --output message_rate", "message_rate_mpps", 1.0),
        ("ib_read_lat --output latency", "latency_us/mean", 1.0),
    ] {
        let run = client(&format!("{line} -n 100"));
        assert_near(run.stdout.trim().parse().unwrap(), run.report().result().number(key) * scale, 1e-5);
    }
}

#[test]
fn cpu_util_adds_a_column_that_sees_the_polling_thread() {
    let run = client("ib_write_bw -D 1 --cpu_util");
    assert!(run.stdout.contains("   MsgRate[Mpps]    CPU_Util[%]\n"));
    let [_, _, _, _, _, percent] = run.rows().concat()[..] else { panic!("expected one row of six") };
    assert!(percent > 0.0 && percent <= 100.0);
}

#[test]
fn cycles_are_the_same_latencies_on_another_scale() {
    let run = client("ib_read_lat -n 200 -C");
    assert!(run.stdout.contains("t_min[cycles]") && !run.stdout.contains("usec"));
    let (row, result) = (run.rows().concat(), run.report().result());
    let per_microsecond = row[2] / result.number("latency_us/min");
    assert!((10.0..10_000.0).contains(&per_microsecond), "a counter of {per_microsecond} MHz");
    assert_near(row[5] / result.number("latency_us/mean"), per_microsecond, per_microsecond / 1000.0);
}

#[test]
fn report_both_shows_each_direction_under_its_own_name() {
    const SLOW_GBPS: f64 = 0.05;
    let pair = modelled("ib_write_bw -b -n 50 --report-both --report_gbits");
    let run = pair.with_server(|end| end.env("MODEL_GBPS", SLOW_GBPS.to_string())).run();
    let [server, client] = run.both().map(|end| {
        assert!(end.stdout.find("Local results").unwrap() < end.stdout.find("Remote results").unwrap());
        <[f64; 3]>::try_from(end.rows().iter().map(|row| row[3]).collect::<Vec<_>>()).unwrap()
    });
    let [sum, from_client, from_server] = client;
    assert!(from_server <= SLOW_GBPS * 1.01);
    assert_near(sum, from_client + from_server, 0.02);
    assert_eq!(server, [sum, from_server, from_client]);
}

#[test]
fn a_warm_up_is_sent_but_not_counted() {
    let run = client("ib_write_bw -n 300 --perform_warm_up");
    assert_eq!(run.rows().concat()[1], 300.0);
    assert!(run.model_log().total("posted") > 300);
}

#[test]
fn dual_port_puts_queue_pairs_on_both_ports_and_reports_each_share() {
    let pair = modelled("ib_write_bw -O -q 2 -n 100 --report-per-port");
    let run = pair.map(|end| end.env("MODEL_PORTS", "active,active").env("MODEL_LID", "7")).run();
    for end in run.both() {
        let paths = end.model_log().all("rtr");
        let paths: Vec<_> = paths.iter().map(|path| (path.number("port"), path.number("dlid"))).collect();
        assert_eq!(paths, [(1, 7), (1, 7), (2, 8), (2, 8)]);
        assert_eq!(end.header("Dual-port"), "ON");
        let [_, messages, _, total, _, first, _, second, _] = end.rows().concat()[..] else {
            panic!("expected one row of nine")
        };
        assert_eq!(messages, 400.0);
        assert_near(first, total / 2.0, 0.02);
        assert_near(second, total / 2.0, 0.02);
    }
}

#[test]
fn dual_port_needs_two_active_ports() {
    for (ports, word) in [("active", "-O"), ("active,down", "port 2")] {
        let end = End::linked("ib_write_bw -O --loopback").modelled().env("MODEL_PORTS", ports);
        end.run().failed(1, &[word]);
    }
}
