//! Turns mlx5's scatter-to-CQE off for single queue pairs.
//!
//! With it, the provider copies small arrivals into the buffer with the CPU, which crashes on GPU memory. It reads
//! an environment variable at each creation. Changing the environment is unsafe beside other threads, so the
//! variable is put there once, and only its one digit changes afterwards.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{LazyLock, PoisonError, RwLock};

const NAME: &str = "MLX5_SCATTER_TO_CQE";

static ENTRY: LazyLock<Vec<AtomicU8>> = LazyLock::new(|| {
    let digit = if std::env::var_os(NAME).is_some_and(|value| value == "0") { 0 } else { 1 };
    format!("{NAME}={digit}\0").bytes().map(AtomicU8::new).collect()
});

/// Held for writing while the digit differs from the user's choice.
static CREATING: RwLock<()> = RwLock::new(());

/// Call before any thread is started.
pub fn claim_variable() {
    // SAFETY: the entry is a C string that lives for ever, and no other thread reads the environment yet.
    unsafe { libc::putenv(ENTRY.as_ptr().cast_mut().cast()) };
}

pub(super) fn creating<T>(cpu_may_copy: bool, create: impl FnOnce() -> T) -> T {
    if cpu_may_copy {
        let _shared = CREATING.read().unwrap_or_else(PoisonError::into_inner);
        return create();
    }
    let _alone = CREATING.write().unwrap_or_else(PoisonError::into_inner);
    let digit = &ENTRY[NAME.len() + 1];
    let chosen = digit.swap(b'0', Relaxed);
    let created = create();
    digit.store(chosen, Relaxed);
    created
}
