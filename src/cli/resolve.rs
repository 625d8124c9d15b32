//! Turns flags into settings, once all of them are known, so that their order cannot matter.

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use super::flags::{AffinityFlags, Flags, LimitFlags, ListenFlags};
use super::{payload, values};
use crate::control::Request;
use crate::control::auth::{TOKEN_VARIABLE, Token};
use crate::error::{Error, Result, refuse};
use crate::host::clock::Clock;
use crate::plan::{
    Affinity, Length, Limits, MemoryKind, Pacer, PeerPlacement, Placement, Plan, Rate, RateLimit, ShapeOption, Sizes,
    Tool, Tuning,
};
use crate::report::{Figure, Style};
use crate::units::{BandwidthUnit, KIB};
use crate::workflows::Contact;
use crate::workflows::benchmark::{Benchmark, JsonTarget, Outputs, Peer};

const USUAL_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const USUAL_INTERVAL: Duration = Duration::from_secs(5);

pub fn benchmark(tool: Tool, as_perftest: bool, flags: Flags, mut notes: Vec<String>) -> Result<Benchmark> {
    check_companions(&flags, tool)?;
    let plan = plan(&flags, tool);
    let is_server = flags.host.is_none() && !flags.test.loopback;
    plan.check()?;
    notes.extend(overruled(&flags, &plan, is_server));
    let (given, outputs) = (given(&flags), outputs(&flags, as_perftest)?);
    let Flags { host, test, queues, path, control, memory, cuda, report, .. } = flags;
    let placement = Placement {
        device: path.ib_dev,
        port: path.ib_port,
        mtu: path.mtu,
        gid_index: path.gid_index,
        ipv6_gid: path.ipv6,
        pkey_index: path.pkey_index.unwrap_or(0),
        dlid: path.dlid,
        link_layer: path.force_link,
        memory: match memory.mmap {
            Some(path) => MemoryKind::File { path, offset: memory.mmap_offset.unwrap_or(0) },
            None if memory.use_hugepages => MemoryKind::HugePages,
            None => MemoryKind::Host,
        },
        on_demand_paging: memory.odp,
        payload: memory.payload_file_path.as_deref().map(payload::load).transpose()?,
        affinity: affinity(flags.affinity)?,
        completion_vector: queues.vector.unwrap_or(0),
        lock_free: queues.no_lock,
        counters: report.report_counters.unwrap_or_default().0,
        measure_cpu: report.cpu_util,
        keep_samples: report.report_histogram || report.report_unsorted,
        wait_before_destroy: test.wait_destroy.unwrap_or_default(),
    };
    let contact = Contact {
        over_rdma_cm: control.rdma_cm || control.comm_rdma_cm,
        skip_greeting: control.dont_xchg_versions,
        connect_timeout: control.connect_timeout.unwrap_or(USUAL_CONNECT_TIMEOUT),
        // A server for one run must keep working with stock clients, whatever is in the environment.
        ..contact(control.listen, &flags.limits, !is_server)?
    };
    let (device, port) = path.peer_dev.map_or((None, None), |(device, port)| (Some(device), port));
    Ok(Benchmark {
        request: Request { plan, placement: PeerPlacement { device, port, huge_pages: memory.peer_mem } },
        given,
        placement,
        peer: host.map_or(if test.loopback { Peer::Loopback } else { Peer::AwaitClient }, Peer::Server),
        contact,
        outputs,
        notes,
        wants_cuda: cuda.use_cuda.is_some() || cuda.use_cuda_bus_id.is_some(),
        dry_run: test.dry_run,
    })
}

/// Refuses an option whose companion is missing, or that another contradicts.
fn check_companions(flags: &Flags, tool: Tool) -> Result<()> {
    let Flags { host, test, path, control, memory, cuda, rate, report, .. } = flags;
    let is_server = host.is_none() && !test.loopback;
    let has_gpu = cuda.use_cuda.is_some() || cuda.use_cuda_bus_id.is_some();
    let shapes_gpu = cuda.use_cuda_dmabuf || cuda.use_cuda_pcie_mapping || cuda.cuda_mem_type.is_some();
    let shapes_rate = rate.rate_units.is_some() || rate.rate_limit_type.is_some() || rate.burst_size.is_some();
    let memories = [memory.use_hugepages, memory.mmap.is_some(), has_gpu].into_iter().filter(|&given| given).count();
    let ungreeted = control.dont_xchg_versions;
    let mistakes = [
        (test.loopback && host.is_some(), "--loopback runs both ends here. Leave out the host, or --loopback."),
        (
            is_server && (path.peer_dev.is_some() || memory.peer_mem.is_some()),
            "--peer_dev and --peer_mem are for a client. Give a host, or --loopback.",
        ),
        (
            ungreeted && (test.loopback || control.rdma_cm || control.comm_rdma_cm),
            "--dont_xchg_versions is for a perftest peer over TCP. Leave it out with --loopback, -R and -z.",
        ),
        (
            ungreeted && control.listen.token_file.is_some(),
            "--dont_xchg_versions leaves no room for a token. Leave it out, or --token_file.",
        ),
        (memory.mmap_offset.is_some() && memory.mmap.is_none(), "--mmap-offset needs --mmap FILE."),
        (memories > 1, "--use_hugepages, --mmap and --use_cuda each choose the memory. Give one of them."),
        (
            shapes_gpu && !has_gpu,
            "--use_cuda_dmabuf, --use_cuda_pcie_mapping and --cuda_mem_type need a GPU. Add --use_cuda=0.",
        ),
        (
            shapes_rate && rate.rate_limit.is_none(),
            "--rate_units, --rate_limit_type and --burst_size need --rate_limit RATE.",
        ),
        (
            test.data_validation && memory.payload_file_path.is_some(),
            "--data_validation sends payloads of its own. Leave out --payload_file_path.",
        ),
        (report.report_per_port && !path.dualport, "--report-per-port needs -O (--dualport)."),
        (
            tool.is_latency() && report.output.is_some_and(|figure| figure != Figure::Latency),
            "a latency test has only --output=latency.",
        ),
        (
            !tool.is_latency() && report.output == Some(Figure::Latency),
            "a bandwidth test has only --output=bandwidth and --output=message_rate.",
        ),
    ];
    mistakes.iter().find(|(made, _)| *made).map_or(Ok(()), |(_, advice)| Err(Error::usage(advice)))
}

/// A note for each option that perftest accepts here, but that decides nothing.
fn overruled(flags: &Flags, plan: &Plan, is_server: bool) -> impl Iterator<Item = String> {
    let Flags { test, queues, path, control, report, limits, .. } = flags;
    let is_timed = plan.iterations().is_none();
    let has_receive_options = queues.rx_depth.is_some() || queues.recv_post_list.is_some();
    let has_limits = limits.max_qps.is_some() || limits.max_buffer_bytes.is_some() || limits.max_duration.is_some();
    let cases = [
        (test.all && test.size.is_some(), "-a runs every size, so -s has no effect."),
        (is_timed && test.iters.is_some(), "The run is timed, so -n has no effect."),
        (
            test.margin.is_some() && test.run_infinitely,
            "--run_infinitely counts every interval whole, so -f has no effect.",
        ),
        (test.margin.is_some() && !is_timed && !is_server, "-f has no effect without -D."),
        (
            path.tos.zip(path.tclass).is_some_and(|(tos, tclass)| tos != tclass),
            "-T and --tclass set the same byte; -T counts with -R, and --tclass without.",
        ),
        (
            control.rdma_cm && path.pkey_index.is_some(),
            "With -R, the address decides the partition, so --pkey_index has no effect.",
        ),
        (
            control.rdma_cm && (path.gid_index.is_some() || path.ipv6),
            "With -R, the address decides the GID; the header shows which.",
        ),
        // On a server, these depend on what the client turns out to ask for.
        (
            !is_server && has_receive_options && !plan.uses_receives() && !plan.tool.fetches(),
            "A plain write takes no receive, so -r and --recv_post_list have no effect.",
        ),
        (!is_server && queues.vector.is_some() && !queues.events, "--vector has no effect without -e."),
        (
            !is_server && report.report_both && !test.bidirectional && !plan.tool.is_latency(),
            "--report-both has no effect without -b.",
        ),
        (!is_server && has_limits, "The --max options limit a server's clients, and have no effect on a client."),
    ];
    cases.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned())
}

fn plan(flags: &Flags, tool: Tool) -> Plan {
    let Flags { test, queues, path, rate, memory, .. } = flags;
    let usual = Plan::new(tool);
    let length = match test.duration {
        interval if test.run_infinitely => {
            Length::Timed { duration: interval.unwrap_or(USUAL_INTERVAL), margin: Duration::ZERO }
        }
        Some(duration) => {
            Length::Timed { duration, margin: test.margin.unwrap_or(Duration::from_secs(duration.as_secs() / 4)) }
        }
        None => test.iters.map_or(usual.length, Length::Iterations),
    };
    let rate_limit = rate.rate_limit.map(|number| RateLimit {
        rate: rate
            .rate_units
            .unwrap_or(values::GIGABITS)
            .0
            .map_or(Rate::MessagesPerSecond(number), |bytes| Rate::BytesPerSecond(number * bytes)),
        pacer: rate.rate_limit_type.unwrap_or(Pacer::Software),
        burst: rate.burst_size,
    });
    let tuning = Tuning {
        rx_depth: queues.rx_depth,
        recv_post_list: queues.recv_post_list,
        shared_receive_queue: queues.use_srq,
        inline_bytes: queues.inline_size,
        outstanding_reads: queues.outs.filter(|_| tool.fetches()),
        poll_batch: queues.cqe_poll,
        events: queues.events,
        region_per_queue_pair: memory.mr_per_qp,
        strict_ordering: memory.disable_pcie_relaxed,
        traffic_class: if flags.control.rdma_cm { path.tos.or(path.tclass) } else { path.tclass.or(path.tos) },
        flow_labels: path.flow_label.clone().unwrap_or_default().0,
        service_level: path.sl,
        hop_limit: path.hop_limit,
        qp_timeout: path.qp_timeout,
        retry_count: path.retry_count,
        rate_limit,
        latency_gap: test.latency_gap,
    };
    Plan {
        tool,
        atomic: test.atomic_type.unwrap_or(usual.atomic),
        immediate: test.write_with_imm || test.send_with_imm,
        transport: test.connection.unwrap_or(usual.transport),
        sizes: if test.all { Sizes::Sweep } else { test.size.map_or(Sizes::Default, Sizes::One) },
        length,
        endless: test.run_infinitely,
        queue_pairs_per_port: queues.qp.unwrap_or(1),
        dual_port: path.dualport,
        bidirectional: test.bidirectional,
        reversed: test.reversed,
        rdma_cm: flags.control.rdma_cm,
        warm_up: test.perform_warm_up,
        validate_data: test.data_validation,
        tx_depth: queues.tx_depth,
        post_list: queues.post_list.unwrap_or(1),
        cq_moderation: queues.cq_mod.filter(|_| !tool.is_latency()),
        tuning,
    }
}

fn given(flags: &Flags) -> Vec<ShapeOption> {
    let Flags { test, queues, .. } = flags;
    let is_timed = test.duration.is_some() || test.run_infinitely;
    let options = [
        (true, ShapeOption::Tool),
        (test.connection.is_some(), ShapeOption::Connection),
        (test.atomic_type.is_some(), ShapeOption::AtomicType),
        (test.write_with_imm || test.send_with_imm, ShapeOption::Immediate),
        (test.size.is_some() || test.all, ShapeOption::Size),
        (test.iters.is_some() && !is_timed, ShapeOption::Iterations),
        (test.duration.is_some(), ShapeOption::Duration),
        (test.margin.is_some() && is_timed, ShapeOption::Margin),
        (test.run_infinitely, ShapeOption::Endless),
        (queues.qp.is_some(), ShapeOption::QueuePairs),
        (flags.path.dualport, ShapeOption::DualPort),
        (test.bidirectional, ShapeOption::Bidirectional),
        (test.reversed, ShapeOption::Reversed),
        (flags.control.rdma_cm, ShapeOption::RdmaCm),
        (test.perform_warm_up, ShapeOption::WarmUp),
        (test.data_validation, ShapeOption::DataValidation),
        (queues.tx_depth.is_some(), ShapeOption::TxDepth),
        (queues.post_list.is_some(), ShapeOption::PostList),
        (queues.cq_mod.is_some(), ShapeOption::CqModeration),
    ];
    options.into_iter().filter(|(typed, _)| *typed).map(|(_, option)| option).collect()
}

fn outputs(Flags { report, test, .. }: &Flags, as_perftest: bool) -> Result<Outputs> {
    let clock = Clock::get();
    if report.report_cycles && !clock.counts_cycles() && !test.dry_run {
        refuse!("-C (--report-cycles) needs a steady cycle counter, and this machine has none. Leave it out.");
    }
    let unit = |gigabits| if gigabits { BandwidthUnit::GigabitsPerSecond } else { BandwidthUnit::MebibytesPerSecond };
    let style = Style {
        as_perftest,
        unit: unit(report.report_gbits || !as_perftest),
        only: report.output,
        list_sorted: report.report_histogram,
        list_unsorted: report.report_unsorted,
        cycles_per_microsecond: report.report_cycles.then(|| clock.ticks_per_second() / 1e6),
        cpu_util: report.cpu_util,
        both_directions: report.report_both,
        per_port: report.report_per_port,
    };
    Ok(Outputs {
        style,
        json: report
            .json
            .clone()
            .map(|path| if path == Path::new("-") { JsonTarget::StandardOutput } else { JsonTarget::File(path) }),
        perftest_json: report.out_json_file.clone().or(report.out_json.then(|| "perftest_out.json".into())),
        bandwidth_mark: report.limit_bw,
        message_rate_mark: report.limit_msgrate,
        unit_for_perftest: unit(report.report_gbits),
    })
}

pub fn affinity(flags: AffinityFlags) -> Result<Affinity> {
    Ok(match (flags.numa_node, flags.pin_cores, flags.disable_numa) {
        (Some(_), _, true) => {
            refuse!("--numa_node binds to a node, and --disable_numa forbids that. Give one of them.")
        }
        (None, None, true) => Affinity::Disabled,
        (None, None, false) => Affinity::Automatic,
        (node, cpus, _) => Affinity::Chosen { node, cpus: cpus.map(|list| list.0) },
    })
}

/// For TCP with a greeting.
pub fn contact(flags: ListenFlags, limits: &LimitFlags, token_from_environment: bool) -> Result<Contact> {
    let token = match &flags.token_file {
        Some(path) => {
            let token = Token::new(&read_small_file("--token_file", path, 64 * KIB)?);
            Some(token.ok_or_else(|| {
                Error::usage(format!(
                    "--token_file {} is empty. Make a token with `openssl rand -hex 32`.",
                    path.display()
                ))
            })?)
        }
        None => std::env::var_os(TOKEN_VARIABLE)
            .filter(|_| token_from_environment)
            .and_then(|text| Token::new(text.as_bytes())),
    };
    let usual = Limits::default();
    let limits = Limits {
        frame_bytes: limits.max_frame_bytes.unwrap_or(usual.frame_bytes),
        queue_pairs: limits.max_qps.unwrap_or(usual.queue_pairs),
        buffer_bytes: limits.max_buffer_bytes.unwrap_or(usual.buffer_bytes),
        duration: limits.max_duration.unwrap_or(usual.duration),
    };
    let ListenFlags { port, ipv6_addr, bind_source_ip, .. } = flags;
    Ok(Contact {
        port,
        bind_address: bind_source_ip,
        ipv6_only: ipv6_addr,
        over_rdma_cm: false,
        skip_greeting: false,
        connect_timeout: USUAL_CONNECT_TIMEOUT,
        token,
        limits,
    })
}

/// The cap keeps a wrong path, such as a device's, from filling memory.
pub fn read_small_file(option: &str, path: &Path, most: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= most => Ok(bytes),
        Ok(_) => refuse!("{option} {} is larger than {most} bytes. Check the path.", path.display()),
        Err(error) => refuse!("{option} cannot read {}: {error}. Check the path.", path.display()),
    }
}
