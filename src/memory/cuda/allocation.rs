//! Gets each kind of memory from the driver, and gives it back.

use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::{CUmemAttach_flags, CUpointer_attribute};

use super::driver::{Context, call};
use crate::error::Result;
use crate::host;
use crate::memory::HostBuffer;
use crate::units::KIB;
use crate::verbs::Backing;

/// GPU memory is pinned in pages of this size, and a host page is no larger.
const GPU_PAGE_BYTES: u64 = 64 * KIB;

enum Source {
    Gpu,
    PinnedHost,
    RegisteredHost(#[expect(dead_code, reason = "kept until it is unregistered")] HostBuffer),
}

/// Whole pages, inside a larger block, because the driver aligns to far less than a page.
pub struct Allocation {
    pub context: Arc<Context>,
    block: u64,
    source: Source,
    address: u64,
    length: u64,
}

fn page_bytes() -> u64 {
    GPU_PAGE_BYTES.max(host::page_size())
}

impl Allocation {
    fn new(context: &Arc<Context>, length: u64, allocate: impl FnOnce(usize) -> Result<(u64, Source)>) -> Result<Self> {
        let (page, length) = (page_bytes(), length.next_multiple_of(page_bytes()));
        context.enter()?;
        let (block, source) = allocate((length + page) as usize)?;
        Ok(Self { context: context.clone(), block, source, address: block.next_multiple_of(page), length })
    }

    /// Device memory that only the driver's own copies reach.
    pub fn unshared(context: &Arc<Context>, length: u64) -> Result<Self> {
        let mut block = 0;
        // Memory from a pool, as the asynchronous allocator gives, cannot be exported as a dmabuf.
        // SAFETY: `block` outlives the call.
        let allocate = |bytes| unsafe { call!(cuMemAlloc_v2(&mut block, bytes)) }.map(|()| (block, Source::Gpu));
        Self::new(context, length, allocate)?.cleared()
    }

    /// Device memory for a NIC to share.
    pub fn device(context: &Arc<Context>, length: u64) -> Result<Self> {
        let allocation = Self::unshared(context, length)?;
        // Otherwise a copy may return before it has happened, and race with the NIC.
        let (attribute, on) = (CUpointer_attribute::CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 1u32);
        // SAFETY: `on` outlives the call, and the block is ours.
        unsafe { call!(cuPointerSetAttribute((&raw const on).cast(), attribute, allocation.block)) }?;
        Ok(allocation)
    }

    pub fn managed(context: &Arc<Context>, length: u64) -> Result<Self> {
        let (mut block, flags) = (0, CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32);
        // SAFETY: `block` outlives the call.
        let allocate =
            |bytes| unsafe { call!(cuMemAllocManaged(&mut block, bytes, flags)) }.map(|()| (block, Source::Gpu));
        Self::new(context, length, allocate)?.cleared()
    }

    fn cleared(self) -> Result<Self> {
        // SAFETY: the range is inside the block.
        unsafe {
            call!(cuMemsetD8_v2(self.address, 0, self.length as usize)).and_then(|()| call!(cuCtxSynchronize()))
        }?;
        Ok(self)
    }

    /// An address for the driver, never for the CPU.
    pub fn at(&self, offset: u64, length: usize) -> u64 {
        assert!(offset + length as u64 <= self.length, "an access lies inside its buffer");
        self.address + offset
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.context.enter()?;
        // SAFETY: `at` checked the range, and the driver has read `bytes` when the copy returns.
        unsafe {
            call!(cuMemcpyHtoD_v2(self.at(offset, bytes.len()), bytes.as_ptr().cast(), bytes.len()))?;
            call!(cuCtxSynchronize())
        }
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.context.enter()?;
        // SAFETY: `at` checked the range, and the copy is over when the call returns.
        unsafe { call!(cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast(), self.at(offset, bytes.len()), bytes.len())) }
    }
}

pub fn pinned(context: &Arc<Context>, length: u64) -> Result<HostBuffer> {
    let mut block = null_mut();
    // SAFETY: `block` outlives the call.
    let allocate =
        |bytes| unsafe { call!(cuMemHostAlloc(&mut block, bytes, 0)) }.map(|()| (block as u64, Source::PinnedHost));
    let allocation = Allocation::new(context, length, allocate)?;
    // SAFETY: these are host pages of our own, and the driver does not clear them.
    unsafe {
        (allocation.address as *mut u8).write_bytes(0, allocation.length as usize);
        Ok(HostBuffer::over(allocation))
    }
}

pub fn registered(context: &Arc<Context>, length: u64) -> Result<HostBuffer> {
    let allocation = Allocation::new(context, length, |bytes| {
        let pages = HostBuffer::anonymous(bytes as u64)?;
        // SAFETY: the pages are ours, and stay mapped until they are unregistered.
        unsafe { call!(cuMemHostRegister_v2(pages.pointer(0, bytes).cast(), bytes, 0)) }?;
        Ok((pages.address(), Source::RegisteredHost(pages)))
    })?;
    // SAFETY: these are host pages.
    Ok(unsafe { HostBuffer::over(allocation) })
}

// SAFETY: the block lasts as long as the value, which hands out no reference into it.
unsafe impl Backing for Allocation {
    fn address(&self) -> u64 {
        self.address
    }

    fn length(&self) -> u64 {
        self.length
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the block is ours, and every region and copier that used it is gone.
        let _ = self.context.enter().and_then(|()| unsafe {
            match self.source {
                Source::Gpu => call!(cuMemFree_v2(self.block)),
                Source::PinnedHost => call!(cuMemFreeHost(self.block as *mut _)),
                Source::RegisteredHost(_) => call!(cuMemHostUnregister(self.block as *mut _)),
            }
        });
    }
}
