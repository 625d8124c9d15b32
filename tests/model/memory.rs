//! What is registered with the NIC, and how.

use crate::support::model::Event;
use crate::support::pair::Pair;

const RELAXED_ORDERING: u64 = 1 << 20;

/// Both ends' registrations. It does not wait for the run, which some tools never end on the model.
fn registrations(tool: &str, options: &str) -> Vec<Event> {
    let Pair { server, client } = Pair::modelled(tool, options).start();
    let mut events = Vec::new();
    for end in &mut [server, client] {
        end.wait_for_model_event("rts");
        end.wait_for_model_event("mr");
        events.extend(end.model_log().all("mr"));
    }
    events
}

#[test]
fn buffers_are_page_aligned_and_touched() {
    for region in registrations("write_bw", "-s 1000001 -q 3 -n 5") {
        region.assert("page_offset=0 untouched_pages=0");
        assert!(region.number("length") >= 1_000_001);
    }
}

#[test]
fn relaxed_ordering_is_requested() {
    for tool in ["write_bw", "read_bw", "send_bw", "read_lat"] {
        for region in registrations(tool, "-n 5") {
            assert_ne!(region.number("access") & RELAXED_ORDERING, 0, "{tool}");
        }
    }
}

#[test]
fn write_latency_keeps_strict_ordering_because_it_watches_the_last_byte() {
    for region in registrations("write_lat", "-n 5") {
        assert_eq!(region.number("access") & RELAXED_ORDERING, 0);
    }
}

#[test]
fn a_latency_run_does_not_grow_with_its_length() {
    let peak_kib = |options| {
        let run = Pair::modelled("read_lat", options).run();
        run.client.model_log().only("exit").number("peak_rss_kib")
    };
    // Keeping two bytes of each sample would show.
    let (short, long) = (peak_kib("-n 1000"), peak_kib("-n 3000000"));
    assert!(long < short + 4096, "{short} KiB grew to {long} KiB");
}
