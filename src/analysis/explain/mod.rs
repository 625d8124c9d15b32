//! Says why a result is what it is. Each rule gives a lead, and the best lead makes the conclusion.
//!
//! Scripts search a good run's output for "error" and "fail", so a healthy conclusion uses neither word.

mod case;
mod command;
mod congestion;
mod faults;
mod hosts;
mod lead;
mod measured;
#[cfg(test)]
mod scenarios;
mod steadiness;
mod workload;

use crate::measurement::saved::Conclusion;
use crate::measurement::{Finding, Row, Setup};
use case::Case;
use lead::{Lead, Rank};

#[derive(Debug, Clone, PartialEq)]
pub struct Explanation {
    /// The one that the conclusion rests on comes first.
    pub findings: Vec<Finding>,
    pub conclusion: Conclusion,
}

pub fn explain(setup: &Setup, rows: &[Row], loopback: bool) -> Explanation {
    let case = Case::new(setup, rows, loopback);
    let mut leads: Vec<_> = [hosts::leads, faults::leads, congestion::leads, workload::leads, steadiness::leads]
        .into_iter()
        .flat_map(|rules| rules(&case))
        .collect();
    if leads.iter().all(|lead| lead.rank == Rank::Aside) {
        leads.extend(workload::unexplained(&case));
    }
    leads.sort_by_key(|lead| lead.rank);
    let conclusion = match leads.first() {
        Some(lead) => conclude(&case, lead),
        None => Conclusion { measured: measured::healthy(&case), ..Conclusion::default() },
    };
    Explanation { findings: leads.into_iter().map(|lead| lead.finding).collect(), conclusion }
}

fn conclude(case: &Case, lead: &Lead) -> Conclusion {
    let also = command::for_the_peer(case.setup, &lead.edits);
    let (inferred, change) = match lead.rank.decides() {
        true => (lead.inferred.clone(), Some(format!("{}{also}", lead.finding.remedy))),
        false => (format!("The evidence does not decide. {}{also}", lead.inferred), None),
    };
    Conclusion {
        measured: measured::summary(case),
        inferred: Some(inferred),
        change,
        verify: command::rerun(case.setup, &lead.edits),
    }
}
