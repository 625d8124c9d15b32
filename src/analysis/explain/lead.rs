//! A finding, with what the conclusion needs if it turns out to be the best one.

use super::command::Edit;
use crate::measurement::Finding;

/// The first is the best. A cause comes before its symptoms.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    WrongData,
    /// It lowers the ceiling, and the run is close to that ceiling.
    Cap,
    Hardware,
    Starvation,
    /// Packets are lost in a class that nothing protects.
    LossyClass,
    Loss,
    /// The options alone keep the run from its ceiling.
    Options,
    Placement,
    Backpressure,
    Congestion,
    /// It lowers the ceiling, but something else holds the run well below that.
    DistantCap,
    Unsteady,
    TinySample,
    Suspect,
    Guess,
    /// Worth fixing, but no reason for a shortfall.
    Aside,
}

impl Rank {
    /// Whether the evidence is enough to name a change, and not only an experiment.
    pub fn decides(self) -> bool {
        self < Self::Unsteady || self == Self::Aside
    }
}

pub struct Lead {
    pub finding: Finding,
    pub rank: Rank,
    /// What the evidence means, or where it does not decide, what the experiment would show.
    pub inferred: String,
    /// What turns this run's command line into the one that verifies the lead.
    pub edits: Vec<Edit>,
}

impl Lead {
    pub fn new(rank: Rank, finding: Finding, inferred: impl Into<String>) -> Self {
        Self { finding, rank, inferred: inferred.into(), edits: Vec::new() }
    }

    pub fn with(mut self, edits: impl IntoIterator<Item = Edit>) -> Self {
        self.edits.extend(edits);
        self
    }
}
