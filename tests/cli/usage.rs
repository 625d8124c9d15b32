//! Bad usage ends with status 2 and a message that names the culprit.

use crate::support::end::End;
use crate::support::{BANDWIDTH_TOOLS, LATENCY_TOOLS};

#[track_caller]
fn assert_refused(arguments: &str, words: &[&str]) {
    let run = End::rdmaperf(arguments).args("--dry_run").run();
    assert_eq!(run.failed(2, words).stdout, "");
}

#[test]
fn help_lists_the_eight_tools() {
    let run = End::rdmaperf("--help").run().succeeded();
    for tool in BANDWIDTH_TOOLS.iter().chain(&LATENCY_TOOLS) {
        assert!(run.stdout.contains(tool), "{tool} is not listed");
    }
}

#[test]
fn no_arguments_is_bad_usage() {
    End::rdmaperf("").run().failed(2, &["write_bw"]);
}

#[test]
fn an_unknown_tool_or_option_is_named() {
    assert_refused("wirte_bw", &["wirte_bw"]);
    assert_refused("write_bw --no_such_option", &["no_such_option"]);
}

#[test]
fn a_value_that_is_no_number_is_named() {
    for option in ["-s", "-n", "-D", "-q", "-t", "-p", "-x", "--tclass"] {
        assert_refused(&format!("write_bw {option} plenty"), &["plenty"]);
    }
}

#[test]
fn a_count_of_zero_is_refused() {
    for option in ["-n", "-D", "-q", "-t", "-Q", "-l", "-i"] {
        assert_refused(&format!("write_bw {option} 0"), &["0"]);
    }
}

#[test]
fn a_value_that_does_not_fit_its_field_is_refused() {
    for (option, value) in [
        ("-m", "1500"),
        ("-S", "16"),
        ("-u", "32"),
        ("-p", "65536"),
        ("--tclass", "256"),
        ("--flow_label", "1048576"),
        ("-n", "99999999999999999999"),
        ("-s", "99999999999G"),
    ] {
        assert_refused(&format!("write_bw {option} {value}"), &[value]);
    }
}

#[test]
fn latency_tools_refuse_bandwidth_options() {
    for tool in LATENCY_TOOLS {
        assert_refused(&format!("{tool} -q 2"), &["-q"]);
        assert_refused(&format!("{tool} -l 2"), &["-l"]);
        assert_refused(&format!("{tool} -b"), &["-b"]);
    }
}

#[test]
fn a_post_list_longer_than_the_queue_is_refused() {
    assert_refused("write_bw -l 32 -t 16", &["-l", "-t", "32", "16"]);
}

#[test]
fn margins_that_leave_no_window_are_refused() {
    assert_refused("write_bw -D 4 -f 2", &["-D", "-f"]);
}

#[test]
fn atomics_have_one_size() {
    assert_refused("atomic_bw -s 64", &["8"]);
}
