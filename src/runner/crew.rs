//! The timed loops of one end: one on the calling thread, or with `--threads` each on a thread of its own.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;

use super::layout::Layout;
use super::supervisor::describe;
use crate::engine::bandwidth::Bandwidth;
use crate::engine::latency::{Latency, Part};
use crate::engine::{Fault, Pulses, Queues, Receiver, tally};
use crate::error::{Error, Result};
use crate::host::affinity::Cpus;
use crate::host::clock::Clock;
use crate::measurement::{EndReport, Settings};
use crate::plan::{Plan, Purpose, Role, Round};

/// A report, and the latency samples if they were kept.
pub type Outcome = (EndReport, Vec<f64>);

/// Runs loops that are ready, to their end.
pub type Start<'a> = Box<dyn FnOnce() -> std::result::Result<Outcome, Fault> + 'a>;

/// One thread's part. It lasts from one round to the next.
#[repr(align(128))]
pub struct Worker<'a> {
    queues: &'a Queues,
    /// As if its queue pairs were all that there are.
    plan: Plan,
    cpus: Cpus,
    /// Made on the worker's own thread, so that its memory lies apart from the others'.
    receiver: Option<Receiver>,
}

/// What all the loops of a round have in common.
pub struct Brief<'a> {
    pub role: Role,
    pub round: &'a Round,
    pub layout: &'a Layout,
    pub settings: &'a Settings,
    pub pulses: &'a Pulses,
    pub leads: bool,
    pub native: bool,
    pub keep_samples: bool,
}

impl<'a> Worker<'a> {
    pub fn new(queues: &'a Queues, plan: &Plan, cpus: Cpus) -> Self {
        Self { queues, plan: plan.share_of(queues.lanes.len() as u32), cpus, receiver: None }
    }

    fn fill_receive_queues(&mut self, brief: &Brief) -> std::result::Result<(), Fault> {
        if !self.plan.receives(brief.role) {
            return Ok(());
        }
        let Settings { rx_depth, recv_post_list, .. } = *brief.settings;
        let receiver = self.receiver.get_or_insert_with(|| Receiver::new(self.queues, rx_depth, recv_post_list));
        receiver.prepare(self.queues, brief.layout.receive_buffers(&self.plan, brief.round))
    }

    fn bandwidth(&mut self, brief: &Brief) -> std::result::Result<Bandwidth<'_>, Fault> {
        self.fill_receive_queues(brief)?;
        let slots = brief.layout.slots(brief.round);
        Bandwidth::prepare(self.queues, &self.plan, brief.round, slots, brief.leads, self.receiver.as_mut())
    }

    fn latency(&mut self, brief: &Brief) -> std::result::Result<Latency<'_>, Fault> {
        self.fill_receive_queues(brief)?;
        let (plan, &Brief { leads, native, round, .. }) = (&self.plan, brief);
        let part = Part {
            initiates: leads,
            skip_first: !native && plan.tool.is_ping_pong(),
            resend_lost: native && plan.has_markers() && !plan.transport.is_reliable(),
            // Between two of ours, the row is made of the leader's samples alone.
            keep_samples: brief.keep_samples && (leads || !native) && round.purpose == Purpose::Measure,
            arrival_offset: brief.layout.arrival_offset(),
        };
        Latency::prepare(self.queues, plan, round, part, self.receiver.as_mut())
    }

    fn prepare_here<'b>(&'b mut self, brief: &Brief<'b>) -> std::result::Result<Start<'b>, Fault> {
        let pulse = brief.pulses.of(0);
        Ok(if !self.plan.has_loop(brief.role) {
            Box::new(|| Ok(Outcome::default()))
        } else if self.plan.tool.is_latency() {
            let latency = self.latency(brief)?;
            Box::new(move || latency.run(&pulse))
        } else {
            let bandwidth = self.bandwidth(brief)?;
            Box::new(move || bandwidth.run(&pulse).map(|tally| outcome(vec![tally])))
        })
    }
}

fn outcome(tallies: Vec<tally::Tally>) -> Outcome {
    (tally::report(tallies, Clock::get().ticks_per_second()), Vec::new())
}

/// Opens the gate when dropped, so that no way out leaves a thread waiting.
struct Gate<'a> {
    is_open: &'a AtomicBool,
    pulses: &'a Pulses,
}

impl Drop for Gate<'_> {
    fn drop(&mut self) {
        if !self.is_open.load(Ordering::Relaxed) {
            self.pulses.halt();
            self.is_open.store(true, Ordering::Release);
        }
    }
}

/// Calls `conduct` once every loop has allocated all that it needs.
pub fn with_loops_ready<T>(
    workers: &mut [Worker],
    brief: &Brief,
    conduct: impl FnOnce(Start) -> Result<T>,
) -> Result<T> {
    if let [only] = workers {
        return conduct(only.prepare_here(brief).map_err(|fault| describe(&fault))?);
    }
    let (is_open, pulses) = (&AtomicBool::new(false), brief.pulses);
    thread::scope(|scope| {
        let (_gate, (ready, readiness)) = (Gate { is_open, pulses }, mpsc::channel());
        let mut threads = Vec::new();
        for (index, worker) in workers.iter_mut().enumerate() {
            let ready = ready.clone();
            let work = move || {
                worker.cpus.occupy();
                let bandwidth = worker.bandwidth(brief);
                let _ = ready.send(bandwidth.as_ref().err().map(describe));
                drop(ready);
                while !is_open.load(Ordering::Acquire) {
                    thread::yield_now();
                }
                bandwidth?.run(&pulses.of(index)).inspect_err(|_| pulses.halt())
            };
            let thread = thread::Builder::new().name(format!("loop {index}")).spawn_scoped(scope, work);
            threads.push(thread.map_err(Error::no_thread)?);
        }
        drop(ready);
        readiness.into_iter().flatten().next().map_or(Ok(()), Err)?;
        conduct(Box::new(|| {
            is_open.store(true, Ordering::Release);
            let ends = threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            ends.collect::<std::result::Result<_, _>>().map(outcome)
        }))
    })
}
