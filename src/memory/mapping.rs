//! Gets address space from the kernel, and says what to do when it refuses.

use std::fs::File;
use std::path::Path;

use memmap2::{MmapOptions, MmapRaw};

use crate::error::{Result, fail, failure};
use crate::host;
use crate::units::MIB;

pub fn anonymous(length: u64) -> Result<MmapRaw> {
    let mapping = MmapOptions::new().len(length as usize).map_anon();
    mapping
        .map(MmapRaw::from)
        .map_err(|error| failure!("could not allocate {length} bytes of buffers: {error}. Lower -s or -q."))
}

pub fn huge_pages(length: u64) -> Result<MmapRaw> {
    let page_size = host::memory_info("Hugepagesize").unwrap_or(2 * MIB);
    let pages = length.div_ceil(page_size);
    let mapping = MmapOptions::new().len((pages * page_size) as usize).huge(None).map_anon();
    mapping.map(MmapRaw::from).map_err(|error| {
        failure!(
            "could not get {pages} huge pages of {page_size} bytes: {error}.\n\
             Reserve that many more with `sysctl vm.nr_hugepages=N`, or leave out --use_hugepages."
        )
    })
}

pub fn file(path: &Path, offset: u64, length: u64) -> Result<MmapRaw> {
    let name = path.display();
    let page_size = host::page_size();
    if !offset.is_multiple_of(page_size) {
        fail!("--mmap-offset is {offset}; give a multiple of the page size, {page_size}.");
    }
    let file = File::options().read(true).write(true).open(path);
    let file = file.map_err(|error| {
        failure!("could not open {name} for --mmap: {error}. Give a file that you can read and write.")
    })?;
    // Touching a mapping past the end of a file raises SIGBUS.
    let needed = offset.saturating_add(length);
    if let Some(short) = file.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() < needed) {
        fail!(
            "{name} holds {} bytes, and --mmap needs {needed}. Extend it with `truncate -s {needed}`, or lower -s \
             or -q.",
            short.len()
        );
    }
    let mapping = MmapOptions::new().offset(offset).len(length as usize).map_raw(&file);
    mapping.map_err(|error| {
        failure!("could not map {name}: {error}. Give --mmap a file on tmpfs or hugetlbfs, or a device's memory.")
    })
}
