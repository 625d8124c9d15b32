//! Builds `tamper.c`, whose settings are environment variables.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::compile::shared_library;

pub fn library() -> &'static Path {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| shared_library("tamper.so", include_str!("tamper.c"), "-ldl"));
    &LIBRARY
}
