//! Path options reach the queue pair, on InfiniBand and on RoCE.

use std::collections::BTreeSet;

use crate::support::end::End;
use crate::support::pair::Pair;
use crate::support::process::Finished;

fn infiniband(options: &str) -> Pair<End> {
    Pair::modelled("write_bw", options)
        .with_client(|end| end.env("MODEL_LID", "11").env("MODEL_GIDS", "ib=fe80::11"))
        .with_server(|end| end.env("MODEL_LID", "22").env("MODEL_GIDS", "ib=fe80::22"))
}

/// Checks one event of each end: first the client's, then the server's.
#[track_caller]
fn assert_events(pair: Pair<End>, event: &str, client: &str, server: &str) {
    let run = pair.run();
    run.client.model_log().only(event).assert(client);
    run.server.model_log().only(event).assert(server);
}

#[test]
fn infiniband_goes_by_lid_without_a_global_header() {
    let (client, server) = ("dlid=22 sl=3 is_global=0", "dlid=11 sl=3 is_global=0");
    assert_events(infiniband("-S 3"), "rtr", client, server);
}

#[test]
fn infiniband_adds_a_global_header_when_required_or_asked_for() {
    let client = "dlid=22 is_global=1 dgid=fe80::22";
    let server = "dlid=11 is_global=1 dgid=fe80::11";
    let required = infiniband("").map(|end| end.env("MODEL_GRH_REQUIRED", "1"));
    assert_events(required, "rtr", client, server);
    let asked_for = infiniband("").map(|end| end.args("-x 0"));
    assert_events(asked_for, "rtr", client, server);
}

#[test]
fn one_port_that_requires_a_global_header_gives_both_ends_one() {
    let pair = infiniband("").with_server(|end| end.env("MODEL_GRH_REQUIRED", "1"));
    assert_events(pair, "rtr", "is_global=1", "is_global=1");
}

#[test]
fn the_partition_is_chosen_by_index() {
    let pair = infiniband("--pkey_index 2").with_server(|end| end.args("--pkey_index 1"));
    assert_events(pair, "init", "pkey_index=2", "pkey_index=1");
}

#[test]
fn infiniband_and_ethernet_ports_do_not_connect() {
    Pair::modelled("write_bw", "").with_server(|end| end.env("MODEL_LID", "22")).run_to_failure(&["Ethernet", "IB"]);
}

#[test]
fn a_bare_server_takes_the_clients_path_options() {
    let path = "is_global=1 tclass=106 flow_label=74565 sl=5 hop_limit=255";
    let pair = Pair::modelled("write_bw", "--tclass 106 --flow_label 74565 -S 5");
    assert_events(pair, "rtr", path, path);
}

#[test]
fn a_servers_own_path_options_apply_to_it_alone() {
    let pair = Pair::modelled("write_bw", "--tclass 106 -S 5");
    let pair = pair.with_server(|end| end.args("--tclass 32"));
    assert_events(pair, "rtr", "tclass=106 sl=5", "tclass=32 sl=5");
}

#[test]
fn timeout_and_outstanding_reads_have_perftests_defaults() {
    let defaults = "timeout=14 retry=7 max_rd_atomic=16";
    assert_events(Pair::modelled("read_bw", ""), "rts", defaults, defaults);
    let chosen = "timeout=18 max_rd_atomic=4";
    let pair = Pair::modelled("read_bw", "-u 18 -o 4");
    assert_events(pair, "rts", chosen, chosen);
}

#[test]
fn no_more_reads_are_outstanding_than_the_responder_allows() {
    let pair = Pair::modelled("read_bw", "").with_server(|end| end.args("-o 2"));
    let run = pair.run();
    let responder = run.server.model_log().only("rtr");
    responder.assert("max_dest_rd_atomic=2");
    run.client.model_log().only("rts").assert("max_rd_atomic=2");
}

#[test]
fn the_mtu_is_the_lower_of_the_two_ends() {
    let bare = || Pair::modelled("write_bw", "");
    for pair in [
        bare().with_server(|end| end.env("MODEL_MTU", "1024")),
        bare().with_client(|end| end.env("MODEL_MTU", "1024")),
        bare().with_client(|end| end.args("-m 1024")),
        bare().with_server(|end| end.args("-m 1024")),
    ] {
        for end in pair.run().both() {
            end.model_log().only("rtr").assert("mtu=1024");
            assert_eq!(end.report()["settings/mtu_bytes"], 1024);
        }
    }
}

#[test]
fn an_mtu_beyond_the_port_is_an_error() {
    let end = End::rdmaperf("write_bw --loopback -m 4096").modelled();
    let run = end.env("MODEL_MTU", "1024").run();
    run.failed(1, &["4096", "1024"]);
}

#[test]
fn each_queue_pair_is_connected_to_one_of_the_peers() {
    let run = Pair::modelled("write_bw", "-q 300 -n 5").run();
    let links = |end: &Finished, from, to| {
        let events = end.model_log().all("rtr");
        let links = events.iter().map(|e| (e.number(from), e.number(to)));
        links.collect::<BTreeSet<_>>()
    };
    let outgoing = links(&run.client, "qp", "dest_qp");
    assert_eq!(outgoing.len(), 300);
    assert_eq!(outgoing, links(&run.server, "dest_qp", "qp"));
}
