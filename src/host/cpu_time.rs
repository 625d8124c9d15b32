//! How busy the machine's CPUs were, in user mode and in the kernel.

use std::fs;

#[derive(Debug, Clone, Copy)]
pub struct CpuTime {
    busy: u64,
    idle: u64,
}

impl CpuTime {
    pub fn read() -> Option<Self> {
        Self::parse(&fs::read_to_string("/proc/stat").ok()?)
    }

    fn parse(stat: &str) -> Option<Self> {
        let fields = stat.lines().next()?.strip_prefix("cpu ")?.split_whitespace();
        let ticks: Vec<u64> = fields.map_while(|field| field.parse().ok()).collect();
        let &[user, nice, system, idle, iowait, irq, softirq, ..] = ticks.as_slice() else { return None };
        Some(Self { busy: user + nice + system + irq + softirq, idle: idle + iowait })
    }

    /// `None` if the kernel's coarse ticks cannot resolve so short a time.
    pub fn percent_since(self, earlier: Self) -> Option<f64> {
        let busy = self.busy.saturating_sub(earlier.busy);
        let total = busy + self.idle.saturating_sub(earlier.idle);
        (total >= 10).then(|| 100.0 * busy as f64 / total as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_and_interrupt_time_count_as_busy() {
        let before = CpuTime::parse("cpu  100 0 100 100 0 0 0 0 0 0\n").unwrap();
        let after = CpuTime::parse("cpu  110 0 140 120 5 5 20 0 0 0\n").unwrap();
        assert_eq!(after.percent_since(before), Some(75.0));
        assert_eq!(before.percent_since(before), None);
    }
}
