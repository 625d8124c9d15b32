//! Builds the tests' C libraries.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::end::End;

/// Compiled once for each version of the source, into a folder of its own. The guest finds what the host compiled.
pub fn shared_library(name: &str, source: &str, options: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (source, options).hash(&mut hasher);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("library-{:016x}", hasher.finish()));
    let library = folder.join(name);
    if !library.exists() {
        fs::create_dir_all(&folder).unwrap();
        let work = TempDir::new_in(&folder).unwrap();
        let (file, built) = (work.path().join("source.c"), work.path().join("built"));
        fs::write(&file, source).unwrap();
        End::program("cc -O2 -Wall -shared -fPIC -pthread -o").arg(&built).arg(file).args(options).run().succeeded();
        fs::rename(built, &library).unwrap();
    }
    library
}
