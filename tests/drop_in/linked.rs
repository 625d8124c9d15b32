//! Both ends under one of perftest's names, with the same options, as scripts start them.

use crate::support::end::End;
use crate::support::pair::Pair;

pub fn pair(line: &str) -> Pair<End> {
    Pair { server: End::linked(line), client: End::linked(line) }
}

/// On a modelled link of 100 Gb/s with a round trip of 2 us.
pub fn modelled(line: &str) -> Pair<End> {
    pair(line).map(|end| end.modelled().env("MODEL_GBPS", "100").env("MODEL_RTT_NS", "2000"))
}
