//! CUDA memory, through a driver that is loaded only when a run asks for it.

mod allocation;
mod device_buffer;
mod driver;
mod staged;

use std::sync::Arc;

use allocation::Allocation;
use device_buffer::DeviceBuffer;
use driver::Context;
pub use driver::{KeptContexts, driver_version, visible_gpus};
use staged::StagedBuffer;

use super::{Buffer, HostBuffer};
use crate::error::Result;
use crate::measurement::GpuInUse;
use crate::plan::{GpuKind, GpuMemory};

pub(super) fn allocate(memory: &GpuMemory, gpu: &GpuInUse, length: u64) -> Result<Arc<dyn Buffer>> {
    let context = Context::retain(gpu)?;
    Ok(match memory.kind {
        GpuKind::Device => Arc::new(DeviceBuffer::new(Allocation::device(&context, length)?, memory.clone())),
        GpuKind::Managed => Arc::new(DeviceBuffer::new(Allocation::managed(&context, length)?, memory.clone())),
        GpuKind::Pinned => Arc::new(allocation::pinned(&context, length)?),
        GpuKind::Registered => Arc::new(allocation::registered(&context, length)?),
        GpuKind::Pageable => Arc::new(HostBuffer::anonymous(length)?),
        GpuKind::Staged => Arc::new(StagedBuffer::new(&context, length)?),
    })
}
