//! One of the eight tools: as a client, as a server for one run, or as both.

use std::path::PathBuf;

use super::recorder::Recorder;
use super::sink::Targets;
use super::{Contact, Exit, client, loopback, server};
use crate::control::{Dialect, Link, Perftest, Request};
use crate::error::Result;
use crate::plan::{Placement, Role, ShapeOption};
use crate::report::{self, Style};
use crate::runner::Observer;
use crate::units::BandwidthUnit;

#[derive(Clone)]
pub enum Peer {
    Server(String),
    AwaitClient,
    Loopback,
}

#[derive(Clone)]
pub struct Outputs {
    pub style: Style,
    pub targets: Targets,
    pub perftest_json: Option<PathBuf>,
    /// In the table's unit.
    pub bandwidth_mark: Option<f64>,
    /// In millions of messages a second.
    pub message_rate_mark: Option<f64>,
    /// A perftest peer prints our figures under its own heading, which is MiB/s unless the script says otherwise.
    pub unit_for_perftest: BandwidthUnit,
}

#[derive(Clone)]
pub struct Benchmark {
    pub request: Request,
    /// The options that were typed, which a server does not let the client change.
    pub given: Vec<ShapeOption>,
    pub placement: Placement,
    pub peer: Peer,
    pub contact: Contact,
    pub outputs: Outputs,
    /// What the command line asked for that has no effect, or was overruled by another option.
    pub notes: Vec<String>,
    pub dry_run: bool,
    /// It is one of many, so only `rdmaperf serve` will do as its server.
    pub needs_serve: bool,
}

impl Benchmark {
    pub(super) fn role(&self) -> Role {
        if matches!(self.peer, Peer::AwaitClient) { Role::Server } else { Role::Client }
    }

    pub(super) fn perftest_dialect(&self, link: Link, version: Option<String>) -> Box<dyn Dialect> {
        let Outputs { unit_for_perftest, style, .. } = self.outputs;
        Box::new(Perftest::new(
            link,
            self.role(),
            version,
            self.request.plan.clone(),
            unit_for_perftest,
            style.per_port,
        ))
    }

    fn describe_role(&self) -> String {
        let carrier = if self.contact.over_rdma_cm { "rdma_cm" } else { "TCP" };
        match &self.peer {
            Peer::Server(host) => format!("client of {host}, {carrier} port {}", self.contact.port),
            Peer::AwaitClient => format!("server on {carrier} port {}", self.contact.port),
            Peer::Loopback => "both ends, on this host".to_owned(),
        }
    }

    /// With no host to call, this runs both ends.
    pub(super) fn run_as_client(&self, observer: &mut dyn Observer) -> Result<()> {
        match &self.peer {
            Peer::Server(host) => client::run(self, host, observer),
            Peer::AwaitClient | Peer::Loopback => loopback::run(self, observer),
        }
    }
}

pub fn run(benchmark: &Benchmark) -> Result<Exit> {
    let mut recorder = Recorder::new(benchmark)?;
    if !benchmark.dry_run {
        let outcome = match benchmark.role() {
            Role::Client => benchmark.run_as_client(&mut recorder),
            Role::Server => server::run_once(benchmark, &mut recorder),
        };
        return recorder.finish(outcome);
    }
    let Benchmark { request, placement, outputs, .. } = benchmark;
    let marks = [outputs.bandwidth_mark, outputs.message_rate_mark];
    recorder.show(&report::plan::render(&request.plan, placement, &benchmark.describe_role(), &outputs.style, marks));
    recorder.finish(Ok(()))
}
