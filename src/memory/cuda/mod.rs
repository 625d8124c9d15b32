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
use crate::plan::{CudaKind, CudaMemory};

pub(super) fn allocate(memory: &CudaMemory, gpu: &GpuInUse, length: u64) -> Result<Arc<dyn Buffer>> {
    let context = Context::retain(gpu)?;
    Ok(match memory.kind {
        CudaKind::Device => Arc::new(DeviceBuffer::new(Allocation::device(&context, length)?, memory.clone())),
        CudaKind::Managed => Arc::new(DeviceBuffer::new(Allocation::managed(&context, length)?, memory.clone())),
        CudaKind::Pinned => Arc::new(allocation::pinned(&context, length)?),
        CudaKind::Registered => Arc::new(allocation::registered(&context, length)?),
        CudaKind::Pageable => Arc::new(HostBuffer::anonymous(length)?),
        CudaKind::Staged => Arc::new(StagedBuffer::new(&context, length)?),
    })
}
