//! Reads the host's counters and CPU time at the two edges of the measured window.

use crate::host::counters::{Counters, Snapshot};
use crate::host::cpu_time::CpuTime;
use crate::measurement::HostActivity;

pub struct Sampler {
    counters: Counters,
    measure_cpu: bool,
    opening: Option<(Snapshot, Option<CpuTime>)>,
    activity: Option<HostActivity>,
}

impl Sampler {
    pub fn new(counters: Counters, measure_cpu: bool) -> Self {
        Self { counters, measure_cpu, opening: None, activity: None }
    }

    /// Does nothing if the window has opened already.
    pub fn open(&mut self) {
        if self.opening.is_none() && self.activity.is_none() {
            self.opening = Some((self.counters.read(), self.measure_cpu.then(CpuTime::read).flatten()));
        }
    }

    /// With the traffic over, there is time to let the kernel's cached values expire.
    pub fn close(&mut self, traffic_is_over: bool) {
        let Some((counters, cpu_time)) = self.opening.take() else { return };
        let cpu_percent = cpu_time.and_then(|earlier| CpuTime::read()?.percent_since(earlier));
        if traffic_is_over {
            self.counters.settle();
        }
        self.activity = Some(HostActivity { counters: self.counters.since(&counters), cpu_percent });
    }

    /// Ends the window if it is still open, and makes ready for the next.
    pub fn take(&mut self) -> HostActivity {
        self.close(true);
        self.activity.take().unwrap_or_default()
    }
}
