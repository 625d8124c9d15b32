//! The unit of a cluster's result.

use serde::{Deserialize, Serialize};

/// Writes from one node to another, on all their rails at once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PairResult {
    pub round: u32,
    pub from: u32,
    pub to: u32,
    /// For each rail; null where it did not run, or ran into trouble.
    pub average_gbps: Vec<Option<f64>>,
    /// The rails that missed their mark or ran into trouble.
    pub slow_rails: Vec<usize>,
    /// The first trouble.
    pub error: Option<String>,
}
