//! The page of `accept` on a cluster.

use std::collections::HashMap;

use maud::html;

use super::parts::{self, section};
use super::{Content, heat_map};
use crate::measurement::saved::{Cluster, ClusterNode, ClusterRail, Verdict};
use crate::report::number;
use crate::report::summary::counted;

const BLAME_HEADING: [&str; 7] = ["Rank", "Host", "Rail", "Verdict", "Median [Gb/s]", "Slow pairs", "Reason"];
const NODE_HEADING: [&str; 6] = ["Rank", "Host", "Verdict", "Rails", "Slowest rail", "Its median [Gb/s]"];

pub fn content(cluster: &Cluster) -> Content {
    let passed = cluster.nodes.iter().filter(|node| node.verdict == Verdict::Pass).count();
    let slow = cluster.pairs.iter().filter(|pair| !pair.slow_rails.is_empty() || pair.error.is_some()).count();
    let (nodes, pairs) = (counted(cluster.nodes.len(), "node"), counted(cluster.pairs.len(), "pair"));
    let plan = [("Pattern", cluster.pattern.as_str()), ("Profile", cluster.profile.as_deref().unwrap_or_default())];
    Content {
        headline: format!("{passed} of {nodes} passed. Of {pairs}, {slow} missed the mark or ran into trouble."),
        is_judged: passed == cluster.nodes.len() && passed > 0,
        results: html! {
            (section("Verdicts", html! {
                (parts::paragraphs(&cluster.conclusion))
                (parts::table(&BLAME_HEADING, &blamed(cluster)))
            }))
            (section("Node by node", heat_map::render(cluster).unwrap_or_default()))
            (section("Nodes", parts::table(&NODE_HEADING, &node_rows(cluster))))
        },
        conclusion: html! {},
        details: parts::terms(plan),
    }
}

/// What failed as a whole node, and then each rail that failed.
fn blamed(cluster: &Cluster) -> Vec<Vec<String>> {
    let hosts: HashMap<_, _> = cluster.nodes.iter().map(|node| (node.rank, &node.host)).collect();
    let row = |rank: u32, [rail, gbps, pairs]: [String; 3], reason: &Option<String>| {
        let host = hosts.get(&rank).map(|host| host.to_string()).unwrap_or_default();
        vec![rank.to_string(), host, rail, Verdict::Fail.name().into(), gbps, pairs, reason.clone().unwrap_or_default()]
    };
    let nodes = cluster.nodes.iter().filter(|node| node.verdict == Verdict::Fail && node.reason.is_some());
    let rails = cluster.rails.iter().filter(|rail| rail.verdict == Verdict::Fail).map(|rail| {
        let pairs = format!("{} of {}", rail.slow_pairs, rail.pairs);
        row(rail.rank, [rail.device.clone(), number(rail.average_gbps), pairs], &rail.reason)
    });
    nodes.map(|node| row(node.rank, ["-"; 3].map(String::from), &node.reason)).chain(rails).collect()
}

fn node_rows(cluster: &Cluster) -> Vec<Vec<String>> {
    let mut rails: HashMap<u32, Vec<&ClusterRail>> = HashMap::new();
    for rail in &cluster.rails {
        rails.entry(rail.rank).or_default().push(rail);
    }
    let row = |node: &ClusterNode| {
        let own = rails.remove(&node.rank).unwrap_or_default();
        let measured = own.iter().filter_map(|rail| Some((rail.average_gbps?, rail.device.as_str())));
        let slowest = measured.min_by(|one, other| one.0.total_cmp(&other.0));
        vec![
            node.rank.to_string(),
            node.host.clone(),
            node.verdict.name().to_owned(),
            own.len().to_string(),
            slowest.map_or("-", |(_, device)| device).to_owned(),
            number(slowest.map(|(gbps, _)| gbps)),
        ]
    };
    cluster.nodes.iter().map(row).collect()
}
