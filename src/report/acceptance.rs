//! The result of `accept` between two nodes as text.

use super::{columns, findings, number};
use crate::measurement::saved::{Acceptance, CheckKind, CheckResult, RailResult, Verdict};
use crate::text::printable;

pub const HEADING: [&str; 11] =
    ["Rail", "Peer", "Memory", "Write", "Read", "Write, all", "Read, all", "Mark", "RTT [us]", "Data", "Verdict"];

pub const LEGEND: &str =
    "Bandwidths are in Gb/s, each rail alone and then all at once. A * marks a check that did not pass.";

/// One for each rail and kind of memory, with the rail's verdict on the first.
pub fn rows(acceptance: &Acceptance) -> Vec<Vec<String>> {
    let rows_of = |rail| [false, true].into_iter().filter_map(move |gpu| row(rail, gpu));
    acceptance.rails.iter().flat_map(rows_of).collect()
}

fn row(rail: &RailResult, gpu: bool) -> Option<Vec<String>> {
    let checks: Vec<_> = rail.checks.iter().filter(|result| result.check.gpu == gpu).collect();
    if gpu && checks.is_empty() {
        return None;
    }
    let of_kind = |test| checks.iter().copied().filter(move |result| result.check.test == test);
    let cell = |results: Vec<&CheckResult>, text: fn(&CheckResult) -> String| match results
        .iter()
        .find(|result| result.verdict == Verdict::Fail)
    {
        Some(failed) => text(failed) + "*",
        None => results.first().map_or("-".to_owned(), |result| text(result)),
    };
    let bandwidth = |test, together| {
        let results = of_kind(test).filter(|result| result.check.together == together).collect();
        cell(results, |result| number(result.judged().and_then(|figures| figures.average_gbps)))
    };
    let on_first = |text: &str| if gpu { String::new() } else { text.to_owned() };
    Some(vec![
        on_first(&rail.device),
        on_first(rail.peer_device.as_deref().unwrap_or("-")),
        if gpu { "GPU" } else { "host" }.to_owned(),
        bandwidth(CheckKind::Write, false),
        bandwidth(CheckKind::Read, false),
        bandwidth(CheckKind::Write, true),
        bandwidth(CheckKind::Read, true),
        number(checks.iter().find_map(|result| result.mark_gbps)),
        cell(of_kind(CheckKind::Latency).collect(), |result| {
            number(result.judged().and_then(|figures| Some(figures.latency_us?.median)))
        }),
        cell(of_kind(CheckKind::Data).collect(), |result| {
            if result.verdict == Verdict::Pass { "ok" } else { "bad" }.to_owned()
        }),
        on_first(rail.verdict.name()),
    ])
}

pub fn summary(acceptance: &Acceptance) -> String {
    let passed = acceptance.rails.iter().filter(|rail| rail.verdict == Verdict::Pass).count();
    let far = acceptance.remote.as_ref().filter(|_| !acceptance.loopback).map_or("itself", |end| &end.host);
    let profile = acceptance.profile.as_ref().map(|name| format!(", by the profile {name}")).unwrap_or_default();
    format!("{passed} of {} rails pass between {} and {far}{profile}.", acceptance.rails.len(), acceptance.local.host)
}

pub fn render(acceptance: &Acceptance) -> String {
    let mut text = format!("{}{LEGEND}\n\n", columns::render(&HEADING, &rows(acceptance)));
    for rail in acceptance.rails.iter().filter(|rail| !rail.reasons.is_empty()) {
        text += &format!("{}:\n", printable(&rail.device));
        text.extend(
            rail.reasons.iter().flat_map(|reason| reason.lines()).map(|line| format!("  {}\n", printable(line))),
        );
    }
    text + &findings::render(&acceptance.findings) + &printable(&summary(acceptance)) + "\n"
}
