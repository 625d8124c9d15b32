//! Options that were typed on an end whose part in the test has no use for them.

use crate::measurement::Setup;
use crate::plan::Placement;

pub fn notes(setup: &Setup, placement: &Placement, loopback: bool) -> Vec<String> {
    let &Setup { ref plan, role, native_dialect, .. } = setup;
    let peer = role.other().name();
    let mut notes = Vec::new();
    let makes_the_row = if native_dialect { plan.drives(role) } else { plan.posts(role) };
    if placement.keep_samples && plan.tool.is_latency() && !makes_the_row {
        let remedy =
            if loopback { "Leave out --reversed".to_owned() } else { format!("Give the option to the {peer}") };
        notes.push(format!("-H and -U list nothing on this end, because the other end takes the samples. {remedy}."));
    }
    notes
}
