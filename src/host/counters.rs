//! The sysfs counters of a device's ports.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::read_number;
use crate::error::{Result, refuse};
use crate::measurement::CounterDelta;
use crate::text::comma_separated;

/// The kernel rounds `lifespan` to timer ticks, which last up to 10 ms.
const TIMER_TICK: Duration = Duration::from_millis(11);

/// The counters that one port has. Only names found here are ever opened, whoever asks for them.
pub struct Catalogue {
    files: BTreeMap<String, PathBuf>,
    lifespan: Duration,
}

impl Catalogue {
    pub fn of(device: &Path, port: u8) -> Self {
        let port = device.join(format!("ports/{port}"));
        let mut catalogue = Self { files: BTreeMap::new(), lifespan: Duration::ZERO };
        for (parent, folder) in [(device, "hw_counters"), (&port, "hw_counters"), (&port, "counters")] {
            for entry in fs::read_dir(parent.join(folder)).into_iter().flatten().flatten() {
                match entry.file_name().to_string_lossy().as_ref() {
                    "lifespan" => {
                        let lifespan = Duration::from_millis(read_number(&entry.path()).unwrap_or(10).min(10_000));
                        catalogue.lifespan = catalogue.lifespan.max(lifespan + TIMER_TICK);
                    }
                    name => _ = catalogue.files.insert(format!("{folder}/{name}"), entry.path()),
                }
            }
        }
        catalogue
    }

    /// Packets that the port has received, from anyone.
    pub fn received_packets(&self) -> Option<u64> {
        let names = ["counters/port_rcv_packets", "hw_counters/rcvd_pkts"];
        names.into_iter().find_map(|name| read_number(self.files.get(name)?))
    }

    /// The full name of a counter that was typed with or without its folder.
    pub fn resolve(&self, typed: &str, device: &str) -> Result<String> {
        let spellings = [typed.to_owned(), format!("counters/{typed}"), format!("hw_counters/{typed}")];
        match spellings.into_iter().find(|name| self.files.contains_key(name)) {
            Some(name) => Ok(name),
            None if self.files.is_empty() => {
                refuse!("{device} has no counters in sysfs, so -W cannot read '{typed}'. Leave -W out.")
            }
            None => refuse!(
                "{device} has no counter '{typed}'. Give -W some of these: {}",
                comma_separated(self.files.keys())
            ),
        }
    }
}

/// Chosen counters, each summed over the ports in use.
pub struct Counters {
    files: Vec<(String, Vec<Option<PathBuf>>)>,
    lifespan: Duration,
    last_read: Option<Instant>,
}

pub struct Snapshot(Vec<Vec<Option<u64>>>);

impl Counters {
    pub fn new<'a>(ports: &[Catalogue], names: impl Iterator<Item = &'a String>) -> Self {
        let mut files: Vec<(String, _)> = Vec::new();
        for name in names {
            if files.iter().all(|(known, _)| known != name) {
                let mut paths: Vec<_> = ports.iter().map(|port| port.files.get(name).cloned()).collect();
                // A device-wide counter is listed under every port.
                paths.dedup();
                files.push((name.clone(), paths));
            }
        }
        let is_cached = files.iter().any(|(name, _)| name.starts_with("hw_counters/"));
        let lifespan = ports.iter().map(|port| port.lifespan).max().filter(|_| is_cached).unwrap_or_default();
        Self { files, lifespan, last_read: None }
    }

    /// Waits out a value that another reader may have left in the kernel's cache.
    pub fn settle(&self) {
        std::thread::sleep(self.lifespan);
    }

    pub fn read(&mut self) -> Snapshot {
        if let Some(last_read) = self.last_read {
            std::thread::sleep(self.lifespan.saturating_sub(last_read.elapsed()));
        }
        let read = |paths: &Vec<Option<PathBuf>>| paths.iter().map(|path| read_number(path.as_ref()?)).collect();
        let snapshot = Snapshot(self.files.iter().map(|(_, paths)| read(paths)).collect());
        self.last_read = Some(Instant::now());
        snapshot
    }

    pub fn since(&mut self, before: &Snapshot) -> Vec<CounterDelta> {
        let after = self.read();
        let readings = self.files.iter().zip(before.0.iter().zip(after.0));
        readings
            .map(|((name, _), (before, after))| {
                let mut ports = before.iter().zip(after);
                let delta =
                    ports.try_fold(0u64, |sum, (&before, after)| sum.checked_add(delta(name, before?, after?)?));
                CounterDelta { name: name.clone(), delta }
            })
            .collect()
    }
}

/// The value at which one of InfiniBand's port counters stops, if it has no 64-bit form.
fn ceiling(name: &str) -> Option<u64> {
    let bits = match name.strip_prefix("counters/")? {
        "local_link_integrity_errors" | "excessive_buffer_overrun_errors" => 4,
        "link_downed" | "link_error_recovery" | "port_xmit_constraint_errors" | "port_rcv_constraint_errors" => 8,
        "symbol_error" | "port_rcv_errors" | "port_xmit_discards" | "VL15_dropped" => 16,
        "port_rcv_remote_physical_errors" | "port_rcv_switch_relay_errors" => 16,
        _ => 32,
    };
    Some((1 << bits) - 1)
}

fn delta(name: &str, before: u64, after: u64) -> Option<u64> {
    if ceiling(name) == Some(after) {
        return None;
    }
    // A wrap comes from the top half of the range; a fall from lower down is a reset.
    let wrapped = |bits: u32| before.checked_shr(bits - 1) == Some(1);
    match after.checked_sub(before) {
        Some(delta) => Some(delta),
        None if wrapped(32) => Some(after + (1 << 32) - before),
        None if wrapped(64) => Some(after.wrapping_sub(before)),
        None => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrap_is_allowed_for_and_a_reset_is_unknown() {
        let name = "hw_counters/out_of_buffer";
        assert_eq!(delta(name, 5, 12), Some(7));
        assert_eq!(delta(name, u64::from(u32::MAX) - 9, 5), Some(15));
        assert_eq!(delta(name, u64::MAX - 9, 5), Some(15));
        assert_eq!(delta(name, 1000, 5), None);
        assert_eq!(delta(name, 1 << 40, 5), None);
    }

    #[test]
    fn a_counter_stuck_at_its_maximum_is_unknown() {
        assert_eq!(delta("counters/symbol_error", 65_535, 65_535), None);
        assert_eq!(delta("counters/symbol_error", 7, 7), Some(0));
    }

    #[test]
    fn names_cannot_leave_the_counter_folders() {
        let device = tempfile::tempdir().unwrap();
        fs::create_dir_all(device.path().join("ports/1/counters")).unwrap();
        fs::write(device.path().join("ports/1/counters/port_xmit_data"), "3\n").unwrap();
        fs::write(device.path().join("ports/1/lid"), "7\n").unwrap();
        let names = ["counters/port_xmit_data".to_owned(), "counters/../lid".to_owned()];
        let mut counters = Counters::new(&[Catalogue::of(device.path(), 1)], names.iter());
        let before = counters.read();
        let deltas: Vec<_> = counters.since(&before).into_iter().map(|counter| counter.delta).collect();
        assert_eq!(deltas, [Some(0), None]);
    }
}
