//! A result file that is checked before the run, and appears whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use tempfile::NamedTempFile;

use crate::error::{Error, Result, failure};

pub struct ResultFile {
    path: PathBuf,
    /// A pipe or a device cannot be replaced, only written to.
    is_stream: bool,
}

impl ResultFile {
    pub fn claim(option: &str, path: &Path) -> Result<Self> {
        let existing = fs::metadata(path).ok();
        let is_stream = existing.as_ref().is_some_and(|metadata| !metadata.is_file())
            || path.starts_with("/dev/fd")
            || path.starts_with("/dev/stdout");
        // A link is followed, so that the rename replaces its target and not the link.
        let target = path.canonicalize().ok().filter(|_| !is_stream);
        let file = Self { path: target.unwrap_or(path.to_owned()), is_stream };
        let check = || {
            if existing.as_ref().is_some_and(fs::Metadata::is_dir)
                || path.as_os_str().as_encoded_bytes().ends_with(b"/")
            {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            if existing.is_some() {
                access(path, AccessFlags::W_OK)?;
            }
            if is_stream { Ok(()) } else { file.draft().map(drop) }
        };
        check().map_err(|error: io::Error| {
            Error::usage(format!(
                "{option} cannot write {}: {}. Give a file in a folder that exists and is writable.",
                path.display(),
                error.kind()
            ))
        })?;
        Ok(file)
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        tempfile::Builder::new()
            .prefix(".rdmaperf")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder.unwrap_or(Path::new(".")))
    }

    pub fn write(&self, contents: &str) -> Result<()> {
        let write = || {
            if self.is_stream {
                return File::options().append(true).open(&self.path)?.write_all(contents.as_bytes());
            }
            let mut draft = self.draft()?;
            draft.write_all(contents.as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist(&self.path).map(drop).map_err(io::Error::from)
        };
        write().map_err(|error| {
            failure!(
                "could not write {}: {}. Free some space, or choose another path.",
                self.path.display(),
                error.kind()
            )
        })
    }
}
