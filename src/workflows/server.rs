//! The server's side of a run, and the server that lives for one.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::benchmark::Benchmark;
use super::recorder::Recorder;
use super::{Contact, client};
use crate::control::greeting::{self, Greeting};
use crate::control::tcp::{self, Opening};
use crate::control::{Carrier, Dialect, Link, Native, Request, perftest_opening};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::host::signals;
use crate::plan::{Limits, MemoryKind, PeerPlacement, Placement, Plan, Role};
use crate::report::header::WAITING_BANNER;
use crate::runner::{self, CmListener, CmRoute, Job, LocalPorts, Observer};

const GREETING_PATIENCE: Duration = Duration::from_secs(5);

pub enum Listener {
    Tcp(tcp::Listener),
    RdmaCm(CmListener),
}

pub struct Caller {
    pub carrier: Carrier,
    pub address: SocketAddr,
    pub route: Option<CmRoute>,
}

impl Listener {
    pub fn bind(contact: &Contact) -> Result<Self> {
        let address = contact.bind_ip()?;
        if contact.over_rdma_cm {
            return CmListener::bind(address, contact.port).map(Self::RdmaCm);
        }
        let greeting = Opening { length: greeting::LENGTH, is_valid: |bytes| Greeting::parse(bytes).is_some() };
        tcp::Listener::bind(address, contact.port, if contact.skip_greeting { perftest_opening() } else { greeting })
            .map(Self::Tcp)
    }

    /// For a TCP listener that was left to choose.
    pub fn port(&self) -> u16 {
        if let Self::Tcp(listener) = self { listener.port() } else { 0 }
    }

    /// The outer error ends the listening; the inner one concerns one caller.
    pub fn next_caller(&mut self, check: impl FnMut() -> Result<()>) -> Result<Result<Caller>> {
        Ok(match self {
            Self::Tcp(listener) => {
                listener.next_client(check).map(|(carrier, address)| Ok(Caller { carrier, address, route: None }))?
            }
            Self::RdmaCm(listener) => listener.next_client(check)?.map(|(carrier, route)| Caller {
                carrier,
                address: route.peer,
                route: Some(route),
            }),
        })
    }
}

/// `None` if the caller left without a greeting.
pub fn greet(link: &Link) -> Result<Option<Greeting>> {
    let greeting = greeting::exchange(link, Role::Server, GREETING_PATIENCE)?;
    greeting.iter().try_for_each(|greeting| greeting.check_protocol(Role::Server))?;
    Ok(greeting)
}

/// A test that a server has agreed to, with its device open.
pub struct Assignment {
    plan: Plan,
    placement: Placement,
    pub ports: LocalPorts,
    route: Option<CmRoute>,
}

impl Assignment {
    /// `own` is what the server's command line says; `asked` is what the client says.
    pub fn new(plan: Plan, own: &Placement, asked: &PeerPlacement, route: Option<CmRoute>) -> Result<Self> {
        let mut placement = own.clone();
        if let Some((ours, theirs)) =
            own.device.as_ref().zip(asked.device.as_ref()).filter(|(ours, theirs)| ours != theirs)
        {
            fail!("-d is {ours} on the server, and --peer_dev is {theirs} on the client. Leave out one of them.");
        }
        if let Some((ours, theirs)) = own.port.zip(asked.port).filter(|(ours, theirs)| ours != theirs) {
            fail!(
                "-i is {ours} on the server, and --peer_dev names port {theirs} on the client. Leave out one of \
                 them."
            );
        }
        (placement.device, placement.port) = (placement.device.or(asked.device.clone()), own.port.or(asked.port));
        if own.pkey_index == 0 {
            placement.pkey_index = asked.pkey_index.unwrap_or(0);
        }
        match asked.memory.clone().map(MemoryKind::from) {
            Some(kind) if own.memory == MemoryKind::Host => placement.memory = kind,
            Some(kind) if own.memory.satisfies(&kind) => {}
            Some(kind) => fail!(
                "the server's memory is {}, and --peer_mem is {} on the client. Leave out one of them.",
                own.memory.name_with_gpu(),
                kind.name_with_gpu()
            ),
            None => {}
        }
        let placement = route.as_ref().map_or(Ok(placement.clone()), |route| route.place(&placement, plan.rdma_cm))?;
        Ok(Self { ports: LocalPorts::open(&placement, plan.dual_port)?, plan, placement, route })
    }

    pub fn run(
        &self,
        dialect: &mut dyn Dialect,
        limits: Option<Limits>,
        other_runs: u32,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let job = Job {
            plan: &self.plan,
            role: Role::Server,
            placement: &self.placement,
            ports: &self.ports,
            cm_route: self.route.as_ref(),
            limits,
            other_runs,
        };
        runner::run(&job, dialect, observer)
    }
}

pub fn run_once(benchmark: &Benchmark, recorder: &mut Recorder) -> Result<()> {
    client::check_placement(benchmark).inspect_err(|error| _ = tell_waiting_client(benchmark, error))?;
    let mut listener = Listener::bind(&benchmark.contact)?;
    recorder.show_frame(WAITING_BANNER);
    let (mut dialect, request, route) = loop {
        let Caller { carrier, address, route } = listener.next_caller(|| Ok(()))??;
        let Some(mut dialect) = dialect_of(benchmark, Link::new(carrier)?)? else { continue };
        match dialect.request(&benchmark.request) {
            Ok(request) => break (dialect, request, route),
            Err(error) if !dialect.is_native() => return Err(error),
            // Until it has sent a plan, a caller is a stranger, and cannot end the wait.
            Err(error) => {
                dialect.abort(&error);
                signals::check()?;
                recorder.note(format!("A caller from {} was turned away before it sent a test.", address.ip()));
            }
        }
    };
    // The next client then waits for the next server, and not in this one's backlog.
    drop(listener);
    let Request { plan, placement } = request;
    let own = &benchmark.request.plan;
    let assignment = plan
        .check()
        .and_then(|()| plan.adopted_by(own, &benchmark.given))
        .and_then(|plan| Assignment::new(plan, &benchmark.placement, &placement, route));
    let assignment = assignment.inspect_err(|error| dialect.abort(error))?;
    // A server that was itself told to run for ever does so.
    let limits = Limits {
        duration: if own.endless { Duration::MAX } else { benchmark.contact.limits.duration },
        ..benchmark.contact.limits
    };
    let limits = dialect.is_native().then_some(limits);
    assignment.run(dialect.as_mut(), limits, 0, recorder)
}

/// A client that is already calling learns why there will be no server.
fn tell_waiting_client(benchmark: &Benchmark, error: &Error) -> Result<()> {
    let began = Instant::now();
    let in_time = || {
        if error.kind() == ErrorKind::Failed && began.elapsed() < client::COURTESY {
            Ok(())
        } else {
            Err(error.clone())
        }
    };
    in_time()?;
    let caller = Listener::bind(&benchmark.contact)?.next_caller(in_time)??;
    if let Some(mut dialect) = dialect_of(benchmark, Link::new(caller.carrier)?)? {
        dialect.request(&benchmark.request)?;
        dialect.abort(error);
    }
    Ok(())
}

fn dialect_of(benchmark: &Benchmark, link: Link) -> Result<Option<Box<dyn Dialect>>> {
    let contact = &benchmark.contact;
    if contact.skip_greeting {
        return Ok(Some(benchmark.perftest_dialect(link, None)));
    }
    Ok(match greet(&link)? {
        Some(Greeting::Rdmaperf { .. }) => {
            Some(Box::new(Native::new(link, Role::Server, contact.token.clone(), contact.limits.frame_bytes)))
        }
        // perftest cannot answer a challenge.
        Some(Greeting::Perftest { version }) if contact.token.is_none() => {
            Some(benchmark.perftest_dialect(link, Some(version)))
        }
        _ => None,
    })
}
