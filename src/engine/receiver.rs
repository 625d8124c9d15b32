//! Keeps the receive queues full. It outlives a round, because so do the receives that it has posted.

use super::queues::{Queues, ReceiveBuffers, succeeded};
use super::sizes::SizeCheck;
use super::stage::{Cursor, Stage};
use super::{Fault, call};
use crate::verbs::{Completions, ReceiveChain, ReceiveTarget};

struct ReceiveLane {
    chain: Option<ReceiveChain>,
    free_slots: u32,
    unposted: u64,
    /// On a staged end, where the next message lands.
    cursor: Cursor,
}

pub struct Receiver {
    /// One for each queue pair, or one for the shared queue.
    lanes: Vec<ReceiveLane>,
    depth: u32,
    list: u32,
    batch: Completions,
    sizes: SizeCheck,
    /// Sorted; empty with one port.
    second_port_qps: Vec<u32>,
    pub(super) posted: u64,
    pub(super) received: u64,
    pub(super) received_on_second_port: u64,
}

impl Receiver {
    pub fn new(queues: &Queues, depth: u32, list: u32) -> Self {
        let count = if queues.srq.is_some() { 1 } else { queues.lanes.len() };
        let mut second_port_qps: Vec<_> =
            queues.lanes[queues.second_port_from..].iter().map(|lane| lane.qp.number()).collect();
        second_port_qps.sort_unstable();
        Self {
            lanes: (0..count)
                .map(|_| ReceiveLane {
                    chain: None,
                    free_slots: depth,
                    unposted: 0,
                    cursor: Cursor { base: 0, offset: 0 },
                })
                .collect(),
            depth,
            list,
            batch: Completions::new(queues.poll_batch),
            sizes: SizeCheck::default(),
            second_port_qps,
            posted: 0,
            received: 0,
            received_on_second_port: 0,
        }
    }

    /// Fills the queues for a round. Call it before the peer is told to start.
    pub fn prepare(&mut self, queues: &Queues, buffers: ReceiveBuffers) -> Result<(), Fault> {
        (self.posted, self.received, self.received_on_second_port) = (0, 0, 0);
        self.sizes.begin_round(buffers.size, buffers.header_bytes, buffers.may_straggle);
        for (index, (lane, resources)) in self.lanes.iter_mut().zip(&queues.lanes).enumerate() {
            let target = queues.srq.clone().map_or(ReceiveTarget::Own(resources.qp.clone()), ReceiveTarget::Shared);
            let memory = resources.exposed.part(buffers.offset, resources.exposed.length() - buffers.offset);
            if lane.chain.is_none() || !buffers.continued {
                lane.chain =
                    Some(ReceiveChain::new(target, &memory, buffers.slots, buffers.capacity, self.list, index as u64));
                lane.cursor = Cursor { base: memory.offset(), offset: 0 };
            }
            lane.unposted = buffers.exactly.unwrap_or(u64::MAX);
            lane.replenish(self.list)?;
            self.posted += u64::from(self.depth - lane.free_slots);
        }
        Ok(())
    }

    /// Takes and replaces what has arrived, up to one filling of the queues. Returns whether anything had.
    #[inline(always)]
    pub(super) fn reap(&mut self, queues: &Queues) -> Result<bool, Fault> {
        let (before, enough, capacity) = (self.received, self.posted, self.batch.capacity());
        for cq in &queues.recv_cqs {
            loop {
                let completions = call("ibv_poll_cq", cq.poll(&mut self.batch))?;
                let mut arrivals = completions.len() as u64;
                for completion in completions {
                    let lane = &mut self.lanes[succeeded(completion)? as usize];
                    lane.free_slots += 1;
                    self.posted += lane.replenish(self.list)?;
                    if !self.sizes.counts(completion.received_bytes())? {
                        (arrivals, self.posted) = (arrivals - 1, self.posted - 1);
                        continue;
                    }
                    self.received_on_second_port +=
                        u64::from(self.second_port_qps.binary_search(&completion.qp_number()).is_ok());
                }
                self.received += arrivals;
                if completions.len() < capacity || self.received >= enough {
                    break;
                }
            }
        }
        Ok(self.received > before)
    }

    /// The same for a staged end, where a message counts, and its receive is replaced, once it is on the GPU.
    pub(super) fn reap_staged(&mut self, queues: &Queues, stage: &mut Stage) -> Result<bool, Fault> {
        for cq in &queues.recv_cqs {
            if stage.room() >= self.batch.capacity() {
                for completion in call("ibv_poll_cq", cq.poll(&mut self.batch))? {
                    let index = succeeded(completion)? as u32;
                    // A staged run is reliable, so it has no stragglers.
                    self.sizes.counts(completion.received_bytes())?;
                    stage.start(index, &mut self.lanes[index as usize].cursor)?;
                }
            }
        }
        let before = self.received;
        while let Some(index) = stage.take_finished()? {
            let lane = &mut self.lanes[index as usize];
            lane.free_slots += 1;
            self.posted += lane.replenish(self.list)?;
            self.received += 1;
            self.received_on_second_port += u64::from(index as usize >= queues.second_port_from);
        }
        Ok(self.received > before)
    }

    /// For a ping-pong: takes one arrival, and leaves replacing it until the answer is on its way.
    #[inline(always)]
    pub(super) fn take_one(&mut self, queues: &Queues, one: &mut Completions) -> Result<bool, Fault> {
        let Some(completion) = call("ibv_poll_cq", queues.recv_cqs[0].poll(one))?.first() else { return Ok(false) };
        succeeded(completion)?;
        let counts = self.sizes.counts(completion.received_bytes())?;
        self.lanes[0].free_slots += 1;
        if self.lanes[0].free_slots == self.depth {
            self.replace_taken()?;
        }
        Ok(counts)
    }

    #[inline(always)]
    pub(super) fn replace_taken(&mut self) -> Result<(), Fault> {
        self.lanes[0].replenish(self.list).map(drop)
    }
}

impl ReceiveLane {
    /// Posts whole lists while they fit, and returns how many requests that was.
    #[inline(always)]
    fn replenish(&mut self, list: u32) -> Result<u64, Fault> {
        let mut posted = 0;
        while let Some(chain) = &mut self.chain {
            let length = self.unposted.min(list.into()) as u32;
            if length == 0 || length > self.free_slots {
                break;
            }
            call("ibv_post_recv", chain.post(length))?;
            self.free_slots -= length;
            self.unposted -= u64::from(length);
            posted += u64::from(length);
        }
        Ok(posted)
    }
}
