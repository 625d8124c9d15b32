//! Runs one round: the timed loop on this thread, and its supervisor on another.

use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use super::Job;
use super::connection::Resources;
use super::landing::Landing;
use super::layout::Layout;
use super::paths::Paths;
use super::probe::Probe;
use super::sampler::Sampler;
use super::supervisor::{Ending, Supervisor, describe};
use super::watchdog::Watchdog;
use crate::control::Dialect;
use crate::engine::bandwidth::Bandwidth;
use crate::engine::latency::{Latency, Part};
use crate::engine::{Fault, Pulse, Queues, Receiver};
use crate::error::{Result, failure};
use crate::host::affinity::SpareCpus;
use crate::host::counters::Counters;
use crate::measurement::{EndReport, Setup};
use crate::plan::{Length, Purpose, Round};

/// What lasts from one round to the next.
pub struct Session<'a> {
    pub job: &'a Job<'a>,
    pub layout: &'a Layout,
    pub queues: &'a Queues,
    pub sampler: Sampler,
    /// Known to both ends, and different in every run.
    pub shared_seed: u64,
    receiver: Option<Receiver>,
    probe: Probe<'a>,
    spare_cpus: SpareCpus,
    deadline: Option<Instant>,
}

/// A report, and the latency samples if they were kept.
pub type Outcome = (EndReport, Vec<f64>);

enum Loop<'a> {
    Bandwidth(Box<Bandwidth<'a>>),
    Latency(Box<Latency<'a>>),
    /// The target of one-sided operations has nothing to do.
    Idle,
}

impl<'a> Session<'a> {
    pub fn new(
        job: &'a Job<'a>,
        setup: &Setup,
        layout: &'a Layout,
        resources: &'a Resources,
        paths: &'a Paths,
        spare_cpus: SpareCpus,
        deadline: Option<Instant>,
    ) -> Self {
        let queues = &resources.queues;
        let counters = Counters::new(&job.ports.catalogues, setup.local.counters.iter().chain(&setup.remote.counters));
        Self {
            job,
            layout,
            queues,
            sampler: Sampler::new(counters, job.placement.measure_cpu),
            shared_seed: u64::from(setup.local_queue_pairs[0].psn ^ setup.remote_queue_pairs[0].psn),
            receiver: job
                .plan
                .receives(job.role)
                .then(|| Receiver::new(queues, setup.settings.rx_depth, setup.settings.recv_post_list)),
            probe: Probe::new(job, paths),
            spare_cpus,
            deadline,
        }
    }

    /// Runs the round up to, and not including, the exchange of reports.
    pub fn run(&mut self, round: &Round, dialect: &mut dyn Dialect) -> Result<Outcome> {
        let (job, native) = (self.job, dialect.is_native());
        let leads = job.plan.leads(job.role, native);
        let timed_loop = prepare(job, self.layout, self.queues, self.receiver.as_mut(), round, leads, native)
            .map_err(|fault| describe(&fault))?;
        let mut sampler = (round.purpose == Purpose::Measure).then_some(&mut self.sampler);
        if !matches!(round.length, Length::Timed { margin, .. } if !margin.is_zero()) {
            sampler.iter_mut().for_each(|sampler| sampler.open());
        }

        let landing = Landing::new(job, self.queues, round.size);
        let (pulse, ending) = (&Pulse::new(dialect.waker()), &Ending::new());
        let (probe, spare_cpus, deadline) = (&mut self.probe, &self.spare_cpus, self.deadline);
        // The supervisor is started first and waits for the dialect, so that traffic starts right at the barrier.
        let handover = &Mutex::new(Some(dialect));
        let (mut report, samples) = thread::scope(|scope| {
            let mut held = handover.lock().unwrap_or_else(PoisonError::into_inner);
            let supervise = move || {
                spare_cpus.occupy();
                let Some(dialect) = handover.lock().unwrap_or_else(PoisonError::into_inner).take() else {
                    return Ok(false);
                };
                let watchdog = Watchdog::new(job, round, probe, landing, native);
                Supervisor { job, round, dialect, pulse, ending, sampler, watchdog, leads, deadline }.run()
            };
            let supervisor = thread::Builder::new().name("supervisor".into()).spawn_scoped(scope, supervise);
            let supervisor = supervisor.map_err(|error| {
                failure!("could not start a thread: {error}. Raise `ulimit -u`, or the container's process limit.")
            })?;
            if let Some(Err(error)) = held.as_mut().map(|dialect| dialect.start_round(round)) {
                *held = None;
                return Err(error);
            }
            drop(held);

            let (mut outcome, fault) = match timed_loop.run(pulse) {
                Ok(outcome) => (outcome, None),
                Err(fault) => (Outcome::default(), Some(fault)),
            };
            ending.get_or_init(|| fault);
            pulse.wake_supervisor();
            outcome.0.cut_short = supervisor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            Ok(outcome)
        })?;
        report.size = round.size;
        if round.purpose == Purpose::Measure {
            report.activity = self.sampler.take();
        }
        Ok((report, samples))
    }

    /// A ping-pong of plain writes waits for this byte to change, so it must start from zero.
    pub fn clear_marker(&self, size: u64) {
        let offset = self.queues.lanes[0].exposed.offset() + self.layout.arrival_offset() + size - 1;
        if self.job.plan.has_markers()
            && let Some(marker) = self.queues.buffer.byte(offset)
        {
            marker.set(0);
        }
    }
}

fn prepare<'a>(
    job: &Job,
    layout: &Layout,
    queues: &'a Queues,
    mut receiver: Option<&'a mut Receiver>,
    round: &Round,
    leads: bool,
    native: bool,
) -> std::result::Result<Loop<'a>, Fault> {
    let plan = job.plan;
    if let Some(receiver) = &mut receiver {
        receiver.prepare(queues, layout.receive_buffers(plan, round))?;
    }
    Ok(if !plan.posts(job.role) && receiver.is_none() {
        Loop::Idle
    } else if plan.tool.is_latency() {
        let part = Part {
            initiates: leads,
            skip_first: !native && plan.tool.is_ping_pong(),
            resend_lost: native && plan.has_markers() && !plan.transport.is_reliable(),
            // Between two of ours, the row is made of the leader's samples alone.
            keep_samples: job.placement.keep_samples && (leads || !native) && round.purpose == Purpose::Measure,
            arrival_offset: layout.arrival_offset(),
        };
        Loop::Latency(Latency::prepare(queues, plan, round, part, receiver)?.into())
    } else {
        Loop::Bandwidth(Bandwidth::prepare(queues, plan, round, layout.slots(round), leads, receiver)?.into())
    })
}

impl Loop<'_> {
    fn run(self, pulse: &Pulse) -> std::result::Result<Outcome, Fault> {
        match self {
            Self::Bandwidth(bandwidth) => bandwidth.run(pulse).map(|report| (report, Vec::new())),
            Self::Latency(latency) => latency.run(pulse),
            Self::Idle => Ok(Outcome::default()),
        }
    }
}
