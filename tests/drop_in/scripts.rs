//! One test for each thing that health checks and wrappers are known to assume about perftest.

use std::net::{Ipv4Addr, SocketAddr};

use nix::sys::signal::Signal;
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use crate::linked::{self, modelled};
use crate::support::end::End;
use crate::support::pair::{Pair, free_port};
use crate::support::process::Finished;
use crate::support::{BANDWIDTH_TOOLS, LATENCY_TOOLS, assert_near};

#[track_caller]
fn assert_sounds_healthy(end: &Finished, tool: &str) {
    let text = format!("{}{}", end.stdout, end.stderr);
    assert!(!text.to_lowercase().contains("error") && !text.to_lowercase().contains("fail"));
    assert_eq!(text.contains("BW"), tool.ends_with("_bw"));
}

#[test]
fn iterations_are_n_times_q_six_spaces_after_the_size() {
    for unit in ["", "--report_gbits"] {
        for end in modelled(&format!("ib_write_bw -n 5000 -q 2 {unit}")).run().both() {
            assert!(end.stdout.contains("\n 65536      10000 "));
        }
    }
}

#[test]
fn only_the_row_looks_like_a_row() {
    for end in modelled("ib_write_bw -n 100 -q 2 -b --report_gbits").run().both() {
        let lines = end.stdout.lines().chain(end.stderr.lines());
        let numeric: Vec<_> =
            lines.filter(|line| line.trim_start().starts_with(|c: char| c.is_ascii_digit())).collect();
        assert_eq!(numeric.len(), 1);
        assert_eq!(end.rows().concat().len(), 5);
    }
}

#[test]
fn the_peak_is_a_real_figure_however_long_the_run() {
    for length in ["-n 1", "-n 5000 -q 16", "-n 30000", "-D 0.5", "-n 100 -N"] {
        for end in modelled(&format!("ib_write_bw --report_gbits {length}")).run().both() {
            let [_, _, peak, average, _] = end.rows().concat()[..] else { panic!("expected one row") };
            assert!(peak > 0.0 && peak >= average && peak.is_finite(), "{length}");
        }
    }
}

#[test]
fn the_size_first_appears_in_the_row() {
    for end in modelled("ib_write_bw -s 8388608 -n 5 -F --report_gbits").run().both() {
        let first = end.stdout.lines().find(|line| line.contains("8388608")).unwrap();
        assert!(first.starts_with(" 8388608    5 "));
        assert!(!end.stderr.contains("8388608"));
    }
}

#[test]
fn a_good_run_says_neither_error_nor_fail_and_latency_never_says_bw() {
    for tool in ["write_bw", "read_bw", "atomic_bw", "read_lat", "atomic_lat"] {
        for end in modelled(&format!("ib_{tool} -n 10 -F -N --report_gbits")).run().both() {
            assert_sounds_healthy(end, tool);
        }
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn every_tool_sounds_healthy_on_a_real_device() {
    for tool in BANDWIDTH_TOOLS.iter().chain(&LATENCY_TOOLS) {
        for end in linked::pair(&format!("ib_{tool} -s 8 -n 10")).on_soft_roce().run().both() {
            assert_sounds_healthy(end, tool);
            assert_eq!(end.rows().len(), 1);
        }
    }
}

#[test]
fn a_timed_latency_test_has_the_average_as_the_third_of_four_fields() {
    let run = modelled("ib_read_lat -s 64 -D 0.3").map(End::json).run().client;
    let [size, _, average, _] = run.rows().concat()[..] else { panic!("expected one row of four") };
    assert_eq!(size, 64.0);
    assert_near(average, run.report().result().number("latency_us/mean"), 0.0051);
}

#[test]
fn the_server_prints_the_result_with_title_link_type_and_rules() {
    let Pair { server, client } = modelled("ib_write_bw -n 10").run();
    assert!(server.stdout.contains("RDMA_Write BW Test\n"));
    assert!(server.stdout.contains("\n Link type       : Ethernet\n"));
    let rules = server.stdout.lines().filter(|line| line.starts_with('-'));
    assert_eq!(rules.map(str::len).collect::<Vec<_>>(), [87; 4]);
    assert_eq!(server.rows().len(), 1);
    assert_eq!(server.rows(), client.rows());
}

#[test]
fn output_bandwidth_is_one_number_and_nothing_else() {
    for end in modelled("ib_write_bw -n 100 --output=bandwidth").run().both() {
        assert!(end.stdout.strip_suffix('\n').unwrap().parse::<f64>().unwrap() > 0.0);
        assert_eq!(end.stderr, "");
    }
}

#[test]
fn a_copy_with_a_longer_name_is_still_the_tool() {
    let folder = TempDir::new().unwrap();
    let copy = folder.path().join("ib_write_bw_nongdr");
    // A file that this process had open for writing could not be run while another test forks.
    End::program("cp").arg(env!("CARGO_BIN_EXE_rdmaperf")).arg(&copy).run().succeeded();
    let run = End::program("").arg(copy).args("--loopback -n 10").modelled().run().succeeded();
    assert!(run.stdout.contains("RDMA_Write BW Test") && run.stdout.contains("[MiB/sec]"));
}

#[test]
fn the_server_binds_a_port_that_a_wrapper_has_reserved() {
    let port = free_port();
    let reservation = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    reservation.set_reuse_address(true).unwrap();
    reservation.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into()).unwrap();
    let pair = modelled("ib_write_bw -n 10");
    let server = pair.server.listen(port);
    pair.client.args(&format!("-p {port} 127.0.0.1")).run().succeeded();
    server.finish().succeeded();
}

#[test]
fn an_endless_run_flushes_a_row_each_interval_until_it_is_interrupted() {
    // A buffer of 4 KiB would take longer to fill with these rows than a test waits.
    let mut running = modelled("ib_write_bw -s 4096 --run_infinitely -D 2").map(End::json).start();
    running.client.wait_for_text("MsgRate[Mpps]\n 4096 ");
    running.client.signal(Signal::SIGINT);
    let client = running.client.finish().exited(130);
    assert_eq!(client.report()["status"], "interrupted");
    assert!(!client.report().list("results")[0]["partial"].as_bool().unwrap());
    assert_eq!(client.stdout.matches("#bytes").count(), 1);
    assert_eq!(client.rows().len(), client.report().list("results").len());
    running.server.finish();
}

#[test]
fn a_client_that_finds_no_server_gives_up_by_itself() {
    let run = End::linked(&format!("ib_write_bw -p {} 127.0.0.1", free_port())).modelled().run();
    assert!(run.exited(1).rows().is_empty());
}
