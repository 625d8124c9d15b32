//! The two Soft-RoCE devices of `scripts/rxe-guest`, as the kernel describes them.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Rxe {
    pub name: &'static str,
    netdev: &'static str,
}

pub const CLIENT: Rxe = Rxe { name: "rxe0", netdev: "veth0" };
pub const SERVER: Rxe = Rxe { name: "rxe1", netdev: "veth1" };
pub const MTU: u64 = 4096;
pub const IPV6_GID_INDEX: u64 = 2;

impl Rxe {
    /// Refuses outside the guest, so that no test reshapes or taps a host's own network.
    pub fn netdev(self) -> &'static str {
        let in_guest = Path::new("/.rxe-guest").exists();
        assert!(in_guest, "this test runs in the guest: use scripts/test");
        self.netdev
    }

    pub fn counter(self, name: &str) -> u64 {
        let path = format!("/sys/class/infiniband/{}/ports/1/hw_counters/{name}", self.name);
        let text = fs::read_to_string(path).expect("no Soft-RoCE device: use scripts/test");
        text.trim().parse().unwrap()
    }
}

/// Runs `action`, and says how far each of the kernel's `counters` moved meanwhile.
pub fn counting<T, const N: usize>(counters: [(Rxe, &str); N], action: impl FnOnce() -> T) -> (T, [u64; N]) {
    let read = || {
        // The kernel caches counters for their `lifespan`, 12 ms here.
        sleep(Duration::from_millis(30));
        counters.map(|(device, name)| device.counter(name))
    };
    let before = read();
    let outcome = action();
    let after = read();
    (outcome, std::array::from_fn(|i| after[i] - before[i]))
}
