//! Receive work requests, for one queue pair or for a shared receive queue.

use std::io;
use std::ptr::null_mut;
use std::sync::Arc;

use ibverbs_sys as sys;

use super::{Handle, ProtectionDomain, QueuePair, Slots, Span, check};

pub struct SharedReceiveQueue {
    pub(super) srq: Handle<sys::ibv_srq>,
    _domain: Arc<ProtectionDomain>,
}

impl SharedReceiveQueue {
    pub fn new(domain: &Arc<ProtectionDomain>, max_wr: u32) -> io::Result<Arc<Self>> {
        let attr = sys::ibv_srq_attr { max_wr, max_sge: 1, srq_limit: 0 };
        let mut attributes = sys::ibv_srq_init_attr { srq_context: null_mut(), attr };
        // SAFETY: the domain is alive, and the queue keeps it so.
        let srq = Handle::new(unsafe { sys::ibv_create_srq(domain.pd.as_ptr(), &mut attributes) })?;
        Ok(Arc::new(Self { srq, _domain: domain.clone() }))
    }
}

impl Drop for SharedReceiveQueue {
    fn drop(&mut self) {
        // SAFETY: every queue pair holds an `Arc` of its shared queue, so none is left.
        unsafe { sys::ibv_destroy_srq(self.srq.as_ptr()) };
    }
}

#[derive(Clone)]
pub enum ReceiveTarget {
    Own(Arc<QueuePair>),
    Shared(Arc<SharedReceiveQueue>),
}

#[repr(C)]
struct Request {
    wr: sys::ibv_recv_wr,
    sge: sys::ibv_sge,
}

pub struct ReceiveChain {
    requests: Vec<Request>,
    target: ReceiveTarget,
    slots: Slots,
    offset: u64,
    address: u64,
    _memory: Span,
}

// SAFETY: the pointers in the requests are set anew for each post, and lead into the chain itself.
unsafe impl Send for ReceiveChain {}

impl ReceiveChain {
    /// Each request has room for `capacity` bytes, and completes under `id`.
    pub fn new(target: ReceiveTarget, memory: &Span, slots: Slots, capacity: u64, list_length: u32, id: u64) -> Self {
        let request = || Request {
            wr: sys::ibv_recv_wr { wr_id: id, num_sge: 1, ..Default::default() },
            sge: memory.entry(slots, capacity),
        };
        let requests = std::iter::repeat_with(request).take(list_length as usize).collect();
        Self { requests, target, slots, offset: 0, address: memory.address(), _memory: memory.clone() }
    }

    /// Posts `count` requests, for the slots that come next, in one call.
    #[inline(always)]
    pub fn post(&mut self, count: u32) -> io::Result<()> {
        let count = count as usize;
        assert!((1..=self.requests.len()).contains(&count));
        let first = self.requests.as_mut_ptr();
        let mut refused = null_mut();
        // SAFETY: `count` requests exist, `Span::entry` checked that every slot is in bounds, a
        // `Request` starts with its work request, and the chain keeps queue and memory alive.
        unsafe {
            for index in 0..count {
                let request = first.add(index);
                (*request).sge.addr = self.address + self.offset;
                (*request).wr.sg_list = &raw mut (*request).sge;
                (*request).wr.next = if index + 1 < count { request.add(1).cast() } else { null_mut() };
                self.offset = self.slots.after(self.offset);
            }
            check(match &self.target {
                ReceiveTarget::Own(qp) => {
                    let post = qp.operations().post_recv.ok_or(io::ErrorKind::Unsupported)?;
                    post(qp.as_ptr(), first.cast(), &mut refused)
                }
                ReceiveTarget::Shared(queue) => {
                    let srq = queue.srq.as_ptr();
                    let post = (*(*srq).context).ops.post_srq_recv.ok_or(io::ErrorKind::Unsupported)?;
                    post(srq, first.cast(), &mut refused)
                }
            })
        }
    }
}
