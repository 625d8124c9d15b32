//! What explains a figure: its ceiling, its course over time, and the conclusion.

use serde::{Deserialize, Serialize};

/// The most that the path could carry at one message size.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ceiling {
    pub gbps: f64,
    /// `link`, `local_pcie`, `remote_pcie` or `rate_limit`.
    pub limited_by: String,
    /// What the link alone would carry.
    pub link_gbps: f64,
    /// The average over `gbps`.
    #[serde(deserialize_with = "super::quotient")]
    pub share: f64,
}

/// The window cut into equal times.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Intervals {
    pub seconds: f64,
    pub gbps: Vec<f64>,
    pub worst_gbps: f64,
    /// The best less the worst, over the mean.
    #[serde(deserialize_with = "super::quotient")]
    pub spread: f64,
}

/// A point of a latency distribution.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Percentile {
    pub percentile: f64,
    pub latency_us: f64,
}

/// A healthy run has only `measured`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    pub measured: String,
    pub inferred: Option<String>,
    /// The one change to make.
    pub change: Option<String>,
    /// The command that verifies the change, or the A/B run that would decide.
    pub verify: Option<String>,
}

impl Conclusion {
    /// Those that it has, each with its name.
    pub fn parts(&self) -> Vec<(&'static str, &str)> {
        let words = [Some(&self.measured), self.inferred.as_ref(), self.change.as_ref(), self.verify.as_ref()];
        let last = if self.change.is_some() { "Verify" } else { "A/B run" };
        let named = ["Measured", "Inferred", "Change", last].into_iter().zip(words);
        named.filter_map(|(name, words)| Some((name, words.filter(|words| !words.is_empty())?.as_str()))).collect()
    }
}
