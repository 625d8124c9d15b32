//! A server and its client on a TCP port of their own, on the loopback interface.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use super::end::End;
use super::process::{Finished, Running};

pub struct Pair<T> {
    pub server: T,
    pub client: T,
}

impl<T> Pair<T> {
    pub fn both(&self) -> [&T; 2] {
        [&self.server, &self.client]
    }

    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Pair<U> {
        Pair { server: change(self.server), client: change(self.client) }
    }

    pub fn with_server(mut self, change: impl FnOnce(T) -> T) -> Self {
        self.server = change(self.server);
        self
    }

    pub fn with_client(mut self, change: impl FnOnce(T) -> T) -> Self {
        self.client = change(self.client);
        self
    }
}

impl Pair<End> {
    /// A bare server and a client with `options`, both writing JSON.
    pub fn rdmaperf(tool: &str, options: &str) -> Self {
        Self { server: End::rdmaperf(tool).json(), client: End::rdmaperf(tool).args(options).json() }
    }

    pub fn modelled(tool: &str, options: &str) -> Self {
        Self::rdmaperf(tool, options).map(End::modelled)
    }

    pub fn soft_roce(tool: &str, options: &str) -> Self {
        Self::rdmaperf(tool, options).on_soft_roce()
    }

    /// The client gets rxe0 and the server rxe1. The long ACK timeout keeps a stall of the
    /// emulator from causing retransmissions, which would spoil exact packet counts.
    pub fn on_soft_roce(self) -> Self {
        self.with_client(|end| end.args("-d rxe0 -u 20")).with_server(|end| end.args("-d rxe1 -u 20"))
    }

    #[track_caller]
    pub fn start(self) -> Pair<Running> {
        self.start_on("127.0.0.1")
    }

    #[track_caller]
    pub fn start_on(self, loopback_address: &str) -> Pair<Running> {
        let port = free_port();
        let server = self.server.listen(port);
        let client = self.client.args(&format!("-p {port} {loopback_address}"));
        Pair { server, client: client.spawn() }
    }

    /// Runs both ends, which must succeed.
    #[track_caller]
    pub fn run(self) -> Pair<Finished> {
        self.start().finish().succeeded()
    }

    /// Runs both ends, which must each exit with status 1 and say all of `words`.
    #[track_caller]
    pub fn run_to_failure(self, words: &[&str]) -> Pair<Finished> {
        let Pair { server, client } = self.start().finish();
        Pair { client: client.failed(1, words), server: server.failed(1, words) }
    }
}

impl Pair<Running> {
    #[track_caller]
    pub fn finish(self) -> Pair<Finished> {
        Pair { client: self.client.finish(), server: self.server.finish() }
    }
}

impl Pair<Finished> {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        Pair { client: self.client.succeeded(), server: self.server.succeeded() }
    }
}

impl End {
    /// Starts a server and returns once it listens.
    #[track_caller]
    pub fn listen(self, port: u16) -> Running {
        let mut server = self.args(&format!("-p {port}")).spawn();
        // Ask the kernel: stock perftest buffers its banner, and dies of a probing connection.
        server.wait_until("listening", |_| is_listening(port));
        server
    }
}

fn is_listening(port: u16) -> bool {
    const LISTEN: &str = "0A";
    let suffix = format!(":{port:04X}");
    ["/proc/net/tcp", "/proc/net/tcp6"].iter().any(|table| {
        let sockets = fs::read_to_string(table).unwrap_or_default();
        sockets.lines().any(|line| {
            let fields: Vec<_> = line.split_whitespace().collect();
            fields[1].ends_with(&suffix) && fields[3] == LISTEN
        })
    })
}

/// Comes from below the ephemeral range, where no outgoing connection can take it meanwhile.
pub fn free_port() -> u16 {
    const FIRST: u32 = 24_000;
    const COUNT: u32 = 8_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..COUNT).into());
    (0..COUNT)
        .map(|_| (FIRST + NEXT.fetch_add(1, Ordering::Relaxed) % COUNT) as u16)
        .find(|&port| !is_listening(port))
        .expect("no TCP port is free")
}

pub fn loopback_listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}
