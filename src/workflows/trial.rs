//! One test as a step of a larger command: it prints nothing, and keeps what it measured.

use super::benchmark::Benchmark;
use crate::analysis::remarks;
use crate::error::{Error, Result};
use crate::host;
use crate::measurement::saved::End;
use crate::measurement::{Row, Setup};
use crate::plan::{Length, Metric, Plan, Sizes, Tool, Tuning, Verb};
use crate::runner::Observer;

#[derive(Default)]
pub struct Trial {
    /// `None` if the ends never connected.
    pub setup: Option<Setup>,
    /// Only whole ones.
    pub rows: Vec<Row>,
    pub error: Option<Error>,
}

struct Collector<'a> {
    trial: Trial,
    when_connected: &'a dyn Fn(),
}

impl Observer for Collector<'_> {
    fn started(&mut self, setup: &Setup) {
        self.trial.setup = Some(setup.clone());
        (self.when_connected)();
    }

    fn measured(&mut self, row: Row) {
        if !row.partial {
            self.trial.rows.push(row);
        }
    }
}

impl Trial {
    /// Traffic starts once `when_connected` has returned.
    pub fn run(benchmark: &Benchmark, when_connected: &dyn Fn()) -> Self {
        let mut collector = Collector { trial: Self::default(), when_connected };
        let error = benchmark.run_as_client(&mut collector).err();
        Self { error, ..collector.trial }
    }

    /// Wrong data counts as a failure too.
    pub fn outcome(&self) -> Result<()> {
        let corruption = || self.rows.iter().find_map(remarks::about_corruption).map(Error::failed);
        self.error.clone().or_else(corruption).map_or(Ok(()), Err)
    }
}

/// What is known of this end before any run.
pub fn this_end() -> End {
    End { version: crate::VERSION.to_owned(), host: host::name(), command_line: host::command_line(), ..End::default() }
}

/// A latency test on the path that a bandwidth plan describes.
pub fn latency_plan(bandwidth: &Plan, verb: Verb, sizes: Sizes, iterations: u64) -> Plan {
    Plan {
        sizes,
        length: Length::Iterations(iterations),
        rdma_cm: bandwidth.rdma_cm,
        warm_up: true,
        tuning: Tuning { rate_limit: None, ..bandwidth.tuning.clone() },
        ..Plan::new(Tool { verb, metric: Metric::Latency })
    }
}
