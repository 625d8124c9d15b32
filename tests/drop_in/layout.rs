//! The header, the table and `--out_json`, byte for byte but for the figures.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::linked::{self, modelled};
use crate::support::process::Finished;

/// Rules become `---`, and the lines that depend on the host or on chance are left out.
fn skeleton(end: &Finished) -> Vec<String> {
    let varies = |line: &&str| line.starts_with(" NUMA node       : ") || line.contains(" address: LID 0000 QPN 0x");
    end.stdout.lines().filter(|line| !varies(line)).map(|line| line.replace(&"-".repeat(87), "---")).collect()
}

/// The row's fields as printed, once their numbers of decimals have been checked.
#[track_caller]
fn fields<const N: usize>(end: &Finished, decimals: [usize; N]) -> [&str; N] {
    let fields: Vec<_> = end.stdout.lines().nth_back(1).unwrap().split_whitespace().collect();
    let printed: Vec<_> = fields.iter().map(|field| field.split_once('.').map_or(0, |(_, rest)| rest.len())).collect();
    assert_eq!(printed, decimals);
    fields.try_into().unwrap()
}

const GID: &str = " GID: 00:00:00:00:00:00:00:00:00:00:255:255:127:00:00:01";

#[test]
fn a_bandwidth_test() {
    let run = modelled("ib_write_bw -s 1024 -n 200").run();
    let [_, _, peak, average, rate] = fields(&run.client, [0, 0, 2, 2, 6]);
    let row = format!(" 1024       200              {peak:7}            {average:7}\t\t     {rate}");
    let mut expected = vec![
        "---",
        "                    RDMA_Write BW Test",
        " Dual-port       : OFF\t\tDevice         : model0",
        " Number of qps   : 1\t\tTransport type : IB",
        " Connection type : RC\t\tUsing SRQ      : OFF",
        " PCIe relax order: ON\t\tLock-free      : OFF",
        " ibv_wr* API     : OFF\t\tUsing Enhanced Reorder      : OFF",
        " TX depth        : 128",
        " CQ Moderation   : 100",
        " CQE Poll Batch  : 16",
        " Mtu             : 4096[B]",
        " Link type       : Ethernet",
        " GID index       : 0",
        " Max inline data : 0[B]",
        " rdma_cm QPs\t : OFF",
        " Data ex. method : Ethernet",
        "---",
        GID,
        GID,
        "---",
        " #bytes     #iterations    BW peak[MiB/sec]    BW average[MiB/sec]   MsgRate[Mpps]",
        &row,
        "---",
    ];
    assert_eq!(skeleton(&run.client), expected);

    let stars = "*".repeat(36);
    expected.retain(|line| !line.starts_with(" TX depth"));
    expected.splice(..0, ["", &stars, "* Waiting for client to connect... *", &stars]);
    assert_eq!(skeleton(&run.server), expected);
}

#[test]
fn a_latency_test() {
    let client = modelled("ib_read_lat -s 1024 -n 200").run().client;
    let [_, _, min, max, typical, mean, stdev, p99, p99_9] = fields(&client, [0, 0, 2, 2, 2, 2, 2, 2, 2]);
    let lines = skeleton(&client);
    assert_eq!(lines[1], "                    RDMA_Read Latency Test");
    assert_eq!((client.header("TX depth"), client.header("Outstand reads")), ("1", "16"));
    assert_eq!(
        lines[lines.len() - 3..],
        [
            " #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    t_stdev[usec]   \
             99% percentile[usec]   99.9% percentile[usec] ",
            &format!(
                " 1024    200          {min:7}        {max:7}      {typical:7}  \t       {mean:7}     \t{stdev:7}\
                 \t\t{p99:7} \t\t{p99_9:7}"
            ),
            "---"
        ]
    );
}

#[test]
fn a_timed_latency_test() {
    let client = modelled("ib_read_lat -s 64 -D 0.2").run().client;
    let [_, count, mean, rate] = fields(&client, [0, 0, 2, 2]);
    assert!(client.stdout.contains(&format!(
        " #bytes        #iterations       t_avg[usec]    tps average\n 64            {count}            {mean:7}        {rate:7}\n"
    )));
}

#[test]
fn the_address_lines_describe_each_queue_pair_alike_at_both_ends() {
    let run = modelled("ib_read_bw -n 10 -q 3").run();
    let addresses = |end: &Finished, prefix: &str| -> Vec<String> {
        end.stdout.lines().filter_map(|line| line.strip_prefix(prefix)).map(String::from).collect()
    };
    let local = addresses(&run.server, " local address: ");
    assert_eq!(local.len(), 3);
    assert_eq!(local, addresses(&run.client, " remote address: "));
    assert!(local[0].split(' ').step_by(2).eq(["LID", "QPN", "PSN", "OUT", "RKey", "VAddr"]));
}

#[test]
#[ignore = "needs Soft-RoCE: run scripts/test"]
fn a_send_server_shows_its_receive_queue() {
    let run = linked::pair("ib_send_lat -n 20 -r 10").on_soft_roce().run();
    assert!(run.server.stdout.contains("\n                    Send Latency Test\n"));
    assert!(run.server.stdout.contains("\n RX depth        : 10\n Mtu "));
}

/// The client, and the text of the file that it left under the default name.
fn out_json(line: &str) -> (Finished, String) {
    let folder = TempDir::new().unwrap();
    let in_folder = format!("env -C {}", folder.path().display());
    let run = modelled(line).with_client(|end| end.arg("--out_json").under(&in_folder)).run();
    (run.client, fs::read_to_string(folder.path().join("perftest_out.json")).unwrap())
}

#[track_caller]
fn assert_keys(text: &str, test_info: &str, results: &str) {
    let expected = format!(
        "test_info test Dual_port Device Number_of_qps Transport_type Connection_type Using_SRQ PCIe_relax_order \
         ibv_wr_API {test_info} rdma_cm_QPs Use_ROCm_memory Use_MUSA_memory Data_ex_method \
         results MsgSize n_iterations {results}"
    );
    let keys: Vec<_> = text.lines().filter_map(|line| line.strip_prefix('"')?.split_once("\": ")).collect();
    assert_eq!(keys.iter().map(|(key, _)| *key).collect::<Vec<_>>().join(" "), expected);
}

#[track_caller]
fn results(text: &str) -> Vec<f64> {
    let document: Value = serde_json::from_str(text).unwrap();
    document["results"].as_object().unwrap().values().map(|value| value.as_f64().unwrap()).collect()
}

#[test]
fn out_json_has_one_key_to_a_line_and_the_rows_figures() {
    let (client, text) = out_json("ib_write_bw -n 200");
    assert_keys(&text, "TX_depth CQ_Moderation Mtu Link_type GID_index Max_inline_data", "BW_peak BW_average MsgRate");
    assert!(text.contains("\n\"test\": \"RDMA_Write_BW_Test\",\n") && text.contains("\n\"Mtu\": 4096,\n"));
    assert_eq!(results(&text), client.rows().concat());

    let (client, text) = out_json("ib_read_lat -n 200");
    let figures = "t_min t_max t_typical t_avg t_stdev percentile_99 percentile_99.9";
    assert_keys(&text, "TX_depth Mtu Link_type GID_index Outstand_reads", figures);
    assert_eq!(results(&text), client.rows().concat());
}

#[test]
fn after_a_sweep_out_json_still_has_one_average_and_json_has_every_size() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("named.json");
    let pair = modelled("ib_write_bw -a -n 5 --report_gbits");
    let client = pair.with_client(|end| end.args("--out_json --out_json_file").arg(&file).json()).run().client;
    let text = fs::read_to_string(file).unwrap();
    assert_eq!(text.matches("BW_average").count(), 1);
    assert_eq!(results(&text)[..2], [8388608.0, 5.0]);
    assert_eq!(client.report().list("results").len(), 23);
}
