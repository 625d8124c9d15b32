//! Which options belong to which tool. Help hides the others, and typing one is never silent.

use clap::parser::ValueSource;
use clap::{ArgMatches, Command};

use super::spelling::display_name;
use crate::error::{Result, refuse};
use crate::plan::{Tool, Verb};

#[derive(PartialEq)]
enum Fit {
    Applies,
    /// Scripts give all tools one set of options, and this one changes nothing here.
    NoEffect,
    /// The plan's own checks accept its harmless values and explain the rest.
    CheckedByPlan,
    /// Whoever typed it expects something that this tool cannot do.
    Refused,
}

fn fit(id: &str, tool: Tool) -> Fit {
    let (latency, verb) = (tool.is_latency(), tool.verb);
    let (applies, otherwise) = match id {
        "size" | "all" => (verb != Verb::Atomic, Fit::CheckedByPlan),
        "connection" => (!tool.fetches(), Fit::CheckedByPlan),
        "qp" | "threads" | "bidirectional" | "post_list" | "dualport" | "rate_limit" | "rate_units"
        | "rate_limit_type" | "burst_size" => (!latency, Fit::CheckedByPlan),
        "data_validation" => (!latency && verb != Verb::Atomic, Fit::CheckedByPlan),
        "use_srq" => (!tool.fetches(), Fit::CheckedByPlan),
        "atomic_type" => (verb == Verb::Atomic, Fit::Refused),
        "write_with_imm" => (verb == Verb::Write, Fit::Refused),
        "send_with_imm" => (verb == Verb::Send, Fit::Refused),
        "latency_gap" => (latency, Fit::Refused),
        "limit_bw" | "limit_msgrate" | "report_per_port" => (!latency, Fit::Refused),
        "report_cycles" | "report_histogram" | "report_unsorted" => (latency, Fit::NoEffect),
        "cq_mod" | "cqe_poll" | "report_gbits" | "report_both" | "no_peak" => (!latency, Fit::NoEffect),
        "tx_depth" => (!latency || tool.is_ping_pong(), Fit::NoEffect),
        "rx_depth" | "recv_post_list" | "inline_size" => (!tool.fetches(), Fit::NoEffect),
        "outs" => (tool.fetches(), Fit::NoEffect),
        "payload_file_path" => (verb != Verb::Atomic, Fit::NoEffect),
        _ => (true, Fit::Applies),
    };
    if applies { Fit::Applies } else { otherwise }
}

pub fn tailor(command: Command, tool: Tool) -> Command {
    command.mut_args(|option| {
        let is_foreign = fit(option.get_id().as_str(), tool) != Fit::Applies;
        option.hide(is_foreign)
    })
}

/// Returns a note for each typed option that has no effect.
pub fn review(command: &Command, matches: &ArgMatches, tool: Tool) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for option in command
        .get_arguments()
        .filter(|option| matches.value_source(option.get_id().as_str()) == Some(ValueSource::CommandLine))
    {
        let (id, name) = (option.get_id().as_str(), display_name(option));
        match fit(id, tool) {
            Fit::NoEffect => notes.push(format!("{name} has no effect in {tool}.")),
            Fit::Refused => {
                let homes = crate::text::comma_separated(Tool::all().filter(|&other| fit(id, other) == Fit::Applies));
                refuse!("{name} does not apply to {tool}. Leave it out, or use one of: {homes}.");
            }
            Fit::Applies | Fit::CheckedByPlan => {}
        }
    }
    Ok(notes)
}
