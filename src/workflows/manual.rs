//! `rdmaperf manual DIR`: writes the man pages.

use std::fs;
use std::path::Path;

use super::Exit;
use crate::error::{Result, failure};

pub struct Page {
    pub file_name: String,
    pub text: String,
}

pub fn run(folder: &Path, pages: &[Page]) -> Result<Exit> {
    let write = || {
        fs::create_dir_all(folder)?;
        pages.iter().try_for_each(|page| fs::write(folder.join(&page.file_name), &page.text))
    };
    write().map(|()| Exit::Done).map_err(|error| {
        failure!("could not write the pages in {}: {error}. Choose a folder that you can write to.", folder.display())
    })
}
