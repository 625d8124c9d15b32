//! Who may use `rdmaperf serve`, and what they can reach through it.

use std::fs;
use std::io::Write;

use tempfile::{NamedTempFile, TempDir};

use crate::rig::relay::{position, run_relayed};
use crate::support::end::End;
use crate::support::guest::{ADDRESSES, require_guest};
use crate::support::pair::free_port;
use crate::support::service::{Service, modelled_serve};

const VARIABLE: &str = "RDMAPERF_TOKEN";
const TOKEN: &str = "a token for this test only";

fn token_file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(file.path(), format!("{text}\n")).unwrap();
    file
}

fn guarded_service() -> Service {
    Service::start(modelled_serve("").env(VARIABLE, TOKEN))
}

#[test]
fn a_token_works_from_a_file_and_from_the_environment_in_any_pairing() {
    let file = token_file(TOKEN);
    let ways: [&dyn Fn(End) -> End; 2] =
        [&|end| end.arg("--token_file").arg(file.path()), &|end| end.env(VARIABLE, TOKEN)];
    for server_way in ways {
        let service = Service::start(server_way(modelled_serve("")));
        for client_way in ways {
            client_way(service.modelled_client("write_bw -n 5")).run().succeeded();
        }
        service.modelled_client("write_bw").run().failed(1, &["needs a token", "--token_file", VARIABLE]);
    }
}

#[test]
fn a_wrong_token_is_refused_before_any_allocation() {
    let file = token_file(TOKEN);
    for server in [modelled_serve(""), End::rdmaperf("write_bw").modelled()] {
        let service = Service::start(server.arg("--token_file").arg(file.path()));
        service.modelled_client("write_bw").env(VARIABLE, "another").run().failed(1, &["token is wrong"]);
        service.assert_allocated_nothing();
        service.modelled_client("write_bw -n 5").env(VARIABLE, TOKEN).run().succeeded();
    }
}

#[test]
fn an_empty_token_file_does_not_open_the_server() {
    let file = token_file("");
    modelled_serve(&format!("-p {} --token_file", free_port())).arg(file.path()).run().failed(2, &["empty"]);
}

#[test]
fn the_token_is_never_sent_and_an_old_answer_is_worthless() {
    let mut service = guarded_service();
    let client = End::rdmaperf("write_bw -n 5").modelled().env(VARIABLE, TOKEN);
    let (client, sent) = run_relayed(client, &service, |_| {});
    client.succeeded();
    assert_eq!(position(&sent, TOKEN), None);

    let mut stream = service.connect();
    stream.write_all(&sent).unwrap();
    service.process.wait_for_text("token is wrong");
    assert_eq!(service.process.model_log().all("mr").len(), 1);
}

#[test]
fn a_client_cannot_name_a_file_on_the_server() {
    let (service, file) = (Service::modelled(""), NamedTempFile::new().unwrap());
    file.as_file().set_len(1 << 20).unwrap();
    service
        .modelled_client("write_bw")
        .arg("--peer_mem")
        .arg(file.path())
        .run()
        .failed(2, &["--peer_mem", "hugepages"]);
    let run = service.modelled_client("write_bw -n 5").arg("--mmap").arg(file.path()).run().succeeded();
    assert_eq!(run.report()["remote/memory"], "host");
    assert_ne!(run.report()["local/memory"], "host");
}

#[test]
fn a_client_cannot_read_outside_the_ports_counter_folders() {
    // An honest client checks its own -W, so the relay swaps in a name of the same length.
    const HONEST: &str = "counters/port_xmit_data";
    const OUTSIDE: &str = "counters/../../../other";
    let sysfs = TempDir::new().unwrap();
    fs::create_dir_all(sysfs.path().join("ports/1/counters")).unwrap();
    for name in [HONEST, OUTSIDE] {
        fs::write(sysfs.path().join("ports/1").join(name), "5\n").unwrap();
    }
    let service = Service::start(modelled_serve("").env("MODEL_SYSFS", sysfs.path()));
    let remote_deltas = |name: &str| {
        let client = End::rdmaperf("write_bw -n 5 -W").arg(HONEST).json().modelled().env("MODEL_SYSFS", sysfs.path());
        let (client, sent) = run_relayed(client, &service, |bytes| {
            while let Some(at) = position(bytes, HONEST).filter(|_| name != HONEST) {
                bytes[at..at + HONEST.len()].copy_from_slice(name.as_bytes());
            }
        });
        assert!(position(&sent, name).is_some());
        let counters = client.succeeded().report().result().list("counters/remote");
        counters
            .iter()
            .filter(|counter| counter["name"] == name)
            .filter_map(|counter| counter["delta"].as_u64())
            .count()
    };
    assert_eq!([remote_deltas(HONEST), remote_deltas(OUTSIDE)], [1, 0]);
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_client_beyond_loopback_needs_a_token_or_an_open_server() {
    require_guest();
    let distant_client = |service: &Service| {
        End::rdmaperf(&format!("write_bw -n 5 -u 20 -d rxe0 --peer_dev rxe1 -p {} {}", service.port, ADDRESSES[1]))
    };
    let closed = Service::start(End::rdmaperf("serve"));
    distant_client(&closed).run().failed(1, &["only loopback", "--token_file", "--open"]);
    distant_client(&Service::start(End::rdmaperf("serve --open"))).run().succeeded();
    let guarded = Service::start(End::rdmaperf("serve").env(VARIABLE, TOKEN));
    distant_client(&guarded).env(VARIABLE, TOKEN).run().succeeded();

    for beyond_loopback in ["-R", &format!("--bind_source_ip {}", ADDRESSES[1])] {
        End::rdmaperf("serve").args(beyond_loopback).run().failed(2, &["--token_file", "--open"]);
    }
}
