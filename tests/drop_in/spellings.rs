//! The ways in which people write perftest's options.

use crate::support::end::End;

#[track_caller]
fn plan(options: &str) -> String {
    End::linked("ib_write_bw --dry_run").args(options).run().succeeded().stdout
}

#[track_caller]
fn assert_all_mean(canonical: &str, spellings: &[&str]) {
    let expected = plan(canonical);
    assert_ne!(expected, plan(""), "{canonical} does not show in the plan");
    for spelling in spellings {
        assert_eq!(plan(spelling), expected, "{spelling}");
    }
}

#[test]
fn a_value_may_be_attached_or_follow() {
    assert_all_mean("-n 10", &["-n10", "--iters 10", "--iters=10"]);
    assert_all_mean("-b -n 10", &["-bn10", "-Fbn 10"]);
}

#[test]
fn hyphens_and_underscores_are_alike() {
    assert_all_mean("-t 7", &["--tx-depth=7", "--tx_depth=7"]);
    assert_all_mean("-l 4", &["--post_list 4", "--post-list 4"]);
    assert_all_mean("--perform_warm_up", &["--perform-warm-up", "--perform-warm_up"]);
}

#[test]
fn a_prefix_will_do_and_a_whole_name_beats_a_longer_one() {
    assert_all_mean("-b", &["--bidir"]);
    assert_all_mean("--report_gbits", &["--report_gbit", "--report-gb"]);
    assert_all_mean("-D 3", &["--dur=3", "--durat 3"]);
    assert_all_mean("-e", &["--e", "--ev"]);
    assert_all_mean("-q 4", &["--qp 4"]);
    assert_all_mean("--rate_limit 4", &["--rate-limit=4"]);
}

#[test]
fn the_host_may_stand_anywhere() {
    assert_all_mean("-s 9 -b localhost", &["localhost -s 9 -b", "-s 9 localhost -b", "-b localhost -s9"]);
}

#[test]
fn the_last_of_a_repeated_option_wins() {
    assert_all_mean("-s 9", &["-s 5 -s 9", "--size=5 -F -s9 -F"]);
    assert_all_mean("-d second", &["-d first --ib-dev second"]);
}

#[test]
fn order_does_not_decide_validity() {
    assert_all_mean("-t 256 -l 200", &["-l 200 -t 256"]);
    assert_all_mean("-D 20 -f 6", &["-f 6 -D 20", "-D 2 -f 6 -D 20"]);
    assert_all_mean("-b --use_cuda=1 --use_cuda_dmabuf", &["--use_cuda_dmabuf -b --use_cuda=1"]);
}

#[test]
fn sizes_and_times_take_units() {
    assert_all_mean("-q 2 -s 65536", &["-q 2 -s 64k", "-q 2 -s 64K"]);
    assert_all_mean("-s 4194304", &["-s 4M", "-s 4m"]);
    assert_all_mean("-s 1073741824", &["-s 1G"]);
    assert_all_mean("-D 120 -f 5", &["-D 120s -f 5s", "-D 2m -f 5"]);
}

#[test]
fn the_default_margin_is_a_quarter_in_whole_seconds() {
    assert_all_mean("-D 30 -f 7", &["-D 30"]);
    assert_all_mean("-D 3 -f 0", &["-D 3"]);
}

#[test]
fn options_with_nothing_to_do_change_nothing() {
    assert_eq!(plan("-F --disable_dynamic_polling  -N"), plan(""));
}

#[test]
fn lines_in_the_style_of_health_checks_are_accepted() {
    for line in [
        "ib_send_bw localhost --source_ip 127.0.0.1 --mtu 2048 --output bandwidth --rdma_cm --duration 5",
        "ib_write_bw -s 8388608 -x 0 -F --report_gbits --perform_warm_up --use_cuda 0 -d nic0 localhost",
        "ib_read_bw -a -R -T 41 -x 3 -m 4096 --use_cuda=0 --use_cuda_dmabuf",
        "ib_write_bw -D 30 localhost --report_gbit -b -q 2 --out_json --out_json_file=result.json",
        "ib_write_bw -R -z -n10 -q1026 -s32 localhost",
        "ib_write_bw -a localhost -s 65536 -x 7 --ipv6",
        "ib_write_bw --rdma_cm -D 3 -s 4M --run_infinitely localhost",
        "ib_write_lat -a --report_gbit --write_with_imm -I 64",
        "ib_send_bw -b -e -q 16 -r 1024",
        "ib_send_lat --duration=30 -H -c UD",
    ] {
        End::linked(line).arg("--dry_run").run().succeeded();
    }
}
