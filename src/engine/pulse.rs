//! What a timed loop and its supervisor tell each other, without either one waiting.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

const UNKNOWN: u64 = u64::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    FirstMargin,
    Window,
    LastMargin,
}

pub struct Pulse {
    halt: AtomicBool,
    completed: AtomicU64,
    received: AtomicU64,
    phase: AtomicU8,
    sent_total: AtomicU64,
    expected_total: AtomicU64,
    wake_supervisor: Box<dyn Fn() + Send + Sync>,
}

impl Pulse {
    pub fn new(wake_supervisor: Box<dyn Fn() + Send + Sync>) -> Self {
        Self {
            halt: false.into(),
            completed: 0.into(),
            received: 0.into(),
            phase: 0.into(),
            sent_total: UNKNOWN.into(),
            expected_total: UNKNOWN.into(),
            wake_supervisor,
        }
    }

    pub fn wake_supervisor(&self) {
        (self.wake_supervisor)();
    }

    /// Makes the loop return what it has.
    pub fn halt(&self) {
        self.halt.store(true, Relaxed);
    }

    #[inline(always)]
    pub fn halted(&self) -> bool {
        self.halt.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn set_completed(&self, messages: u64) {
        self.completed.store(messages, Relaxed);
    }

    /// Messages or exchanges of this end's own that have completed.
    pub fn completed(&self) -> u64 {
        self.completed.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn set_received(&self, messages: u64) {
        self.received.store(messages, Relaxed);
    }

    pub fn received(&self) -> u64 {
        self.received.load(Relaxed)
    }

    pub(super) fn enter(&self, phase: Phase) {
        self.phase.store(phase as u8, Relaxed);
    }

    pub fn phase(&self) -> Phase {
        [Phase::FirstMargin, Phase::Window, Phase::LastMargin][usize::from(self.phase.load(Relaxed))]
    }

    /// This end's traffic is over, and with it the timing of that traffic.
    pub(super) fn finish_sending(&self, total: u64) {
        self.sent_total.store(total, Release);
        self.wake_supervisor();
    }

    pub fn sent_total(&self) -> Option<u64> {
        Some(self.sent_total.load(Acquire)).filter(|&total| total != UNKNOWN)
    }

    /// Lets a receiving loop end once this many messages have arrived.
    pub fn expect(&self, total: u64) {
        self.expected_total.store(total, Relaxed);
    }

    #[inline(always)]
    pub(super) fn has_all(&self, received: u64) -> bool {
        received >= self.expected_total.load(Relaxed)
    }
}
