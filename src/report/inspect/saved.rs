//! A saved node as tables, and as text.

use crate::measurement::saved::{InspectedGpu, InspectedNic, InspectedPath, Inspection};
use crate::report::summary::counted;
use crate::report::{columns, findings};
use crate::text::printable;

pub const PORT_HEADING: [&str; 12] = [
    "Device",
    "Port",
    "Role",
    "Netdev",
    "Link",
    "State",
    "Gb/s",
    "MTU",
    "Firmware",
    "NUMA",
    "PCIe [Gb/s]",
    "Nearest GPU",
];
pub const GPU_HEADING: [&str; 4] = ["GPU", "Address", "NUMA", "PCIe [Gb/s]"];

fn cell(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

fn pcie(path: Option<&InspectedPath>) -> String {
    cell(path.and_then(|path| path.ceiling_gbps).map(f64::round))
}

pub fn port_rows(node: &Inspection) -> Vec<Vec<String>> {
    let row = |nic: &InspectedNic| {
        vec![
            nic.name.clone(),
            nic.port.to_string(),
            cell(nic.role.as_ref()),
            cell(nic.netdev.as_ref()),
            cell(nic.link_layer.as_ref()),
            cell(nic.state.as_ref()),
            cell(nic.rate_gbps),
            cell(nic.mtu_bytes),
            cell(nic.firmware.as_ref()),
            cell(nic.numa_node),
            pcie(nic.pci.as_ref()),
            cell(nic.nearest_gpu.as_ref().map(|gpu| format!("{} {}", gpu.index, gpu.distance))),
        ]
    };
    node.nics.iter().map(row).collect()
}

pub fn gpu_rows(node: &Inspection) -> Vec<Vec<String>> {
    let row = |gpu: &InspectedGpu| {
        vec![gpu.index.to_string(), gpu.address.clone(), cell(gpu.numa_node), pcie(gpu.pci.as_ref())]
    };
    node.gpus.iter().map(row).collect()
}

pub fn summary(node: &Inspection) -> String {
    let counts = format!("{}, {}", counted(node.nics.len(), "RDMA port"), counted(node.gpus.len(), "GPU"));
    if node.gpus.is_empty() {
        return counts;
    }
    let whether = |known: Option<bool>, so: &str| {
        known.map_or("unknown".to_owned(), |is| if is { so.into() } else { format!("not {so}") })
    };
    format!(
        "{counts}; peermem {}, dmabuf {}",
        whether(node.peermem, "loaded"),
        whether(node.dmabuf_possible, "possible")
    )
}

/// The variables come as a table, because lines from a file must not invite a paste into a shell.
pub fn render(node: &Inspection) -> String {
    let table = |heading: &[&str], rows: Vec<Vec<String>>| (!rows.is_empty()).then(|| columns::render(heading, &rows));
    let host = node.host.as_ref().map(|host| format!("{host}: ")).unwrap_or_default();
    let variables = node.environment.iter().map(|(name, value)| vec![name.clone(), value.clone()]);
    let sections = [
        Some(printable(&(host + &summary(node))) + "\n"),
        table(&PORT_HEADING, port_rows(node)),
        table(&GPU_HEADING, gpu_rows(node)),
        Some(match node.findings.as_slice() {
            [] => "No findings.\n".to_owned(),
            found => format!("Findings:\n{}", findings::render(found)),
        }),
        table(&["Could not see:"], node.unseen.iter().map(|what| vec![format!("  {what}")]).collect()),
        table(&["Variable for a job", "Value"], variables.collect()),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n")
}
