//! What `--dry_run` prints.

use serde_json::{Value, json};

use super::Style;
use crate::plan::{Placement, Plan};
use crate::text::printable;

/// `role` says in words what this end would do. The marks are for bandwidth and message rate.
pub fn render(plan: &Plan, placement: &Placement, role: &str, style: &Style, marks: [Option<f64>; 2]) -> String {
    let local = json!({
        "test": plan.tool.to_string(),
        "role": role,
        "device": placement.device.as_deref().unwrap_or("the first with an active port"),
        "port": placement.port,
        "gid_index": placement.gid_index,
        "mtu_bytes": placement.mtu,
        "memory": placement.memory.name(),
        "payload_bytes": placement.payload.as_ref().map(Vec::len),
        "on_demand_paging": placement.on_demand_paging,
        "counters": placement.counters,
        "unit": if plan.tool.is_latency() { style.time_unit() } else { style.unit.label() },
        "bandwidth_mark": marks[0],
        "message_rate_mark": marks[1],
    });
    let settings = [local, super::json::plan(plan)];
    let settings = settings.iter().filter_map(Value::as_object).flatten();
    let lines = settings.filter_map(|(name, value)| {
        let value = match value {
            Value::Null | Value::Bool(false) => return None,
            Value::Array(items) if items.is_empty() => return None,
            Value::Bool(true) => "on".to_owned(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        Some(format!(" {name:<18}: {}\n", printable(&value)))
    });
    lines.collect()
}
