//! The memory that messages come from and go to. Every kind becomes one [`Buffer`].
#![allow(unsafe_code)]

mod mapping;
pub mod pattern;

use std::ptr::copy_nonoverlapping;
use std::sync::Arc;

use memmap2::MmapRaw;

use crate::error::Result;
use crate::host;
use crate::plan::MemoryKind;
use crate::verbs::Backing;

/// Page-aligned, and never from the heap, so that a peer cannot read what the process once held.
pub struct Buffer {
    mapping: MmapRaw,
}

impl Buffer {
    /// Every page is present on return, on the NUMA node that the calling thread is bound to.
    pub fn allocate(kind: &MemoryKind, length: u64) -> Result<Arc<Self>> {
        let mapping = match kind {
            MemoryKind::Host => mapping::anonymous(length),
            MemoryKind::HugePages => mapping::huge_pages(length),
            MemoryKind::File { path, offset } => mapping::file(path, *offset, length),
        }?;
        let buffer = Arc::new(Self { mapping });
        let is_file = matches!(kind, MemoryKind::File { .. });
        for offset in (0..length).step_by(host::page_size() as usize) {
            let byte = buffer.byte(offset);
            byte.set(if is_file { byte.get() } else { 0 });
        }
        Ok(buffer)
    }

    fn pointer(&self, offset: u64, length: usize) -> *mut u8 {
        assert!(offset as usize + length <= self.mapping.len(), "an access lies inside its buffer");
        self.mapping.as_mut_ptr().wrapping_add(offset as usize)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) {
        // SAFETY: `pointer` checked the range, and no slice can overlap the mapping.
        unsafe { copy_nonoverlapping(bytes.as_ptr(), self.pointer(offset, bytes.len()), bytes.len()) }
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) {
        // SAFETY: `pointer` checked the range, and no slice can overlap the mapping.
        unsafe { copy_nonoverlapping(self.pointer(offset, bytes.len()), bytes.as_mut_ptr(), bytes.len()) }
    }

    /// Repeats `pattern` through `length` bytes from `offset`.
    pub fn fill(&self, offset: u64, length: u64, pattern: &[u8]) {
        for start in (0..length).step_by(pattern.len()) {
            self.write(offset + start, &pattern[..pattern.len().min((length - start) as usize)]);
        }
    }

    pub fn byte(&self, offset: u64) -> SharedByte<'_> {
        SharedByte { pointer: self.pointer(offset, 1), _buffer: self }
    }
}

// SAFETY: the mapping lasts as long as the buffer, which hands out no reference into it.
unsafe impl Backing for Buffer {
    fn address(&self) -> u64 {
        self.mapping.as_ptr() as u64
    }

    fn length(&self) -> u64 {
        self.mapping.len() as u64
    }
}

/// One byte that the NIC may read or write at any moment.
#[derive(Clone, Copy)]
pub struct SharedByte<'a> {
    pointer: *mut u8,
    _buffer: &'a Buffer,
}

impl SharedByte<'_> {
    #[inline(always)]
    pub fn get(self) -> u8 {
        // SAFETY: the byte lies inside the borrowed buffer.
        unsafe { self.pointer.read_volatile() }
    }

    #[inline(always)]
    pub fn set(self, value: u8) {
        // SAFETY: the byte lies inside the borrowed buffer.
        unsafe { self.pointer.write_volatile(value) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_buffer_is_aligned_and_empty() {
        let buffer = Buffer::allocate(&MemoryKind::Host, 10_000).unwrap();
        let mut contents = [1; 10_000];
        buffer.read(0, &mut contents);
        assert_eq!((buffer.address() % host::page_size(), contents), (0, [0; 10_000]));
    }

    #[test]
    fn a_fill_stops_at_its_length() {
        let buffer = Buffer::allocate(&MemoryKind::Host, 8).unwrap();
        buffer.fill(1, 5, b"abc");
        let mut contents = [1; 8];
        buffer.read(0, &mut contents);
        assert_eq!(&contents, b"\0abcab\0\0");
    }
}
