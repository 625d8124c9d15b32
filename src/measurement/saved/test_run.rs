//! The result of one of the eight tools, as far as it is read back. `report::json` writes it.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Conclusion, End, Figures, Summary};
use crate::measurement::Finding;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct TestRun {
    pub tool: String,
    pub loopback: bool,
    pub plan: Map<String, Value>,
    pub settings: Option<Map<String, Value>>,
    pub local: End,
    pub remote: Option<End>,
    pub mark_gbps: Option<f64>,
    pub results: Vec<TestResult>,
    pub summary: Vec<Summary>,
    pub findings: Vec<Finding>,
    pub conclusion: Option<Conclusion>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct TestResult {
    #[serde(flatten)]
    pub figures: Figures,
    /// In a sweep over several counts.
    pub queue_pairs: Option<u32>,
    #[serde(default)]
    pub partial: bool,
}

impl TestRun {
    /// Its results are then consecutive times, and not sizes.
    pub fn is_endless(&self) -> bool {
        self.plan.get("run_infinitely") == Some(&Value::Bool(true))
    }
}
