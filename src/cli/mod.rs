//! From the words on the command line to validated settings.

mod accept;
mod applicability;
mod combinations;
mod compare;
mod contact;
mod flags;
mod inspect;
mod payload;
mod plan;
mod profile;
#[cfg(test)]
mod properties;
mod refused;
mod report;
mod resolve;
mod serve;
mod small_file;
mod spelling;
mod suite;
mod values;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

use crate::control::greeting::{PERFTEST_VERSION, PROTOCOL};
use crate::error::{Error, Result, refuse};
use crate::plan::Tool;
use crate::workflows::accept::Accept;
use crate::workflows::benchmark::Benchmark;
use crate::workflows::compare::Compare;
use crate::workflows::inspect::Inspect;
use crate::workflows::report::Report;
use crate::workflows::serve::Serve;
use accept::AcceptFlags;
use compare::CompareFlags;
use flags::Flags;
use inspect::InspectFlags;
use report::SavedFlags;

const OVERVIEW: &str = "\
RDMA bandwidth and latency benchmarks, and a replacement for perftest.

Usage:
  rdmaperf TEST [OPTIONS]         be the server for one run
  rdmaperf TEST [OPTIONS] HOST    be the client
  rdmaperf TEST --loopback        be both ends
  rdmaperf serve [OPTIONS]        stay up, and serve any test that a client asks for
  rdmaperf inspect [OPTIONS]      show the NICs, GPUs and PCIe links, and what is wrong with them
  rdmaperf compare [OPTIONS] HOST host memory against GPUDirect, in one table
  rdmaperf accept [OPTIONS] HOST  test and judge every rail; under srun or mpirun, a whole cluster
  rdmaperf report FILE.json       show a saved result again, as text, HTML or JUnit
  rdmaperf links DIR [--force]    create ib_write_bw and its seven siblings in DIR

Tests:
  write_bw   read_bw   send_bw   atomic_bw
  write_lat  read_lat  send_lat  atomic_lat

`rdmaperf TEST --help` lists a test's options.
Exit status: 0 done, 1 the run did not complete, 2 bad usage, 3 below a mark or wrong data, 130 interrupted.
";

pub enum Command {
    /// Help or a version.
    Show(String),
    Benchmark(Box<Benchmark>),
    Serve(Box<Serve>),
    Inspect(Inspect),
    Compare(Box<Compare>),
    Accept(Box<Accept>),
    Report(Report),
    Links {
        folder: PathBuf,
        force: bool,
    },
}

/// Create ib_write_bw and its seven siblings, as links to this program
#[derive(Parser)]
struct LinksFlags {
    /// The folder for the links; put it on PATH ahead of perftest's
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Replace files that have those names
    #[arg(long)]
    force: bool,
}

pub fn parse(arguments: &[OsString]) -> Result<Command> {
    let (program, words) =
        arguments.split_first().map_or((Path::new(""), arguments), |(program, words)| (Path::new(program), words));
    let program = program.file_name().unwrap_or_default().to_string_lossy();
    if let Some(tool) = Tool::all().find(|tool| program.starts_with(&format!("ib_{tool}"))) {
        return benchmark(tool, true, words);
    }
    let Some((name, words)) = words.split_first() else { refuse!("name a test to run.\n\n{OVERVIEW}") };
    let name = name.to_string_lossy();
    let canonical = name.trim_start_matches("ib_").replace('-', "_");
    if let Some(tool) = Tool::all().find(|tool| tool.to_string() == canonical) {
        return benchmark(tool, false, words);
    }
    match name.as_ref() {
        "-h" | "--help" | "help" => Ok(Command::Show(OVERVIEW.to_owned())),
        "-V" | "--version" => Ok(Command::Show(version(false))),
        "serve" => with_flags(serve::ServeFlags::command(), "rdmaperf serve", words, |flags: serve::ServeFlags, _| {
            Ok(Command::Serve(flags.resolve()?.into()))
        }),
        "inspect" => with_flags(InspectFlags::command(), "rdmaperf inspect", words, |flags: InspectFlags, _| {
            flags.resolve().map(Command::Inspect)
        }),
        "compare" => suite_command("compare", compare::OWN_OPTIONS, words, |flags: CompareFlags| {
            Ok(Command::Compare(flags.resolve()?.into()))
        }),
        "accept" => suite_command("accept", accept::OWN_OPTIONS, words, |flags: AcceptFlags| {
            Ok(Command::Accept(flags.resolve()?.into()))
        }),
        "report" => with_flags(SavedFlags::command(), "rdmaperf report", words, |flags: SavedFlags, _| {
            flags.resolve().map(Command::Report)
        }),
        "links" => with_flags(LinksFlags::command(), "rdmaperf links", words, |LinksFlags { folder, force }, _| {
            Ok(Command::Links { folder, force })
        }),
        _ => {
            let names: Vec<_> = Tool::all()
                .map(|tool| tool.to_string())
                .chain(["serve", "inspect", "compare", "accept", "report", "links"].map(String::from))
                .collect();
            let guess = spelling::closest(&name, names.iter().map(String::as_str))
                .map(|guess| format!(" Did you mean {guess}?"));
            refuse!(
                "'{name}' is not a command.{} The command comes first; `rdmaperf --help` lists them.",
                guess.unwrap_or_default()
            )
        }
    }
}

fn version(as_perftest: bool) -> String {
    match as_perftest {
        true => format!("Version: {PERFTEST_VERSION} ({})\n", crate::VERSION),
        false => format!("{} (protocol {PROTOCOL})\n", crate::VERSION),
    }
}

fn benchmark(tool: Tool, as_perftest: bool, words: &[OsString]) -> Result<Command> {
    let name = if as_perftest { format!("ib_{tool}") } else { format!("rdmaperf {tool}") };
    with_flags(applicability::tailor(Flags::command(), tool), &name, words, |flags: Flags, matches| {
        if flags.report.version {
            return Ok(Command::Show(version(as_perftest)));
        }
        let notes = applicability::review(&Flags::command(), matches, tool)?;
        Ok(Command::Benchmark(resolve::benchmark(tool, as_perftest, flags, notes)?.into()))
    })
}

fn suite_command<F: Parser>(
    name: &str,
    own: &[&str],
    words: &[OsString],
    then: impl FnOnce(F) -> Result<Command>,
) -> Result<Command> {
    with_flags(suite::tailor(F::command(), own), &format!("rdmaperf {name}"), words, |flags, matches| {
        suite::review(&F::command(), matches, name, own)?;
        then(flags)
    })
}

fn with_flags<F: FromArgMatches>(
    command: clap::Command,
    name: &str,
    words: &[OsString],
    then: impl FnOnce(F, &ArgMatches) -> Result<Command>,
) -> Result<Command> {
    let mut command =
        command.bin_name(name.to_owned()).no_binary_name(true).args_override_self(true).max_term_width(110);
    command.build();
    let words = spelling::canonical(&command, words)?;
    match command.try_get_matches_from_mut(words).and_then(|matches| Ok((F::from_arg_matches(&matches)?, matches))) {
        Ok((flags, matches)) => then(flags, &matches),
        Err(error) if error.kind() == ErrorKind::DisplayHelp => Ok(Command::Show(error.to_string())),
        Err(error) => Err(explain(&error, &command, name)),
    }
}

/// One sentence, without clap's usage block.
fn explain(error: &clap::Error, command: &clap::Command, name: &str) -> Error {
    let context = |kind| match error.get(kind) {
        Some(ContextValue::String(text)) => text.as_str(),
        _ => "",
    };
    let (argument, value) = (context(ContextKind::InvalidArg), context(ContextKind::InvalidValue));
    let option = command.get_arguments().find(|option| option.to_string() == argument && !option.is_positional());
    Error::usage(match (error.kind(), option, std::error::Error::source(error)) {
        (ErrorKind::ValueValidation, Some(option), Some(advice)) => {
            format!("{} cannot be '{value}': {advice}.", spelling::display_name(option))
        }
        (ErrorKind::InvalidValue, Some(option), _) if value.is_empty() => {
            format!(
                "{} needs a value, as in `{argument}`: {}.",
                spelling::display_name(option),
                option.get_help().unwrap_or_default()
            )
        }
        (ErrorKind::UnknownArgument, ..) if !argument.starts_with('-') => {
            format!(
                "'{argument}' is one word too many. Give one host at most, and check that each option has its \
                 value."
            )
        }
        _ => {
            let text = error.to_string();
            let sentence: Vec<_> = text.lines().take_while(|line| !line.is_empty()).map(str::trim).collect();
            format!("{}. See `{name} --help`.", sentence.join(" ").trim_start_matches("error: "))
        }
    })
}
