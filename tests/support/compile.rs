//! Builds the tests' C libraries and programs.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::end::End;

pub fn shared_library(name: &str, source: &str, options: &str) -> PathBuf {
    program(name, source, &format!("-shared -fPIC -pthread {options}"))
}

/// Compiled once for each version of the source, into a folder of its own. The guest finds what the host compiled.
pub fn program(name: &str, source: &str, options: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (source, options).hash(&mut hasher);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("library-{:016x}", hasher.finish()));
    let output = folder.join(name);
    if !output.exists() {
        fs::create_dir_all(&folder).unwrap();
        let work = TempDir::new_in(&folder).unwrap();
        let (file, built) = (work.path().join("source.c"), work.path().join("built"));
        fs::write(&file, source).unwrap();
        End::program("cc -O2 -Wall -o").arg(&built).arg(file).args(options).run().succeeded();
        fs::rename(built, &output).unwrap();
    }
    output
}
