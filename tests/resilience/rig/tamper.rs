//! Builds `tamper.c`, whose settings are environment variables.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::support::end::End;

const SOURCE: &str = include_str!("tamper.c");

/// Compiled once for each version of the source; the guest finds what the host compiled.
pub fn library() -> &'static Path {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let mut hasher = DefaultHasher::new();
        SOURCE.hash(&mut hasher);
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let library = directory.join(format!("tamper-{:016x}.so", hasher.finish()));
        if !library.exists() {
            fs::create_dir_all(directory).unwrap();
            let work = TempDir::new_in(directory).unwrap();
            let (source, built) = (work.path().join("tamper.c"), work.path().join("built"));
            fs::write(&source, SOURCE).unwrap();
            End::program("cc -O2 -Wall -shared -fPIC -o").arg(&built).arg(source).arg("-ldl").run().succeeded();
            fs::rename(built, &library).unwrap();
        }
        library
    });
    &LIBRARY
}
