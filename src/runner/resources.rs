//! Allocates one end's memory and queues, and connects them.

use std::io;
use std::sync::Arc;

use super::Job;
use super::layout::Layout;
use super::paths::{self, Paths};
use crate::engine::{Lane, Queues};
use crate::error::{Error, Result, fail, failure};
use crate::fabric::QpAddress;
use crate::host::{self, signals};
use crate::measurement::Settings;
use crate::memory::Buffer;
use crate::plan::{MemoryKind, Pacer, Verb};
use crate::verbs::cm::Identifier;
use crate::verbs::{
    Access, CompletionChannel, CompletionQueue, MemoryRegion, Path, PendingQueuePair, ProtectionDomain, QueuePair,
    QueuePairConfig, Reliability, RemoteBuffer, SharedReceiveQueue, Span,
};

const USUAL_TIMEOUT: u8 = 14;
const USUAL_RETRY_COUNT: u8 = 7;
/// A generous size for one work request and its completion.
const QUEUE_ENTRY_BYTES: u64 = 256;

/// Connected, and ready for traffic.
pub struct Resources {
    pub queues: Queues,
    _cm_connections: Vec<Identifier>,
}

/// Allocated, and waiting for the peer's addresses.
pub struct Pending {
    queue_pairs: Vec<(PendingQueuePair, [Span; 2])>,
    /// Complete but for its lanes.
    queues: Queues,
}

/// Who finds the path of each queue pair.
pub trait Connector {
    /// `direct` is the path that the control exchange alone would give.
    fn find_path(&mut self, ours: &QpAddress, direct: Path) -> Result<Path>;

    /// Call once the queue pair is ready to send. Returns what must be kept for the connection to last.
    fn confirm(&mut self, qpn: u32, rd_atomic: u8) -> Result<Option<Identifier>>;
}

pub struct Direct;

impl Connector for Direct {
    fn find_path(&mut self, _: &QpAddress, direct: Path) -> Result<Path> {
        Ok(direct)
    }

    fn confirm(&mut self, _: u32, _: u8) -> Result<Option<Identifier>> {
        Ok(None)
    }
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
    let buffer = Buffer::allocate(&job.placement.memory, layout.total_bytes())?;
    let spans = register(job, layout, &memory_domain, &buffer, access)?;
    fill_sources(job, &buffer, &spans);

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
    };
    Ok(Pending { queue_pairs, queues })
}

/// The local and the exposed span of each queue pair.
fn register(
    job: &Job,
    layout: &Layout,
    domain: &Arc<ProtectionDomain>,
    buffer: &Arc<Buffer>,
    access: Access,
) -> Result<Vec<[Span; 2]>> {
    let (each, total) = (layout.bytes_per_queue_pair(), layout.total_bytes());
    let register = |offset, length| {
        MemoryRegion::register(domain, buffer.clone(), offset, length, access)
            .map_err(|error| explain_registration_error(job, &error, total))
    };
    let shared = (!job.plan.tuning.region_per_queue_pair).then(|| register(0, total)).transpose()?;
    let span_at =
        |offset| shared.as_ref().map_or_else(|| register(offset, each), |region| Ok(region.part(offset, each)));
    let halves = |span: Span| [span.part(0, layout.local_bytes), span.part(layout.local_bytes, layout.exposed_bytes)];
    (0..total).step_by(each as usize).map(|offset| span_at(offset).map(halves)).collect()
}

/// Noise rather than zeros, so that nothing on the path can take a short cut. A mapped file is left as it is.
fn fill_sources(job: &Job, buffer: &Buffer, spans: &[[Span; 2]]) {
    // A ping-pong waits for a byte here to change from zero, which a mapped file need not hold.
    for [_, exposed] in spans.iter().filter(|_| job.plan.tool.is_ping_pong()) {
        buffer.fill(exposed.offset(), exposed.length(), &[0; 4096]);
    }
    let pattern = match (&job.placement.payload, &job.placement.memory) {
        (Some(payload), _) => payload.repeat(4096usize.div_ceil(payload.len())),
        (None, MemoryKind::File { .. }) => return,
        (None, _) => std::iter::repeat_with(|| fastrand::u8(..)).take(4096).collect(),
    };
    for [local, exposed] in spans {
        match job.plan.tool.verb {
            Verb::Write | Verb::Send => buffer.fill(local.offset(), local.length(), &pattern),
            Verb::Read => buffer.fill(exposed.offset(), exposed.length(), &pattern),
            Verb::Atomic => {}
        }
    }
}

impl Pending {
    pub fn addresses(&self, job: &Job, paths: &Paths, settings: &Settings) -> Vec<QpAddress> {
        let address = |(index, (qp, [_, exposed])): (usize, &(PendingQueuePair, [Span; 2]))| QpAddress {
            outstanding_reads: settings.outstanding_reads,
            rkey: exposed.rkey(),
            address: exposed.address(),
            ..paths.address(job, index, qp.number())
        };
        self.queue_pairs.iter().enumerate().map(address).collect()
    }

    pub fn connect(
        self,
        job: &Job,
        paths: &Paths,
        [ours, theirs]: [&[QpAddress]; 2],
        connector: &mut dyn Connector,
    ) -> Result<Resources> {
        let (mut queues, mut cm_connections, tuning) = (self.queues, Vec::new(), &job.plan.tuning);
        for (index, (pending, [local, exposed])) in self.queue_pairs.into_iter().enumerate() {
            signals::check()?;
            let (ours, theirs) = (&ours[index], &theirs[index]);
            let path = paths.tune(job, index, connector.find_path(ours, paths.between(job, index, ours, theirs))?);
            let reliability = Reliability {
                timeout: tuning.qp_timeout.unwrap_or(USUAL_TIMEOUT),
                retry_cnt: tuning.retry_count.unwrap_or(USUAL_RETRY_COUNT),
                max_rd_atomic: ours.outstanding_reads.min(theirs.outstanding_reads.max(1)),
                max_dest_rd_atomic: ours.outstanding_reads,
            };
            let qp = pending
                .connect(&path, reliability)
                .map_err(|error| paths::explain_connection_error(&error, &path, job.ports.device.name()))?;
            cm_connections.extend(connector.confirm(ours.qpn, reliability.max_rd_atomic)?);
            if job.plan.drives(job.role) {
                apply_hardware_pacing(job, &qp, &path)?;
            }
            queues.lanes.push(Lane {
                qp,
                local,
                exposed,
                remote: RemoteBuffer { address: theirs.address, rkey: theirs.rkey },
            });
        }
        Ok(Resources { queues, _cm_connections: cm_connections })
    }
}

fn apply_hardware_pacing(job: &Job, qp: &QueuePair, path: &Path) -> Result<()> {
    let (plan, device) = (job.plan, job.ports.device.name());
    if paths::bits_per_second_per_queue_pair(plan, Pacer::StaticRate).is_some()
        && qp.static_rate().ok() != Some(path.route.static_rate)
    {
        fail!("{device} does not offer that hardware rate limit. Use --rate_limit_type=SW.");
    }
    if let Some(rate) = paths::bits_per_second_per_queue_pair(plan, Pacer::PacketPacing) {
        let burst = plan.tuning.rate_limit.and_then(|limit| limit.burst).unwrap_or(0);
        qp.pace_packets((rate / 1e3).max(1.0) as u32, burst).map_err(|error| {
            failure!(
                "{device} does not offer that packet pacing on {} queue pairs: {error}. Use --rate_limit_type=SW.",
                plan.transport
            )
        })?;
    }
    Ok(())
}

fn memlock_advice(error: &io::Error, buffer_bytes: u64) -> Option<String> {
    let limit = host::memlock_limit()
        .filter(|_| matches!(error.raw_os_error(), Some(libc::ENOMEM | libc::EPERM | libc::EAGAIN)))?;
    Some(format!(
        "The test locks {buffer_bytes} bytes of buffers, plus its queues, and the memlock limit is {limit} bytes.\n\
         Raise it with `ulimit -l unlimited` (LimitMEMLOCK=infinity under systemd), or give the container the IPC_LOCK capability."
    ))
}

fn explain_registration_error(job: &Job, error: &io::Error, buffer_bytes: u64) -> Error {
    let advice = match &job.placement.memory {
        _ if job.placement.on_demand_paging => {
            "The device does not offer on-demand paging for this. Leave out --odp.".to_owned()
        }
        MemoryKind::File { .. } if error.raw_os_error() == Some(libc::EFAULT) => {
            "The kernel cannot pin that file's pages. Give --mmap a file on tmpfs or hugetlbfs.".to_owned()
        }
        _ => memlock_advice(error, buffer_bytes).unwrap_or("Lower -s or -q, and see dmesg.".to_owned()),
    };
    failure!("could not register memory with {}: {error}.\n{advice}", job.ports.device.name())
}

fn explain_refusal(job: &Job, what: &str, error: &io::Error, buffer_bytes: u64) -> Error {
    let advice = memlock_advice(error, buffer_bytes).unwrap_or(format!(
        "The device may lack {} or be out of queues. Lower -q, -t and -r, and see dmesg.",
        job.plan.transport
    ));
    failure!("could not create {what} on {}: {error}.\n{advice}", job.ports.device.name())
}
