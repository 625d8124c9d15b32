//! How two ends find each other and agree on a test.

use std::net::{Ipv4Addr, SocketAddr};
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;
use socket2::{Domain, Socket, Type};

use crate::support::end::End;
use crate::support::model::Hold;
use crate::support::pair::{Pair, free_port, loopback_listener};

#[test]
fn a_bare_server_runs_the_clients_plan() {
    let run = Pair::modelled("read_bw", "-s 777 -n 55 -q 3 -t 9").run();
    assert_eq!(run.server.report()["plan"], run.client.report()["plan"]);
    assert_eq!(run.server.rows()[0][..2], [777.0, 165.0]);
}

#[test]
fn a_server_may_repeat_the_clients_options() {
    let options = "-s 777 -n 55 -q 3 -t 16 -Q 8 -l 4 -b";
    let pair = Pair::modelled("write_bw", options);
    pair.with_server(|end| end.args(options)).run();
}

#[test]
fn a_conflict_names_the_option_and_both_values_on_both_ends() {
    for (tool, shared, option, client, server) in [
        ("write_bw", "", "-s", "1111", "2222"),
        ("write_bw", "", "-n", "1111", "2222"),
        ("write_bw", "", "-D", "11", "22"),
        ("write_bw", "-D 60", "-f", "11", "22"),
        ("write_bw", "", "-q", "11", "22"),
        ("write_bw", "", "-t", "111", "222"),
        ("write_bw", "", "-Q", "11", "22"),
        ("write_bw", "", "-l", "11", "22"),
        ("atomic_bw", "", "-A", "FETCH_AND_ADD", "CMP_AND_SWAP"),
    ] {
        Pair::modelled(tool, &format!("{shared} {option} {client}"))
            .with_server(|end| end.args(&format!("{shared} {option} {server}")))
            .run_to_failure(&[option, client, server]);
    }
}

#[test]
fn a_servers_option_also_conflicts_with_the_clients_default() {
    for (options, words) in [("-s 2222", &["-s", "2222", "65536"][..]), ("-b", &["-b"]), ("-a", &["-a"])] {
        let pair = Pair::modelled("write_bw", "");
        pair.with_server(|end| end.args(options)).run_to_failure(words);
    }
}

#[test]
fn different_tools_name_each_other() {
    let pair = Pair { server: End::rdmaperf("read_bw"), client: End::rdmaperf("write_bw") };
    pair.map(End::modelled).run_to_failure(&["read_bw", "write_bw"]);
}

#[test]
fn the_server_takes_ipv6_clients_and_host_names() {
    for host in ["::1", "localhost"] {
        let running = Pair::modelled("write_bw", "-n 5").start_on(host);
        running.finish().succeeded();
    }
}

#[test]
fn the_server_says_when_it_listens() {
    let mut server = End::rdmaperf("write_bw").modelled().listen(free_port());
    server.wait_for_text("Waiting for client to connect");
}

#[test]
fn the_client_may_start_first() {
    let port = free_port();
    let line = format!("write_bw -n 5 --connect_timeout 60 -p {port} 127.0.0.1");
    let mut client = End::rdmaperf(&line).modelled().spawn();
    sleep(Duration::from_millis(500));
    assert!(client.is_alive());
    let server = End::rdmaperf(&format!("write_bw -p {port}")).modelled();
    server.run().succeeded();
    client.finish().succeeded();
}

#[test]
fn a_client_without_a_server_gives_up() {
    // Bound but not listening: connections are refused, and nobody else can take the port.
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    socket.bind(&any_port.into()).unwrap();
    let port = socket.local_addr().unwrap().as_socket().unwrap().port();
    let line = format!("write_bw --connect_timeout 1 -p {port} 127.0.0.1");
    let run = End::rdmaperf(&line).modelled().run();
    run.failed(1, &["127.0.0.1", &port.to_string()]);
}

#[test]
fn a_port_in_use_is_named() {
    let (_listener, port) = loopback_listener();
    let server = End::rdmaperf(&format!("write_bw -p {port}")).modelled();
    server.run().failed(1, &[&port.to_string()]);
}

#[test]
fn the_death_of_one_end_fails_the_other() {
    for victim_is_client in [true, false] {
        let hold = Hold::new();
        let pair = Pair::modelled("write_bw", "").with_client(|end| hold.attach(end));
        let Pair { server, mut client } = pair.start();
        client.wait_for_model_event("held");
        let (mut victim, survivor) = match victim_is_client {
            true => (client, server),
            false => (server, client),
        };
        victim.signal(Signal::SIGKILL);
        assert_eq!(survivor.finish().exited(1).report()["status"], "failed");
    }
}
