//! Reads a file that an option names.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Result, refuse};

/// The cap keeps a wrong path, such as a device's, from filling memory.
pub fn read_small_file(option: &str, path: &Path, most: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= most => Ok(bytes),
        Ok(_) => refuse!("{option} {} is larger than {most} bytes. Check the path.", path.display()),
        Err(error) => refuse!("{option} cannot read {}: {error}. Check the path.", path.display()),
    }
}
