//! Against the distribution's perftest over TCP, in both roles, with the same options at each end.

use crate::linked;
use crate::support::end::End;
use crate::support::pair::Pair;
use crate::support::process::Finished;
use crate::support::rxe::IPV6_GID_INDEX;

#[derive(Clone, Copy, PartialEq)]
pub enum Stock {
    Server,
    Client,
}

impl Stock {
    pub fn pair(self, line: &str) -> Pair<End> {
        let (stock, ours) = (End::program(line).args("-F"), End::linked(line));
        let pair = match self {
            Self::Server => Pair { server: stock, client: ours },
            Self::Client => Pair { server: ours, client: stock },
        };
        pair.on_soft_roce()
    }

    /// Our end, then perftest's.
    pub fn sort<T>(self, pair: Pair<T>) -> (T, T) {
        match self {
            Self::Server => (pair.client, pair.server),
            Self::Client => (pair.server, pair.client),
        }
    }

    /// perftest's clock calibration fails now and then in an emulator. Only that earns another try.
    #[track_caller]
    fn run(self, line: &str) -> (Finished, Finished) {
        let attempt = || self.sort(self.pair(line).start().finish());
        let calibrated = |(_, stock): &(Finished, Finished)| !stock.stderr.contains("Correlation coefficient");
        let (ours, stock) = (0..3).map(|_| attempt()).find(calibrated).unwrap_or_else(attempt);
        (ours.succeeded(), stock.succeeded())
    }
}

/// What the first two columns must hold.
enum Rows {
    Counted { size: u64, messages: u64 },
    Timed { size: u64 },
    Sweep { messages: u64 },
}
use Rows::{Counted, Sweep, Timed};

#[track_caller]
fn assert_rows(end: &Finished, expected: &Rows) {
    let (sizes, messages) = match *expected {
        Counted { size, messages } => (vec![size], Some(messages)),
        Timed { size } => (vec![size], None),
        Sweep { messages } => ((1..=23).map(|power| 1 << power).collect(), Some(messages)),
    };
    let rows = end.rows();
    assert_eq!(rows.iter().map(|row| row[0] as u64).collect::<Vec<_>>(), sizes);
    for row in rows {
        assert!(messages.map_or(row[1] > 0.0, |messages| row[1] == messages as f64), "{row:?}");
        // The last column is a rate or a percentile. The others can round to zero on Soft-RoCE.
        assert!(row.iter().all(|figure| figure.is_finite()) && row[row.len() - 1] > 0.0, "{row:?}");
    }
}

#[track_caller]
fn assert_interoperates(role: Stock, line: &str, expected: Rows) {
    let (ours, stock) = role.run(line);
    let (client, server) = role.sort(Pair { client: ours, server: stock });
    assert_rows(&client, &expected);

    let server_is_idle = !line.contains("send_") && !line.contains("write_lat") && !line.contains(" -b");
    match expected {
        // The client measures these alone, and the protocol has no message for its latencies.
        _ if server_is_idle && line.contains("_lat") => {}
        // An idle server is told the last row only.
        _ if server_is_idle => {
            let [told, measured] = [server, client].map(|end| {
                let mut row = end.rows().pop().expect("no row");
                // Where perftest has no peak, our end shows the average.
                row.remove(2);
                row
            });
            assert_eq!(told, measured);
        }
        _ => assert_rows(&server, &expected),
    }
}

macro_rules! in_both_roles {
    ($($name:ident: $line:expr => $rows:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            #[ignore = "needs Soft-RoCE: run scripts/test"]
            fn stock_server() {
                assert_interoperates(Stock::Server, $line, $rows);
            }

            #[test]
            #[ignore = "needs Soft-RoCE: run scripts/test"]
            fn stock_client() {
                assert_interoperates(Stock::Client, $line, $rows);
            }
        }
    )*};
}

in_both_roles! {
    write_bw: "ib_write_bw -s 5000 -n 200" => Counted { size: 5000, messages: 200 };
    read_bw: "ib_read_bw -s 5000 -n 200" => Counted { size: 5000, messages: 200 };
    send_bw: "ib_send_bw -s 5000 -n 200" => Counted { size: 5000, messages: 200 };
    atomic_bw: "ib_atomic_bw -n 200" => Counted { size: 8, messages: 200 };
    write_lat: "ib_write_lat -n 50" => Counted { size: 2, messages: 50 };
    read_lat: "ib_read_lat -n 50" => Counted { size: 2, messages: 50 };
    send_lat: "ib_send_lat -n 50" => Counted { size: 2, messages: 50 };
    atomic_lat: "ib_atomic_lat -n 50" => Counted { size: 8, messages: 50 };

    writes_on_many_qps: "ib_write_bw -s 1024 -n 100 -q 4 --report_gbits" => Counted { size: 1024, messages: 400 };
    sends_on_many_qps: "ib_send_bw -s 1024 -n 100 -q 4" => Counted { size: 1024, messages: 400 };
    writes_both_ways: "ib_write_bw -s 1024 -n 100 -b -q 2" => Counted { size: 1024, messages: 200 };
    reads_both_ways: "ib_read_bw -s 1024 -n 100 -b" => Counted { size: 1024, messages: 100 };
    sends_both_ways: "ib_send_bw -s 1024 -n 100 -b" => Counted { size: 1024, messages: 100 };

    write_sweep: "ib_write_bw -a -n 5" => Sweep { messages: 5 };
    send_sweep: "ib_send_bw -a -n 5" => Sweep { messages: 5 };

    timed_writes: "ib_write_bw -s 1024 -D 2 -f 0" => Timed { size: 1024 };
    timed_sends: "ib_send_bw -s 1024 -D 2 -f 0" => Timed { size: 1024 };
    timed_send_latency: "ib_send_lat -s 64 -D 2 -f 0" => Timed { size: 64 };

    uc_writes: "ib_write_bw -c UC -s 1024 -n 100" => Counted { size: 1024, messages: 100 };
    uc_sends: "ib_send_bw -c UC -s 1024 -n 100" => Counted { size: 1024, messages: 100 };
    ud_sends: "ib_send_bw -c UD -s 1024 -n 100" => Counted { size: 1024, messages: 100 };
    ud_latency: "ib_send_lat -c UD -n 50" => Counted { size: 2, messages: 50 };

    ipv6_gids: &format!("ib_write_bw -s 1024 -n 100 --ipv6 -x {IPV6_GID_INDEX}") => Counted { size: 1024, messages: 100 };
}

/// Both ends are ours, because Debian's perftest takes a skipped greeting for a version that is too old.
#[test]
fn without_the_greeting_two_of_ours_speak_perftests_dialect() {
    for end in linked::modelled("ib_write_bw -n 100 -q 2 --dont_xchg_versions").map(End::json).run().both() {
        assert_eq!(end.report()["dialect"], "perftest");
        assert_rows(end, &Counted { size: 65536, messages: 200 });
    }
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn messages_of_another_size_make_no_row() {
    for (tool, theirs, words) in [
        ("ib_send_bw", "-s 64", ["of 64 bytes", "measuring 65536 bytes"]),
        ("ib_send_bw -c UD -s 1024", "-a", ["of 2 bytes", "measuring 1024 bytes"]),
        ("ib_send_lat", "-s 1", ["of 1 bytes", "measuring 2 bytes"]),
    ] {
        let pair = Stock::Client.pair(&format!("{tool} -n 20")).with_client(|end| end.args(theirs));
        let Pair { server, client: _stock } = pair.start();
        assert!(server.finish().failed(1, &words).rows().is_empty());
    }
}
