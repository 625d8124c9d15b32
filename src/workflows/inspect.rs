//! `rdmaperf inspect`: describes the node and what is wrong with it, and sends no traffic.

use std::path::PathBuf;

use super::benchmark::JsonTarget;
use super::{Exit, console};
use crate::analysis::node_findings::about_node;
use crate::error::Result;
use crate::host::topology::read_node;
use crate::report::file::ResultFile;
use crate::report::inspect::{document, render};

pub struct Inspect {
    /// The folder that holds `sys` and `proc`.
    pub root: PathBuf,
    pub json: Option<JsonTarget>,
    pub matrix: bool,
}

pub fn run(inspect: &Inspect) -> Result<Exit> {
    let node = read_node(&inspect.root);
    let findings = about_node(&node);
    let text = render(&node, &findings, inspect.matrix);
    match &inspect.json {
        None => console::print(&text)?,
        Some(JsonTarget::File(path)) => {
            ResultFile::claim("--json", path)?.write(&document(&node, &findings))?;
            console::print(&text)?
        }
        Some(JsonTarget::StandardOutput) => {
            console::print_aside(&text);
            console::print(&document(&node, &findings))?
        }
    };
    Ok(Exit::Done)
}
