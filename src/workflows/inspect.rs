//! `rdmaperf inspect`: describes the node and what is wrong with it, and sends no traffic.

use std::path::PathBuf;

use super::Exit;
use super::sink::{Ending, Sink, Targets};
use crate::analysis::node_findings::about_node;
use crate::error::Result;
use crate::host::topology::read_node;

use crate::report::inspect::{document, render};

pub struct Inspect {
    /// The folder that holds `sys` and `proc`.
    pub root: PathBuf,
    pub targets: Targets,
    pub matrix: bool,
}

pub fn run(inspect: &Inspect) -> Result<Exit> {
    let sink = Sink::claim(&inspect.targets)?;
    let node = read_node(&inspect.root);
    let findings = about_node(&node);
    sink.show(&render(&node, &findings, inspect.matrix))?;
    sink.finish("inspect", Ending::new(None, None), document(&node, &findings))
}
