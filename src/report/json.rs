//! The `--json` document of a single test. Its keys are a promise to users, so they are spelled out here and not derived from types.

use serde_json::{Value, json};

use crate::fabric::Port;
use crate::measurement::saved::{Conclusion, End, Figures};
use crate::measurement::{DataCheck, Direction, Endpoint, Finding, Readiness, Row, Setup};
use crate::plan::{Length, Pacer, Plan, Rate, Role, Sizes, Verb};
use crate::units::BandwidthUnit;

/// The body of a single test's document.
pub struct Run<'a> {
    pub plan: &'a Plan,
    pub role: Role,
    pub loopback: bool,
    /// `None` if the run ended before the ends were connected.
    pub setup: Option<&'a Setup>,
    /// What is known of this end even then.
    pub unconnected: End,
    pub rows: &'a [Row],
    /// One for each row.
    pub figures: &'a [Figures],
    pub notes: &'a [String],
    pub findings: &'a [Finding],
    pub conclusion: Option<&'a Conclusion>,
}

impl Run<'_> {
    pub fn to_json(&self) -> Value {
        json!({
            "tool": self.plan.tool.to_string(),
            "role": self.role.name(),
            "loopback": self.loopback,
            "dialect": self.setup.map(|setup| if setup.native_dialect { "rdmaperf" } else { "perftest" }),
            "plan": plan(self.setup.map_or(self.plan, |setup| &setup.plan)),
            "settings": self.setup.map(settings),
            "local": self.setup.map_or(json!(self.unconnected), |setup| endpoint(&setup.local, Some(&setup.local_readiness))),
            "remote": self.setup.map(|setup| match setup.native_dialect {
                true => endpoint(&setup.remote, setup.remote_readiness.as_ref()),
                false => json!({ "version": setup.remote.version }),
            }),
            "notes": self.notes,
            "results": self.rows.iter().zip(self.figures).map(|(row, figures)| result(row, figures, self.role)).collect::<Vec<_>>(),
            "findings": self.findings,
            "conclusion": self.conclusion,
        })
    }
}

fn gbps(bytes_per_second: f64) -> f64 {
    BandwidthUnit::GigabitsPerSecond.convert(bytes_per_second)
}

/// What was asked for. A null leaves the choice to the device, the size or the peer.
pub(super) fn plan(plan: &Plan) -> Value {
    let tuning = &plan.tuning;
    let timing = match plan.length {
        Length::Timed { duration, margin } => Some((duration.as_secs_f64(), margin.as_secs_f64())),
        Length::Iterations(_) => None,
    };
    let rate = tuning.rate_limit.map(|limit| limit.rate);
    json!({
        "connection": plan.transport.to_string(),
        "atomic_type": (plan.tool.verb == Verb::Atomic).then(|| plan.atomic.to_string()),
        "immediate": plan.immediate,
        "size_bytes": match plan.sizes {
            Sizes::One(size) => Some(size),
            Sizes::Default if !plan.transport.is_datagram() || plan.tool.is_latency() => Some(plan.default_size()),
            _ => None,
        },
        "size_list_bytes": if let Sizes::List(sizes) = &plan.sizes { Some(sizes) } else { None },
        "all_sizes": plan.sizes == Sizes::Sweep,
        "iterations": plan.iterations(),
        "duration_seconds": timing.map(|(duration, _)| duration),
        "margin_seconds": timing.map(|(_, margin)| margin),
        "run_infinitely": plan.endless,
        "queue_pairs": plan.queue_pairs(),
        "queue_pair_list": plan.queue_pair_list,
        "repeat": (plan.repeat > 1).then_some(plan.repeat),
        "threads": tuning.threads,
        "use_old_post_send": tuning.classic_verbs,
        "dual_port": plan.dual_port,
        "bidirectional": plan.bidirectional,
        "reversed": plan.reversed,
        "rdma_cm": plan.rdma_cm,
        "warm_up": plan.warm_up,
        "data_validation": plan.validate_data,
        "tx_depth": plan.effective_tx_depth(),
        "post_list": plan.effective_post_list(),
        "cq_moderation": plan.cq_moderation,
        "rx_depth": tuning.rx_depth,
        "recv_post_list": tuning.recv_post_list,
        "srq": tuning.shared_receive_queue,
        "events": tuning.events,
        "inline_bytes": tuning.inline_bytes,
        "outstanding_reads": tuning.outstanding_reads,
        "mr_per_qp": tuning.region_per_queue_pair,
        "traffic_class": tuning.traffic_class,
        "flow_labels": tuning.flow_labels,
        "service_level": tuning.service_level,
        "hop_limit": tuning.hop_limit,
        "qp_timeout": tuning.qp_timeout,
        "retry_count": tuning.retry_count,
        "latency_gap_us": tuning.latency_gap.map(|gap| gap.as_micros() as u64),
        "rate_limit_gbps": if let Some(Rate::BytesPerSecond(bytes)) = rate { Some(gbps(bytes)) } else { None },
        "rate_limit_pps": if let Some(Rate::MessagesPerSecond(messages)) = rate { Some(messages) } else { None },
        "rate_limit_type": tuning.rate_limit.map(|limit| match limit.pacer {
            Pacer::Software => "SW",
            Pacer::StaticRate => "HW",
            Pacer::PacketPacing => "PP",
        }),
        "burst_size": tuning.rate_limit.and_then(|limit| limit.burst),
    })
}

fn settings(Setup { plan, role, settings, local_readiness: Readiness { binding, .. }, .. }: &Setup) -> Value {
    let gid = settings.gids.first();
    json!({
        "mtu_bytes": settings.mtu,
        "gid_index": gid.map(|entry| entry.index),
        "gid": gid.map(|entry| entry.gid.to_string()),
        "gid_type": gid.map(|entry| entry.kind.to_string()),
        "tx_depth": settings.tx_depth,
        "post_list": settings.post_list,
        "cq_moderation": (!plan.tool.is_latency()).then_some(settings.cq_moderation),
        "rx_depth": plan.receives(*role).then_some(settings.rx_depth),
        "poll_batch": settings.poll_batch,
        "inline_bytes": settings.inline_bytes,
        "outstanding_reads": plan.tool.fetches().then_some(settings.outstanding_reads),
        "relaxed_ordering_requested": settings.relaxed_ordering,
        "lock_free": settings.lock_free,
        "ibv_wr": settings.extended_post,
        "extended_cq": settings.extended_poll,
        "thread_cpus": settings.thread_cpus,
        "numa_node": binding.node,
        "binding": binding.summary,
    })
}

fn endpoint(end: &Endpoint, readiness: Option<&Readiness>) -> Value {
    let port = |port: &Port| json!({ "number": port.number, "link_layer": port.link_layer.to_string(), "lid": port.lid, "mtu_bytes": port.mtu });
    let mut described = json!(End::new(end, readiness));
    described["ports"] = end.ports.iter().map(port).collect();
    described
}

fn result(row: &Row, figures: &Figures, role: Role) -> Value {
    let mut result = json!(figures);
    let direction = |&direction: &Direction| {
        let mut rates = json!(Figures { counters: None, ..Figures::from(&row.only(direction)) });
        rates["from"] = json!(if direction.from == role { "local" } else { "remote" });
        rates["second_port_messages"] = json!(direction.traffic.second_port_messages);
        rates
    };
    if row.latency.is_none() {
        result["directions"] = row.directions.iter().map(direction).collect();
    }
    result["queue_pairs"] = json!(row.queue_pairs);
    result["partial"] = json!(row.partial);
    result["lost_messages"] = json!(row.lost_messages);
    result["cpu_percent"] = json!(row.local.cpu_percent);
    result["data_validation"] = json!(row.check.as_ref().map(data_check));
    result
}

fn data_check(check: &DataCheck) -> Value {
    json!({
        "checked_messages": check.checked_messages,
        "bad_messages": check.bad_messages,
        "first_mismatch": check.first_mismatch.map(|at| json!({
            "queue_pair": at.queue_pair,
            "message": at.message,
            "offset_bytes": at.offset,
            "expected": at.expected,
            "found": at.found,
        })),
    })
}
