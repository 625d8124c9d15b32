//! Accepts a cluster. Every rank is a member, which serves the others and writes when told to; rank 0 also coordinates.

mod coordinator;
mod member;
mod muster;

use std::thread;

use super::Accept;
use crate::analysis::cluster::schedule::Pattern;
use crate::control::auth::TOKEN_VARIABLE;
use crate::error::{Result, refuse};
use crate::host::launcher::Launch;
use crate::host::{self, affinity};
use crate::plan::Affinity;
use crate::workflows::Exit;
use crate::workflows::benchmark::Peer;

pub fn run(accept: &Accept, launch: &Launch, pattern: Option<Pattern>, open: bool) -> Result<Exit> {
    if accept.template.contact.token.is_none() && !open && !launch.is_on_one_host() {
        refuse!(
            "ranks on several hosts let strangers register memory. Give all of them one token, with --token_file or \
             {TOKEN_VARIABLE} (for mpirun, add `-x {TOKEN_VARIABLE}`), or say --open."
        );
    }
    let Peer::Server(first_host) = &accept.template.peer else {
        refuse!("the launcher does not say where rank 0 runs. Give its name, as in `rdmaperf accept HOST`.");
    };
    // A launcher binds a rank to one core or socket, and a rank drives the NICs of every socket.
    if accept.template.placement.affinity == Affinity::Automatic {
        affinity::use_every_cpu();
    }
    host::allow_most_open_files();
    if launch.rank != 0 {
        // Only rank 0 gives the verdict, because a launcher ends the job at the first other status.
        return member::run(accept, launch, first_host, open).map(|()| Exit::Done);
    }
    let coordinator = coordinator::Coordinator::new(accept, launch, open)?;
    thread::scope(|scope| {
        // What goes wrong there reaches the coordinator as it would from any member.
        scope.spawn(|| member::run(accept, launch, "127.0.0.1", open));
        coordinator.run(pattern)
    })
}
