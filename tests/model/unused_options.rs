//! An option that this end's part has no use for gets a note.

use crate::support::end::End;
use crate::support::pair::Pair;

#[test]
fn an_end_without_the_samples_says_who_has_them() {
    let run = Pair::modelled("read_lat", "-n 5 -U").with_server(|end| end.args("-U")).run();
    assert!(run.server.stderr.contains("Give the option to the client"));
    assert!(run.client.stdout.contains("#, usec") && !run.client.stderr.contains("list nothing"));
    let reversed = End::rdmaperf("read_lat -n 5 --loopback --reversed -U").modelled().run().succeeded();
    assert!(reversed.stderr.contains("Leave out --reversed"));
}
