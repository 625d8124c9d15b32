//! Changes to the guest's network that undo themselves when dropped.

use super::end::End;
use super::rxe::Rxe;

#[must_use = "the fault ends when this is dropped"]
pub struct Fault {
    undo: String,
}

impl Fault {
    #[track_caller]
    pub fn new(apply: &str, undo: &str) -> Self {
        End::program(apply).run().succeeded();
        Self { undo: undo.into() }
    }

    /// Shapes what `sender` transmits: `Fault::netem(CLIENT, "delay 20ms")`.
    #[track_caller]
    pub fn netem(sender: Rxe, settings: &str) -> Self {
        let netdev = sender.netdev();
        Self::new(
            &format!("tc qdisc add dev {netdev} root netem {settings}"),
            &format!("tc qdisc del dev {netdev} root"),
        )
    }

    /// Drops the RoCE packets on their way to `receiver` that match an nftables expression,
    /// such as `meta length > 1500`; an empty one matches all.
    #[track_caller]
    pub fn drop_packets(receiver: Rxe, matching: &str) -> Self {
        Self::drop_packets_at(receiver.netdev(), matching)
    }

    #[track_caller]
    pub fn drop_packets_at(netdev: &str, matching: &str) -> Self {
        let table = format!("netdev drop_{netdev}");
        Self::new(
            &format!(
                "nft add table {table} ; \
                 add chain {table} arriving {{ type filter hook ingress device {netdev} priority 0 ; }} ; \
                 add rule {table} arriving udp dport 4791 {matching} drop"
            ),
            &format!("nft delete table {table}"),
        )
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        let undone = End::program(&self.undo).run();
        if !std::thread::panicking() {
            undone.succeeded();
        }
    }
}
