//! `--help` is grouped, and shows each tool only what applies to it.

use crate::support::end::End;
use crate::support::{BANDWIDTH_TOOLS, LATENCY_TOOLS};

fn help(tool: &str) -> String {
    End::linked(&format!("ib_{tool} --help")).run().succeeded().stdout
}

#[test]
fn options_are_grouped() {
    let groups = |tool| help(tool).lines().filter_map(|line| line.strip_suffix(':')).map(String::from).collect();
    let [bandwidth, latency]: [Vec<_>; 2] = ["write_bw", "write_lat"].map(groups);
    for group in ["Test", "Path", "Memory", "Placement", "Rate", "Report"].map(String::from) {
        assert!(bandwidth.contains(&group), "{group}");
        assert_eq!(latency.contains(&group), group != "Rate", "{group}");
    }
}

#[test]
fn each_tool_lists_only_its_own_options() {
    let homes: [(&str, &[&str]); 7] = [
        ("--bidirectional", &BANDWIDTH_TOOLS),
        ("--limit_bw", &BANDWIDTH_TOOLS),
        ("--report-histogram", &LATENCY_TOOLS),
        ("--atomic_type", &["atomic_bw", "atomic_lat"]),
        ("--write_with_imm", &["write_bw", "write_lat"]),
        ("--send_with_imm", &["send_bw", "send_lat"]),
        ("--outs", &["read_bw", "read_lat", "atomic_bw", "atomic_lat"]),
    ];
    for tool in BANDWIDTH_TOOLS.iter().chain(&LATENCY_TOOLS) {
        let help = help(tool);
        for (option, tools) in homes {
            assert_eq!(help.split_whitespace().any(|word| word == option), tools.contains(tool), "{option} in {tool}");
        }
    }
}
