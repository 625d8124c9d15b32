//! Chooses the GPU for a port. CUDA and sysfs number GPUs differently, so the two are matched by PCI address.

use std::path::Path;

use crate::analysis::topology::distance;
use crate::error::{Result, failure};
use crate::host::topology;
use crate::measurement::{GpuInUse, node::Nic};
use crate::memory::cuda;
use crate::plan::GpuChoice;
use crate::text::comma_separated;

pub fn choose(choice: &GpuChoice, root: &Path, nic: Option<&Nic>) -> Result<GpuInUse> {
    let visible = cuda::visible_gpus()?;
    let located = |gpu: &GpuInUse| {
        let place = topology::read_gpu(root, &gpu.address);
        let paths = nic.and_then(|nic| nic.pci.as_ref()).zip(place.as_ref());
        GpuInUse { distance: paths.and_then(|(nic, gpu)| distance(nic, &gpu.pci)), place, ..gpu.clone() }
    };
    let (found, wanted) = match choice {
        GpuChoice::Nearest => {
            let nearest = visible
                .iter()
                .map(located)
                .min_by_key(|gpu| (gpu.distance.is_none(), gpu.distance, gpu.address.clone()));
            (nearest, String::new())
        }
        GpuChoice::Ordinal(ordinal) => (visible.get(usize::from(*ordinal)).map(located), ordinal.to_string()),
        GpuChoice::Address(address) => {
            (visible.iter().find(|gpu| gpu.address == *address).map(located), format!("at {address}"))
        }
    };
    found.ok_or_else(|| {
        let hidden = std::env::var_os("CUDA_VISIBLE_DEVICES").map(|_| " CUDA_VISIBLE_DEVICES hides any others.");
        let gpus = comma_separated(visible.iter().map(|gpu| format!("{} ({})", gpu.ordinal, gpu.address)));
        failure!("CUDA has no GPU {wanted}. Choose one of: {gpus}.{}", hidden.unwrap_or_default())
    })
}
