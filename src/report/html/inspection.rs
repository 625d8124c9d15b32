//! The page of `inspect`.

use maud::{Markup, html};

use super::Content;
use super::parts::{self, section};
use crate::measurement::saved::Inspection;
use crate::report::inspect::saved::{GPU_HEADING, PORT_HEADING, gpu_rows, port_rows, summary};
use crate::report::summary::counted;

pub fn content(node: &Inspection) -> Content {
    Content {
        headline: format!("{}; {}.", counted(node.findings.len(), "finding"), summary(node)),
        results: section("Ports and GPUs", devices(node)),
        details: html! {
            @if !node.environment.is_empty() { h3 { "Variables for a job" } (parts::terms(&node.environment)) }
            @if !node.unseen.is_empty() { h3 { "Could not see" } (parts::paragraphs(&node.unseen)) }
        },
        ..Content::default()
    }
}

pub fn devices(node: &Inspection) -> Markup {
    html! { (parts::table(&PORT_HEADING, &port_rows(node))) (parts::table(&GPU_HEADING, &gpu_rows(node))) }
}
