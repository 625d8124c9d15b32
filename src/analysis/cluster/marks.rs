//! Decides which of a cluster's flows were slow.

use crate::analysis::acceptance::Criteria;
use crate::measurement::Reading;
use crate::measurement::saved::PairResult;

/// With no mark that fits, a flow is slow below this share of what its like reach. Soft-RoCE and the senders of an
/// incast vary by less.
const OUTLIER_SHARE: f64 = 0.25;

/// What one sender found, by the place of each rail that it used.
pub struct Flow {
    pub from: u32,
    pub to: u32,
    pub readings: Vec<(usize, Result<Reading, String>)>,
}

impl Flow {
    fn rates(&self) -> impl Iterator<Item = (usize, &Reading)> {
        self.readings.iter().filter_map(|(place, reading)| Some((*place, reading.as_ref().ok()?)))
    }

    pub fn has_mark(&self, criteria: &Criteria) -> bool {
        self.rates().any(|(_, reading)| criteria.mark(reading.ceiling_gbps).is_some())
    }
}

/// For each of `rails` places, the sum over the flows and their number.
pub fn totals(flows: &[Flow], rails: usize) -> Vec<(f64, f64)> {
    let mut totals = vec![(0.0, 0.0); rails];
    for (place, reading) in flows.iter().flat_map(Flow::rates) {
        totals[place] = (totals[place].0 + reading.gbps, totals[place].1 + 1.0);
    }
    totals
}

/// Flows that `share_a_link` must reach the mark together, and none may starve.
pub fn judge_step(
    round: u32,
    flows: &[Flow],
    rails: usize,
    criteria: &Criteria,
    share_a_link: bool,
) -> Vec<PairResult> {
    let totals = totals(flows, rails);
    let is_slow = |place: usize, reading: &Reading| {
        let ((sum, count), mark) = (totals[place], criteria.mark(reading.ceiling_gbps).map_or(0.0, |(gbps, _)| gbps));
        if share_a_link { sum < mark || reading.gbps < OUTLIER_SHARE * sum / count } else { reading.gbps < mark }
    };
    let pair = |flow: &Flow| {
        let mut average_gbps = vec![None; rails];
        flow.rates().for_each(|(place, reading)| average_gbps[place] = Some(reading.gbps));
        let slow = flow
            .readings
            .iter()
            .filter(|(place, reading)| reading.as_ref().ok().is_none_or(|reading| is_slow(*place, reading)));
        let error = flow.readings.iter().find_map(|(_, reading)| reading.as_ref().err().cloned());
        PairResult {
            round,
            from: flow.from,
            to: flow.to,
            average_gbps,
            slow_rails: slow.map(|(place, _)| *place).collect(),
            error,
        }
    };
    flows.iter().map(pair).collect()
}

/// Marks the pairs that are far below the upper quartile, and returns that mark.
pub fn mark_outliers(pairs: &mut [PairResult]) -> Option<f64> {
    let mut rates: Vec<f64> = pairs.iter().flat_map(|pair| pair.average_gbps.iter().flatten().copied()).collect();
    let quartile = (3 * rates.len() / 4).min(rates.len().checked_sub(1)?);
    let mark = OUTLIER_SHARE * *rates.select_nth_unstable_by(quartile, f64::total_cmp).1;
    for pair in pairs {
        let is_slow =
            |&rail: &usize| pair.average_gbps[rail].map_or(pair.slow_rails.contains(&rail), |gbps| gbps < mark);
        pair.slow_rails = (0..pair.average_gbps.len()).filter(is_slow).collect();
    }
    Some(mark)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slow_senders(rates: &[f64], share_a_link: bool) -> Vec<u32> {
        let reading = |gbps| Ok(Reading { gbps, ceiling_gbps: Some(392.0), faults: Vec::new() });
        let flows: Vec<_> = rates
            .iter()
            .zip(1..)
            .map(|(&gbps, from)| Flow { from, to: 0, readings: vec![(0, reading(gbps))] })
            .collect();
        let pairs = judge_step(0, &flows, 1, &Criteria::default(), share_a_link);
        pairs.iter().filter(|pair| pair.slow_rails == [0]).map(|pair| pair.from).collect()
    }

    #[test]
    fn an_incast_is_judged_by_its_sum_and_by_a_sender_that_starves() {
        assert_eq!(slow_senders(&[390.0, 370.0], false), [2]);
        assert_eq!(slow_senders(&[100.0, 130.0, 160.0], true), [0; 0]);
        assert_eq!(slow_senders(&[195.0, 1.0, 195.0], true), [2]);
        assert_eq!(slow_senders(&[100.0, 100.0, 100.0], true), [1, 2, 3]);
    }
}
