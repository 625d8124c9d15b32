//! The page of `compare`.

use maud::html;

use super::Content;
use super::charts::{self, Track};
use super::parts::{self, chart_section, section};
use crate::measurement::saved::{Comparison, DataPath};
use crate::report::comparison::{HEADING, rows};

pub fn content(comparison: &Comparison) -> Content {
    let track = |path: DataPath| {
        let results = comparison.results.iter().filter(|result| result.path == path);
        Track { name: path.to_string(), results: results.map(|result| &result.figures).collect(), ..Track::default() }
    };
    let tracks = DataPath::ALL.map(track);
    let failures = comparison.failures.iter().map(|failure| (failure.path.to_string(), &failure.error));
    let headline = match comparison.healthy {
        Some(true) => "GPUDirect keeps up with host memory.",
        Some(false) => "GPUDirect falls behind host memory.",
        None if comparison.results.is_empty() => "Nothing was measured.",
        None => "The figures do not decide whether GPUDirect is healthy.",
    };
    let bandwidth = [charts::bandwidth("Average", &tracks), charts::bandwidth_in_window("Over time", &tracks)];
    let latency =
        [charts::median_latency_by_size("Median", &tracks), charts::latency_distribution("Distribution", &tracks)];
    Content {
        headline: headline.to_owned(),
        is_judged: comparison.healthy == Some(true),
        results: html! {
            (section("Paths that did not work", parts::terms(failures)))
            (chart_section("Bandwidth", bandwidth))
            (chart_section("Latency", latency))
            (section("Results", parts::table(&HEADING, &rows(comparison))))
        },
        conclusion: parts::paragraphs(&comparison.conclusion),
        details: html! {},
    }
}
