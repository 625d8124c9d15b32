//! One end of a latency test's queue pair: posts one message at a time, and notices its answer.

use super::queues::{EVENT_WAIT, Idler, Queues, succeeded};
use super::{Fault, Pulse, Receiver, call};
use crate::host::clock::Clock;
use crate::memory::SharedByte;
use crate::plan::Plan;
use crate::verbs::{Completions, SendChain, Slots};

const SPINS_BETWEEN_CHECKS: u32 = 4096;

/// The last byte of each message, which numbers the exchange.
#[derive(Clone, Copy)]
struct Markers<'a> {
    outgoing: SharedByte<'a>,
    incoming: SharedByte<'a>,
}

pub struct Line<'a> {
    queues: &'a Queues,
    chain: SendChain,
    receiver: Option<&'a mut Receiver>,
    /// `None` if the completion is the answer.
    markers: Option<Markers<'a>>,
    check_echo: bool,
    outstanding: u32,
    depth: u32,
    one: Completions,
    idler: Idler<'a>,
    clock: Clock,
}

pub enum Waited {
    Arrived,
    Overdue,
    Halted,
}

impl<'a> Line<'a> {
    /// `arrival_offset` is where a message starts in the exposed memory. With `check_echo`, a received
    /// message answers ours only if it carries the same marker.
    pub fn new(
        queues: &'a Queues,
        plan: &Plan,
        size: u64,
        arrival_offset: u64,
        check_echo: bool,
        receiver: Option<&'a mut Receiver>,
    ) -> Result<Self, Fault> {
        let lane = &queues.lanes[0];
        let markers = plan.tool.is_ping_pong().then(|| Markers {
            outgoing: queues.buffer.byte(lane.local.offset() + size - 1),
            incoming: queues.buffer.byte(lane.exposed.offset() + arrival_offset + size - 1),
        });
        Ok(Self {
            queues,
            chain: lane.send_chain(plan.operation(), size, Slots::ONE, 1)?,
            check_echo: check_echo || receiver.is_none(),
            receiver,
            markers,
            outstanding: 0,
            depth: if markers.is_some() { plan.effective_tx_depth() } else { 1 },
            one: Completions::new(1),
            idler: Idler::new(queues),
            clock: Clock::get(),
        })
    }

    #[inline(always)]
    pub fn post(&mut self, marker: u8) -> Result<(), Fault> {
        if let Some(markers) = self.markers {
            markers.outgoing.set(marker);
        }
        call("ibv_post_send", self.chain.post_single(Some(0)))?;
        self.outstanding += 1;
        self.receiver.as_mut().map_or(Ok(()), |receiver| receiver.replace_taken())
    }

    #[inline(always)]
    fn reap_one(&mut self) -> Result<bool, Fault> {
        let Some(completion) = call("ibv_poll_cq", self.queues.send_cqs[0].poll(&mut self.one))?.first() else {
            return Ok(false);
        };
        succeeded(completion)?;
        self.outstanding -= 1;
        Ok(true)
    }

    /// Returns false if halted first.
    #[inline(always)]
    pub fn reap_until(&mut self, outstanding: u32, pulse: &Pulse) -> Result<bool, Fault> {
        while self.outstanding > outstanding {
            if !self.reap_one()? {
                if pulse.halted() {
                    return Ok(false);
                }
                self.idler.idle(|| EVENT_WAIT)?;
            }
        }
        Ok(true)
    }

    /// Makes room for the next post, and then waits until `arrived` or `give_up`.
    #[inline(always)]
    fn wait(
        &mut self,
        pulse: &Pulse,
        mut arrived: impl FnMut(&mut Self) -> Result<bool, Fault>,
        give_up: impl Fn() -> bool,
    ) -> Result<Waited, Fault> {
        if !self.reap_until(self.depth - 1, pulse)? {
            return Ok(Waited::Halted);
        }
        let spins = if self.idler.sleeps() { 1 } else { SPINS_BETWEEN_CHECKS };
        loop {
            for _ in 0..spins {
                if arrived(self)? {
                    return Ok(Waited::Arrived);
                }
            }
            if pulse.halted() {
                return Ok(Waited::Halted);
            }
            if give_up() {
                return Ok(Waited::Overdue);
            }
            // A send that went wrong is the likeliest reason for a long wait.
            self.reap_one()?;
            self.idler.idle(|| EVENT_WAIT)?;
        }
    }

    #[inline(always)]
    pub fn await_answer(&mut self, marker: u8, deadline: u64, pulse: &Pulse) -> Result<Waited, Fault> {
        let clock = self.clock;
        let arrived = |line: &mut Self| {
            let Some(markers) = line.markers else { return Ok(true) };
            let delivered =
                line.receiver.as_mut().map_or(Ok(true), |receiver| receiver.take_one(line.queues, &mut line.one))?;
            Ok(delivered && (!line.check_echo || markers.incoming.get() == marker))
        };
        self.wait(pulse, arrived, || clock.now() > deadline)
    }

    /// Sets `marker` to that of the next message. Returns false when there will be none.
    #[inline(always)]
    pub fn await_message(&mut self, marker: &mut u8, arrivals: u64, pulse: &Pulse) -> Result<bool, Fault> {
        let Some(markers) = self.markers else { return Ok(false) };
        let arrived = |line: &mut Self| {
            let delivered = match &mut line.receiver {
                Some(receiver) => receiver.take_one(line.queues, &mut line.one)?,
                None => markers.incoming.get() != *marker,
            };
            if delivered {
                *marker = markers.incoming.get();
            }
            Ok(delivered)
        };
        Ok(!pulse.has_all(arrivals)
            && matches!(self.wait(pulse, arrived, || pulse.has_all(arrivals))?, Waited::Arrived))
    }
}
