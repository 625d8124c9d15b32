//! Something that is wrong, or worth knowing, with the evidence for it.

use serde::{Deserialize, Serialize};

/// The field names are keys of the JSON formats.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// Stable, for programs. It is text, so that a result saved by a later release still opens.
    pub code: String,
    /// A device name or a PCI address.
    pub subject: String,
    pub evidence: String,
    pub remedy: String,
    /// Whose device it is, where there are several hosts: `client`, `server`, or a host's name.
    #[serde(default)]
    pub end: Option<String>,
}

impl Finding {
    pub fn new(code: &str, subject: &str, evidence: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { code: code.into(), subject: subject.into(), evidence: evidence.into(), remedy: remedy.into(), end: None }
    }

    pub fn on(self, end: &str) -> Self {
        Self { end: Some(end.into()), ..self }
    }
}
