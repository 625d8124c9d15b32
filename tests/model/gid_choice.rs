//! Which entry of a RoCE port's GID table is used. The model sends nothing to these addresses.

use crate::support::end::End;
use crate::support::pair::Pair;

const DUAL_STACK: &str = "v1=fe80::1,v2=fe80::1,v1=2001:db8::1,v2=2001:db8::1,,,v1=192.0.2.1,v2=192.0.2.1";

fn with_tables(client: &str, server: &str) -> Pair<End> {
    Pair::modelled("write_bw", "-n 5")
        .with_client(|end| end.env("MODEL_GIDS", client))
        .with_server(|end| end.env("MODEL_GIDS", server))
}

/// The client's index, then the server's.
#[track_caller]
fn chosen(pair: Pair<End>) -> [u64; 2] {
    let run = pair.run();
    [&run.client, &run.server].map(|end| {
        let index = end.model_log().only("rtr").number("sgid_index");
        assert_eq!(end.report()["settings/gid_index"], index);
        index
    })
}

#[test]
fn routable_roce_v2_over_ipv4_comes_first_and_holes_keep_their_index() {
    let pair = with_tables(DUAL_STACK, "v2=fe80::2,,v2=169.254.0.2,v2=192.0.2.2");
    assert_eq!(chosen(pair), [7, 3]);
}

#[test]
fn the_choice_suits_a_peer_that_has_only_ipv6() {
    let ipv6_only = "v2=fe80::2,v2=2001:db8::2";
    assert_eq!(chosen(with_tables(DUAL_STACK, ipv6_only)), [3, 1]);
    assert_eq!(chosen(with_tables(ipv6_only, DUAL_STACK)), [1, 3]);
}

#[test]
fn the_choice_suits_a_peer_that_has_only_roce_v1() {
    let pair = with_tables(DUAL_STACK, "v1=fe80::2,v1=192.0.2.2");
    assert_eq!(chosen(pair), [6, 1]);
}

#[test]
fn link_local_addresses_serve_when_the_peer_has_no_other() {
    let pair = with_tables(DUAL_STACK, "v1=fe80::2,v2=fe80::2");
    assert_eq!(chosen(pair), [1, 1]);
}

#[test]
fn an_explicit_index_wins_and_the_peer_follows_it() {
    let peer = "v2=192.0.2.2,v2=2001:db8::2";
    let pair = with_tables(DUAL_STACK, peer).with_client(|end| end.args("-x 3"));
    assert_eq!(chosen(pair), [3, 1]);
    let pair = with_tables(peer, DUAL_STACK).with_server(|end| end.args("-x 3"));
    assert_eq!(chosen(pair), [1, 3]);
}

#[test]
fn each_end_addresses_the_gid_that_the_other_chose() {
    let run = with_tables(DUAL_STACK, "v2=fe80::2,v2=192.0.2.2").run();
    let [server, client] = run.both().map(|end| end.model_log().only("rtr"));
    client.assert("dgid=::ffff:192.0.2.2");
    server.assert("dgid=::ffff:192.0.2.1");
}

#[test]
fn an_empty_entry_is_refused_with_the_usable_ones() {
    let end = End::rdmaperf("write_bw --loopback -x 4").modelled();
    let run = end.env("MODEL_GIDS", DUAL_STACK).run();
    run.failed(1, &["4", "192.0.2.1"]);
}

#[test]
fn tables_with_nothing_in_common_fail_on_both_ends() {
    with_tables("v2=192.0.2.1", "v2=2001:db8::2").run_to_failure(&["GID"]);
}
