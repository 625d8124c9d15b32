//! A cluster's verdicts, from its members and what their pairs measured.

mod blame;
pub mod schedule;

use blame::{Blame, blame};

use super::acceptance::{Criteria, pairing};
use crate::measurement::node::RailEnd;
use crate::measurement::saved::{ClusterRail, PairResult, Verdict};
use crate::text::comma_separated;

/// With no mark at all, a pair is slow below this share of the upper quartile. Soft-RoCE varies by less.
const SHARE_OF_QUARTILE: f64 = 0.25;
const MOST_PAIRS_NAMED: usize = 8;

/// One rank, with its rails in the places that all ranks share.
#[derive(Debug, Clone, Default)]
pub struct Member {
    pub name: String,
    pub rails: Vec<Option<RailEnd>>,
    /// It never took part, or stopped doing so.
    pub is_lost: bool,
}

/// Gives every node's rails the places that they have on the node with most.
pub fn align(nodes: &[Vec<RailEnd>], expected: usize) -> Vec<Vec<Option<RailEnd>>> {
    let reference = nodes.iter().rev().max_by_key(|rails| rails.len()).map_or(&[][..], Vec::as_slice);
    let placed =
        |rails: &Vec<RailEnd>| pairing::pair(reference, rails, expected).into_iter().map(|[_, own]| own).collect();
    nodes.iter().map(placed).collect()
}

/// Marks the pairs that are far below the others, and returns that mark.
pub fn mark_outliers(pairs: &mut [PairResult]) -> Option<f64> {
    let mut rates: Vec<f64> = pairs.iter().flat_map(|pair| pair.average_gbps.iter().flatten().copied()).collect();
    let quartile = (3 * rates.len() / 4).min(rates.len().checked_sub(1)?);
    let mark = SHARE_OF_QUARTILE * *rates.select_nth_unstable_by(quartile, f64::total_cmp).1;
    for pair in pairs {
        let is_slow =
            |&rail: &usize| pair.average_gbps[rail].map_or(pair.slow_rails.contains(&rail), |gbps| gbps < mark);
        pair.slow_rails = (0..pair.average_gbps.len()).filter(is_slow).collect();
    }
    Some(mark)
}

/// The rails of every member that stayed to the end, and the conclusion.
pub fn judge(members: &[Member], pairs: &[PairResult], criteria: &Criteria) -> (Vec<ClusterRail>, Vec<String>) {
    let (mut rails, mut conclusion) = (Vec::new(), Vec::new());
    for index in 0..members.iter().map(|member| member.rails.len()).max().unwrap_or(0) {
        let blame = blame(members.len(), pairs, index);
        conclusion.extend(conclude(&blame, members, index));
        for (member, rank) in members.iter().zip(0..).filter(|(member, _)| !member.is_lost) {
            let (end, record) = (member.rails[index].as_ref(), blame.records[rank as usize]);
            let mut reasons = criteria.faults(end, &member.name).reasons;
            let is_undecided = blame.unexplained.iter().any(|&(one, other)| one == rank || other == rank);
            if blame.culprits.contains(&rank) || (blame.is_general && record.partners > 0) {
                reasons.push(format!("It is slow with {} of its {} partners.", record.slow_partners, record.partners));
            } else if is_undecided && 2 * record.slow_partners >= record.partners {
                reasons.push("It is in a slow pair, and too few others tell which end is at fault.".to_owned());
            } else if record.partners == 0 && reasons.is_empty() {
                reasons.push("It had no working partner, so it was not tested.".to_owned());
            }
            rails.push(ClusterRail {
                rank,
                index,
                device: end.map_or("-".to_owned(), RailEnd::name),
                verdict: Verdict::passed_if(reasons.is_empty()),
                average_gbps: record.median_gbps,
                pairs: record.partners,
                slow_pairs: record.slow_partners,
                reason: (!reasons.is_empty()).then(|| reasons.join(" ")),
            });
        }
    }
    rails.sort_by_key(|rail| (rail.rank, rail.index));
    (rails, conclusion)
}

fn conclude(blame: &Blame, members: &[Member], index: usize) -> Vec<String> {
    let name = |rank: u32| {
        let member = &members[rank as usize];
        format!("{} on {}", member.rails[index].as_ref().map_or("-".to_owned(), RailEnd::name), member.name)
    };
    let mut sentences: Vec<_> = blame
        .culprits
        .iter()
        .map(|&rank| {
            format!(
                "{} is what its slow pairs have in common. Run `rdmaperf accept` between it and a good node.",
                name(rank)
            )
        })
        .collect();
    if blame.is_general {
        sentences.push(format!(
            "Every pair is slow on rail {index}. Suspect the fabric, a setting that all nodes share, or the mark."
        ));
    }
    if !blame.unexplained.is_empty() {
        let named = blame
            .unexplained
            .iter()
            .take(MOST_PAIRS_NAMED)
            .map(|&(one, other)| format!("{} with {}", name(one), name(other)));
        sentences.push(format!(
            "No one node explains {} of the slow pairs on rail {index}, such as {}. If --pattern all_pairs shows the \
             same, suspect the switches between them.",
            blame.unexplained.len(),
            comma_separated(named)
        ));
    }
    sentences
}
