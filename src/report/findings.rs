//! Findings as text.

use crate::measurement::Finding;
use crate::text::printable;

/// Two lines for each finding, and nothing if there are none.
pub fn render(findings: &[Finding]) -> String {
    let lines = |Finding { code, subject, evidence, remedy, end }: &Finding| {
        let subject = end.as_ref().map_or(subject.clone(), |end| format!("{end} {subject}"));
        format!("{}\n  {}\n", printable(&format!("{subject}: {evidence} [{code}]")), printable(remedy))
    };
    findings.iter().map(lines).collect()
}
