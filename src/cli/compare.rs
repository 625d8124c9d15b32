//! The options of `rdmaperf compare`.

use clap::Parser;

use super::flags::Flags;
use super::{suite, values};
use crate::error::{Result, refuse};
use crate::plan::{GpuChoice, GpuMemory, MemoryKind};
use crate::workflows::compare::Compare;

pub const OWN_OPTIONS: &[&str] = &[
    "use_cuda",
    "use_cuda_bus_id",
    "use_cuda_dmabuf",
    "use_cuda_pcie_mapping",
    "peer_gpu",
    "ib_dev",
    "ib_port",
    "peer_dev",
    "data_validation",
];

#[derive(Parser)]
#[command(
    rename_all = "snake_case",
    about = "Measure host memory against GPUDirect and against staging, and say which end is slow. HOST runs `rdmaperf serve`."
)]
pub struct CompareFlags {
    #[command(flatten)]
    test: Flags,
    /// The far end's GPU: a CUDA number or a PCI address [default: the one nearest its NIC]
    #[arg(long, value_name = "GPU", value_parser = values::gpu, help_heading = "CUDA")]
    peer_gpu: Option<GpuChoice>,
}

impl CompareFlags {
    pub fn resolve(mut self) -> Result<Compare> {
        if self.test.host.is_none() && !self.test.test.loopback {
            refuse!("compare needs a host that runs `rdmaperf serve`, or --loopback.");
        }
        if self.test.cuda.use_cuda_bus_id.is_none() {
            self.test.cuda.use_cuda.get_or_insert(GpuChoice::Nearest);
        }
        let template = suite::template(self.test)?;
        let near = if let MemoryKind::Gpu(memory) = &template.placement.memory {
            memory.clone()
        } else {
            GpuMemory::default()
        };
        let far = GpuMemory { gpu: self.peer_gpu.unwrap_or_default(), ..near.clone() };
        Ok(Compare { template, gpus: [near, far] })
    }
}
