//! Findings as text.

use crate::measurement::Finding;
use crate::text::printable;

/// Two lines for each finding, and nothing if there are none.
pub fn render(findings: &[Finding]) -> String {
    let lines = |Finding { code, subject, evidence, remedy }: &Finding| {
        format!("{}\n  {}\n", printable(&format!("{subject}: {evidence} [{code}]")), printable(remedy))
    };
    findings.iter().map(lines).collect()
}
