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

#[test]
fn pacing_is_noted_only_where_it_is_lost() {
    for (tool, option) in [("write_bw", "--rate_limit"), ("read_lat", "--latency_gap")] {
        for (direction, is_lost) in [("", true), ("--reversed", false)] {
            let pair = Pair::modelled(tool, &format!("-n 5 {direction}"));
            let run = pair.map(|end| end.args(&format!("{option} 10"))).run();
            assert_eq!(run.server.stderr.contains(&format!("{option} has no effect on this end")), is_lost);
            assert!(!run.client.stderr.contains("no effect"));
        }
    }
}

#[test]
fn a_payload_is_noted_on_the_end_that_data_comes_to() {
    let payload = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&payload, "0xddccbbaa").unwrap();
    let with_payload = |end: End| end.arg("--payload_file_path").arg(payload.path());
    let run = Pair::modelled("read_bw", "-n 5").map(with_payload).run();
    assert!(run.client.stderr.contains("--payload_file_path has no effect on this end"));
    let loopback = with_payload(End::rdmaperf("read_bw -n 5 --loopback")).modelled().run().succeeded();
    assert!(!run.server.stderr.contains("no effect") && !loopback.stderr.contains("no effect"));
}
