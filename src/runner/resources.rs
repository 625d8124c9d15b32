//! Allocates one end's memory and queues.

use std::io;

use super::Job;
use super::buffers::{explain_refusal, fill_sources, register};
use super::layout::Layout;
use crate::engine::Queues;
use crate::error::{Result, fail};
use crate::host::signals;
use crate::measurement::{Registration, Settings};
use crate::memory;
use crate::plan::{Reach, Verb};
use crate::verbs::{
    Access, CompletionChannel, CompletionQueue, PendingQueuePair, ProtectionDomain, QueuePairConfig,
    SharedReceiveQueue, Span,
};

/// A generous size for one work request and its completion.
const QUEUE_ENTRY_BYTES: u64 = 256;

/// Allocated, and waiting for the peer's addresses.
pub struct Pending {
    pub queue_pairs: Vec<(PendingQueuePair, [Span; 2])>,
    /// Complete but for its lanes.
    pub queues: Queues,
    pub registration: Registration,
}

fn depths(job: &Job, settings: &Settings) -> (u32, u32) {
    (
        if job.plan.posts(job.role) { settings.tx_depth } else { 0 },
        if job.plan.receives(job.role) { settings.rx_depth } else { 0 },
    )
}

/// An estimate of the memory that the queues take, for a server's limit.
pub fn queue_bytes(job: &Job, settings: &Settings) -> u64 {
    let (send, receive) = depths(job, settings);
    let per_queue_pair = u64::from(send) * (QUEUE_ENTRY_BYTES + u64::from(settings.inline_bytes))
        + u64::from(receive) * QUEUE_ENTRY_BYTES;
    per_queue_pair * u64::from(job.plan.queue_pairs())
}

/// Lowers the inline size and the lock-free setting in `settings` to what the device gives.
pub fn allocate(job: &Job, layout: &Layout, settings: &mut Settings) -> Result<Pending> {
    let (plan, device) = (job.plan, &job.ports.device);
    let count = plan.queue_pairs();
    let refused = |what: &'static str| move |error| explain_refusal(job, what, &error, layout.total_bytes());
    let memory_domain = ProtectionDomain::new(device).map_err(refused("a protection domain"))?;
    let domain = settings.lock_free.then(|| memory_domain.lock_free()).flatten().unwrap_or(memory_domain.clone());
    settings.lock_free = domain.is_lock_free();

    let is_target = plan.posts(job.role.other());
    let access = Access {
        remote_write: is_target && plan.tool.verb == Verb::Write,
        remote_read: is_target && plan.tool.verb == Verb::Read,
        remote_atomic: is_target && plan.tool.verb == Verb::Atomic,
        relaxed_ordering: settings.relaxed_ordering,
        on_demand: job.placement.on_demand_paging,
    };
    let buffer = memory::allocate(&job.placement.memory, job.ports.gpu.as_ref(), layout.total_bytes())?;
    let (spans, registration) = register(job, layout, &memory_domain, &buffer, access)?;
    fill_sources(job, buffer.as_ref(), &spans)?;

    let _grant = memory::Grant::new(queue_bytes(job, settings), "queues", "-q, -t or -r")?;
    let (send_depth, receive_depth) = depths(job, settings);
    let channel = plan
        .tuning
        .events
        .then(|| CompletionChannel::new(device))
        .transpose()
        .map_err(refused("a completion channel for -e"))?;
    let srq = (plan.tuning.shared_receive_queue && receive_depth > 0)
        .then(|| SharedReceiveQueue::new(&domain, receive_depth));
    let srq = srq.transpose().map_err(refused("a shared receive queue"))?;
    // Each holds every request of the queue pairs on it, as it must when an error flushes them all.
    let completion_queues = |users: u32, depth: u32| {
        let per_cq = (device.capabilities().max_cqe / depth.max(1)).clamp(1, users);
        let create =
            |_| CompletionQueue::new(&domain, (per_cq * depth).max(1), channel.as_ref(), settings.completion_vector);
        (0..users.div_ceil(per_cq)).map(create).collect::<io::Result<Vec<_>>>().map_err(refused("a completion queue"))
    };
    let send_cqs = completion_queues(count, send_depth)?;
    let recv_cqs = completion_queues(if srq.is_some() { 1 } else { count }, receive_depth)?;

    let mut queue_pairs = Vec::with_capacity(count as usize);
    for (index, spans) in spans.into_iter().enumerate() {
        signals::check()?;
        let create = |max_inline_data| {
            let config = QueuePairConfig {
                transport: plan.transport,
                send_cq: send_cqs[index % send_cqs.len()].clone(),
                recv_cq: recv_cqs[index % recv_cqs.len()].clone(),
                srq: srq.clone(),
                max_send_wr: send_depth.max(1),
                max_recv_wr: receive_depth.max(1),
                max_inline_data,
                access,
                reach: plan.reach(job.role),
            };
            PendingQueuePair::new(&domain, config)
        };
        let mut created = create(settings.inline_bytes);
        if created.is_err() && index == 0 && create(0).is_ok() {
            // No attribute gives the inline limit, so ask the device until it agrees.
            let sizes: Vec<_> = (1..settings.inline_bytes).collect();
            let most = sizes.partition_point(|&size| create(size).is_ok()) as u32;
            if let Some(asked) = plan.tuning.inline_bytes.filter(|_| send_depth > 0) {
                fail!("-I (--inline_size) is {asked}, beyond the limit of {most} on {}. Lower it.", device.name());
            }
            settings.inline_bytes = most;
            created = create(most);
        }
        queue_pairs.push((created.map_err(refused("a queue pair"))?, spans));
    }
    let second_port_from = plan.queue_pairs_per_port as usize;
    let queues = Queues {
        lanes: Vec::new(),
        second_port_from,
        send_cqs,
        recv_cqs,
        srq,
        channel,
        buffer,
        poll_batch: settings.poll_batch,
        staged: plan.reach(job.role) == Reach::Staged,
    };
    Ok(Pending { queue_pairs, queues, registration })
}
