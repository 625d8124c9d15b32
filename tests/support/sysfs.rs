//! A sysfs directory for the modelled NIC, with whatever files a test writes.

use std::fmt::Display;
use std::fs;

use tempfile::TempDir;

use super::end::End;

pub struct FakeSysfs(TempDir);

impl FakeSysfs {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// `path` is below the device's directory: `device/numa_node`, `ports/1/counters/...`.
    pub fn set(&self, path: &str, value: impl Display) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{value}\n")).unwrap();
    }

    pub fn attach(&self, end: End) -> End {
        end.env("MODEL_SYSFS", self.0.path())
    }
}
