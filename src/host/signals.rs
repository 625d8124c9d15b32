//! Turns Ctrl-C and SIGTERM into a flag that every wait looks at. A second Ctrl-C ends the process at once.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::error::{Error, Result};

pub const INTERRUPTED_EXIT_CODE: u8 = 130;

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static IMPATIENT: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn install() -> io::Result<()> {
    flag::register_conditional_shutdown(SIGINT, INTERRUPTED_EXIT_CODE.into(), IMPATIENT.clone())?;
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, INTERRUPTED.clone())?;
    }
    Ok(())
}

pub fn interrupted() -> bool {
    let interrupted = INTERRUPTED.load(Ordering::Relaxed);
    // Armed only now, because `timeout` delivers one interruption as two signals in a row.
    if interrupted {
        static FIRST_SEEN: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
        IMPATIENT.store(FIRST_SEEN.elapsed().as_millis() > 200, Ordering::Relaxed);
    }
    interrupted
}

/// Ends the run as Ctrl-C would.
pub fn interrupt() {
    INTERRUPTED.store(true, Ordering::Relaxed);
}

pub fn check() -> Result<()> {
    if interrupted() { Err(Error::interrupted()) } else { Ok(()) }
}
