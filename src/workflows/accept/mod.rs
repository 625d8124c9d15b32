//! `rdmaperf accept`: tests every rail, between two nodes or across a cluster, and judges it.

mod checks;
mod cluster;
mod ssh;
mod two_nodes;

use super::Exit;
use super::benchmark::Benchmark;
use crate::analysis::acceptance::Criteria;
use crate::analysis::cluster::schedule::Pattern;
use crate::error::Result;
use crate::host::launcher::Launch;
use crate::measurement::Finding;
use crate::measurement::saved::Check;
use crate::memory;
use crate::plan::GpuMemory;

pub struct Accept {
    /// A `write_bw` with the options that were typed.
    pub template: Benchmark,
    pub criteria: Criteria,
    pub profile: Option<String>,
    /// This node's and the far one's device of each rail. Empty to have them found.
    pub rails: Vec<[String; 2]>,
    /// In the order in which they run.
    pub checks: Vec<Check>,
    /// Use this on every rail, and not each rail's own GPU.
    pub gpu: Option<GpuMemory>,
    pub scope: Scope,
}

pub enum Scope {
    /// With the words of the ssh command that starts the far end, if one does.
    TwoNodes {
        ssh: Option<Vec<String>>,
    },
    Cluster {
        launch: Launch,
        pattern: Option<Pattern>,
        open: bool,
    },
}

impl Accept {
    fn tests_gpus(&self) -> bool {
        self.checks.iter().any(|check| check.gpu)
    }
}

pub fn run(accept: &Accept) -> Result<Exit> {
    let _gpus = memory::keep_gpus_ready();
    match &accept.scope {
        Scope::TwoNodes { ssh } => two_nodes::run(accept, ssh.as_deref()),
        Scope::Cluster { launch, pattern, open } => cluster::run(accept, launch, *pattern, *open),
    }
}

/// Rails that run at once and share a CPU measure the scheduler.
fn note_on_cpus(name: &str, cpus: usize, rails: usize) -> Option<String> {
    (cpus < rails)
        .then(|| format!("{name} may use {cpus} CPUs for {rails} rails at once, which can make them look slow."))
}

/// Every check of a rail tends to find the same.
fn add_new(known: &mut Vec<Finding>, found: impl IntoIterator<Item = Finding>) {
    for finding in found {
        if !known
            .iter()
            .any(|other| (&other.code, &other.subject, &other.end) == (&finding.code, &finding.subject, &finding.end))
        {
            known.push(finding);
        }
    }
}
