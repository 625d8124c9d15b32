//! Reads a file that an option names.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::error::{Result, refuse};

pub fn read_small_file(option: &str, path: &Path, most: u64) -> Result<Vec<u8>> {
    read_capped(option, &path.to_string_lossy(), File::open(path), most)
}

pub fn read_small_text(option: &str, path: &Path, most: u64) -> Result<String> {
    Ok(decode(&read_small_file(option, path, most)?).into_owned())
}

/// The cap keeps a wrong path, such as a device's, from filling memory.
pub fn read_capped(option: &str, name: &str, source: io::Result<impl Read>, most: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match source.and_then(|source| source.take(most + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= most => Ok(bytes),
        Ok(_) => refuse!("{option} {name} is larger than {most} bytes. Check the path."),
        Err(error) => refuse!("{option} cannot read {name}: {error}. Check the path."),
    }
}

/// Windows editors and PowerShell write a byte order mark, and sometimes UTF-16.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let utf16 = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&units.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).into()
    };
    match bytes {
        [0xff, 0xfe, units @ ..] => utf16(units, u16::from_le_bytes),
        [0xfe, 0xff, units @ ..] => utf16(units, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, text @ ..] | text => String::from_utf8_lossy(text),
    }
}
