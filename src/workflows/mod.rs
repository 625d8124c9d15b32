//! What each command does, from validated settings to an exit status.

pub mod accept;
pub mod benchmark;
mod client;
pub mod compare;
pub mod console;
pub mod inspect;
pub mod links;
mod loopback;
pub mod manual;
mod progress;
mod recorder;
pub mod report;
pub mod serve;
mod server;
pub mod sink;
mod trial;
pub mod version;

use std::net::IpAddr;
use std::time::Duration;

use crate::control::auth::Token;
use crate::error::{Error, ErrorKind};
use crate::host::signals::INTERRUPTED_EXIT_CODE;
use crate::plan::Limits;

/// How the two ends find and trust each other.
#[derive(Clone)]
pub struct Contact {
    pub port: u16,
    /// The client's source address, or the one that a server listens on.
    pub bind_address: Option<String>,
    pub ipv6_only: bool,
    pub over_rdma_cm: bool,
    pub skip_greeting: bool,
    pub connect_timeout: Duration,
    pub token: Option<Token>,
    pub limits: Limits,
}

impl Contact {
    fn bind_ip(&self) -> Result<Option<IpAddr>, Error> {
        let resolve =
            |name: &String| client::resolve(name, self.port, self.ipv6_only).map(|addresses| addresses[0].ip());
        self.bind_address.as_ref().map(resolve).transpose()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    BadUsage = 2,
    BelowMark = 3,
    Interrupted = INTERRUPTED_EXIT_CODE,
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Usage => Self::BadUsage,
            ErrorKind::Failed | ErrorKind::Peer | ErrorKind::PeerInterrupted => Self::Failed,
            ErrorKind::Interrupted => Self::Interrupted,
        }
    }
}
