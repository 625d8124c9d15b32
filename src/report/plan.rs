//! What `--dry_run` prints.

use serde_json::{Value, json};

use crate::plan::{Placement, Plan};
use crate::text::printable;

/// `role` says in words what this end would do.
pub fn render(plan: &Plan, placement: &Placement, role: &str) -> String {
    let local = json!({
        "test": plan.tool.to_string(),
        "role": role,
        "device": placement.device.as_deref().unwrap_or("the first with an active port"),
        "port": placement.port,
        "gid_index": placement.gid_index,
        "mtu_bytes": placement.mtu,
        "memory": placement.memory.name(),
        "payload_bytes": placement.payload.as_ref().map(Vec::len),
        "counters": placement.counters,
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
