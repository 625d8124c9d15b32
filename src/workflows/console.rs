//! Standard output and standard error, written without ever panicking on a closed pipe.

use std::io::{self, ErrorKind, Write};

use crate::error::{Error, Result, fail};
use crate::text::printable;

/// Writes and flushes. Returns whether anybody is still reading.
pub fn print(text: &str) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => fail!("could not write to standard output: {error}."),
    }
}

pub fn print_aside(text: &str) {
    // There is nowhere left to report a failure to.
    let _ = io::stderr().lock().write_all(text.as_bytes());
}

pub fn note(text: &str) {
    print_aside(&format!("note: {}\n", printable(text)));
}

pub fn complain(error: &Error) {
    match error.kind() {
        crate::error::ErrorKind::Interrupted => print_aside("interrupted\n"),
        _ => print_aside(&format!("error: {error}\n")),
    }
}
