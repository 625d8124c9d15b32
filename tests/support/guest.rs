//! Changes to the guest that undo themselves when dropped.

use std::sync::atomic::{AtomicU8, Ordering};

use super::end::End;
use super::pair::Pair;
use super::rxe::CLIENT;

/// Of rxe0 and rxe1.
pub const ADDRESSES: [&str; 2] = ["10.77.0.1", "10.77.0.2"];

/// Outside the guest, an address or an interface may be somebody's.
pub fn require_guest() {
    CLIENT.netdev();
}

#[track_caller]
pub fn shell(script: &str) -> String {
    require_guest();
    End::program("sh -ec").arg(script).run().succeeded().stdout
}

#[must_use = "the change ends when this is dropped"]
pub struct Change {
    undo: String,
}

impl Change {
    #[track_caller]
    pub fn new(apply: &str, undo: &str) -> Self {
        shell(apply);
        Self { undo: undo.into() }
    }
}

impl Drop for Change {
    fn drop(&mut self) {
        let undone = End::program("sh -ec").arg(&self.undo).run();
        if !std::thread::panicking() {
            undone.succeeded();
        }
    }
}

/// Two more devices on a link of their own, which a test may ruin: an interface that goes
/// down loses its routes and reorders its GIDs. Each array has the client's entry first.
pub struct SpareLink {
    pub netdevs: [String; 2],
    pub devices: [String; 2],
    pub addresses: [String; 2],
    _existence: Change,
}

impl SpareLink {
    pub fn new() -> Self {
        static NEXT: AtomicU8 = AtomicU8::new(1);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let netdevs = [0, 1].map(|end| format!("spare{number}_{end}"));
        let devices = netdevs.each_ref().map(|netdev| format!("rxe_{netdev}"));
        let addresses = [1, 2].map(|host| format!("10.78.{number}.{host}"));
        let mut network = format!("link add {} mtu 4200 type veth peer name {} mtu 4200\n", netdevs[0], netdevs[1]);
        let (mut add_devices, mut remove_devices, mut remove_rules) = (String::new(), String::new(), String::new());
        // As in `scripts/rxe-guest`, rules send traffic between two local addresses across the pair.
        for (end, other) in [(0, 1), (1, 0)] {
            let (netdev, table) = (&netdevs[end], 1000 + 2 * usize::from(number) + end);
            let rule = format!("pref 20 iif lo oif {netdev} lookup {table}");
            network += &format!("address add {}/24 dev {netdev}\nlink set {netdev} up\n", addresses[end]);
            network += &format!("route add {} dev {netdev} table {table}\nrule add {rule}\n", addresses[other]);
            add_devices += &format!("rdma link add {} type rxe netdev {netdev}\n", devices[end]);
            remove_devices += &format!("rdma link delete {}\n", devices[end]);
            remove_rules += &format!("rule del {rule}\n");
        }
        let existence = Change::new(
            &format!("printf '{network}' | ip -batch -; {add_devices}"),
            &format!("{remove_devices}printf '{remove_rules}link del {}\n' | ip -batch -", netdevs[0]),
        );
        Self { netdevs, devices, addresses, _existence: existence }
    }

    pub fn carrying(&self, pair: Pair<End>) -> Pair<End> {
        let [client, server] = self.devices.each_ref().map(|device| format!("-d {device} -u 20"));
        pair.with_client(|end| end.args(&client)).with_server(|end| end.args(&server))
    }
}

/// Devices that all reach one another, through a bridge.
pub struct Switch {
    pub netdevs: Vec<String>,
    pub devices: Vec<String>,
    _existence: Change,
}

impl Switch {
    pub fn with_ports(count: u8) -> Self {
        let netdevs: Vec<_> = (1..=count).map(|port| format!("host{port}")).collect();
        let devices: Vec<_> = netdevs.iter().map(|netdev| format!("rxe_{netdev}")).collect();
        let (mut network, mut add, mut remove) =
            ("link add switch up type bridge\n".to_owned(), String::new(), String::new());
        for ((netdev, device), port) in netdevs.iter().zip(&devices).zip(1..) {
            let rule = format!("pref 20 iif lo oif {netdev} lookup {}", 2000 + port);
            network += &format!(
                "link add {netdev} up mtu 4200 type veth peer name port{port} mtu 4200\nlink set port{port} up master switch\n\
                 address add 10.79.0.{port}/24 dev {netdev}\nroute add 10.79.0.0/24 dev {netdev} table {}\nrule add {rule}\n",
                2000 + port
            );
            add += &format!("rdma link add {device} type rxe netdev {netdev}\n");
            remove += &format!("rdma link delete {device}; ip rule del {rule}; ip link del {netdev}\n");
        }
        let existence =
            Change::new(&format!("printf '{network}' | ip -batch -; {add}"), &format!("{remove}ip link del switch"));
        Self { netdevs, devices, _existence: existence }
    }
}
