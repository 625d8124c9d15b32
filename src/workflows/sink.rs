//! Where a command's text and its saved result go.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Exit, console};
use crate::error::{Error, Result};
use crate::host::signals;
use crate::measurement::saved::{Document, SCHEMA, Status};
use crate::report::file::ResultFile;

/// The files that were asked for. For one of them, `-` is standard output.
#[derive(Debug, Clone, Default)]
pub struct Targets {
    pub json: Option<PathBuf>,
}

enum Target {
    StandardOutput,
    File(ResultFile),
}

pub struct Sink {
    json: Option<Target>,
}

/// How a command ended.
pub struct Ending {
    pub exit: Exit,
    pub status: Status,
    pub error: Option<Error>,
}

impl Ending {
    /// `shortfall` says why a result that was measured does not pass.
    pub fn new(error: Option<Error>, shortfall: Option<String>) -> Self {
        let (exit, status, error) = match (error, shortfall) {
            (Some(_), _) if signals::interrupted() => (Exit::Interrupted, Status::Interrupted, None),
            (Some(error), _) => (Exit::from(&error), Status::Failed, Some(error)),
            (None, Some(shortfall)) => (Exit::BelowMark, Status::BelowMark, Some(Error::failed(shortfall))),
            (None, None) => (Exit::Done, Status::Ok, None),
        };
        Self { exit, status, error }
    }
}

impl Sink {
    /// Refuses a path that cannot be written, before anything has run.
    pub fn claim(targets: &Targets) -> Result<Self> {
        let claim = |option, path: &Option<PathBuf>| match path {
            Some(path) if path == Path::new("-") => Ok(Some(Target::StandardOutput)),
            Some(path) => ResultFile::claim(option, path).map(|file| Some(Target::File(file))),
            None => Ok(None),
        };
        Ok(Self { json: claim("--json", &targets.json)? })
    }

    /// Text gives way to a document on standard output. Returns whether anybody is still reading.
    pub fn show(&self, text: &str) -> Result<bool> {
        if matches!(self.json, Some(Target::StandardOutput)) {
            console::print_aside(text);
            return Ok(true);
        }
        console::print(text)
    }

    /// Says why the command did not succeed, if it did not, and writes the files.
    pub fn finish(&self, kind: &str, ending: Ending, body: impl Serialize) -> Result<Exit> {
        let Ending { exit, status, error } = ending;
        error.iter().chain((exit == Exit::Interrupted).then_some(&Error::interrupted())).for_each(console::complain);
        let document = Document {
            schema: SCHEMA,
            kind: kind.to_owned(),
            status,
            error: error.map(|error| error.to_string()),
            body,
        };
        let text = || serde_json::to_string_pretty(&document).expect("every result can be JSON") + "\n";
        match &self.json {
            Some(Target::File(file)) => file.write(&text())?,
            Some(Target::StandardOutput) => _ = console::print(&text())?,
            None => {}
        }
        Ok(exit)
    }
}
