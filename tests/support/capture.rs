//! RoCE v2 packets as they cross the guest's veth pair.

use std::fs;

use tempfile::TempDir;

use super::end::End;
use super::process::Running;
use super::rxe::Rxe;

pub struct Capture {
    tcpdump: Running,
    directory: TempDir,
}

#[derive(Debug)]
pub struct Packet {
    pub ip_version: u8,
    pub traffic_class: u8,
    pub source_port: u16,
    /// The first byte of the base transport header.
    pub opcode: u8,
}

impl Capture {
    /// Records the next `count` packets that `sender` transmits.
    #[track_caller]
    pub fn start(sender: Rxe, count: usize) -> Self {
        let directory = TempDir::new().unwrap();
        let mut tcpdump = End::program("tcpdump -Z root -n -s 128 -Q out --immediate-mode")
            .args(&format!("-i {} -c {count} -w", sender.netdev()))
            .arg(directory.path().join("packets"))
            .args("udp dst port 4791")
            .spawn();
        tcpdump.wait_for_text("listening on");
        Self { tcpdump, directory }
    }

    #[track_caller]
    pub fn finish(self) -> Vec<Packet> {
        const FILE_HEADER: usize = 24;
        const RECORD_HEADER: usize = 16;
        self.tcpdump.finish().succeeded();
        let file = fs::read(self.directory.path().join("packets")).unwrap();
        let mut records = &file[FILE_HEADER..];
        let mut packets = Vec::new();
        while let Some((header, rest)) = records.split_first_chunk::<RECORD_HEADER>() {
            let length = u32::from_ne_bytes(header[8..12].try_into().unwrap());
            let (frame, later) = rest.split_at(length as usize);
            packets.push(Packet::parse(frame));
            records = later;
        }
        assert!(!packets.is_empty(), "the capture is empty");
        packets
    }
}

impl Packet {
    fn parse(ethernet_frame: &[u8]) -> Self {
        let ip = &ethernet_frame[14..];
        let ip_version = ip[0] >> 4;
        let (traffic_class, udp) = match ip_version {
            4 => (ip[1], &ip[20..]),
            _ => (ip[0] << 4 | ip[1] >> 4, &ip[40..]),
        };
        Self { ip_version, traffic_class, source_port: u16::from_be_bytes([udp[0], udp[1]]), opcode: udp[8] }
    }
}
