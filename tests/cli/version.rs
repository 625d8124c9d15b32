//! `--version` names what this host gives us, and leaves the GPUs alone.

use std::fs;

use crate::support::cuda;
use crate::support::end::End;

const OURS: &str = concat!("rdmaperf ", env!("CARGO_PKG_VERSION"));

#[test]
fn it_gives_ours_the_protocols_and_rdma_cores() {
    let installed = End::program("pkg-config --modversion libibverbs").run().succeeded();
    let release = installed.stdout.trim().splitn(3, '.').last().unwrap();
    for line in ["--version", "-V", "write_bw -V"] {
        let run = End::rdmaperf(line).without_cuda().run().succeeded();
        assert!(run.stdout.starts_with(&format!("{OURS} (protocol ")));
        assert!(run.header("rdma-core").starts_with(&format!("{release} (/")));
        assert_eq!(run.header("CUDA driver"), "none found");
    }
}

#[test]
fn it_asks_the_cuda_driver_without_initialising_it() {
    let run = End::rdmaperf("--version").with_host_page_gpus().env("STANDIN_VERSION", "12040").run().succeeded();
    let file = fs::canonicalize(cuda::folder().join("libcuda.so")).unwrap();
    assert_eq!(run.header("CUDA driver"), format!("12.4 ({})", file.display()));
    // The stand-in logs its exit only after cuInit.
    assert!(run.model_log().all("cuda_exit").is_empty());
}

#[test]
fn the_toolkits_stub_is_not_taken_for_a_driver() {
    let end = End::rdmaperf("--version").with_host_page_gpus().env("STANDIN_FAIL", "cuDriverGetVersion 34");
    let run = end.run().succeeded();
    assert!(run.header("CUDA driver").starts_with("not usable") && run.header("CUDA driver").contains("stub"));
}

#[test]
fn a_perftest_name_prints_one_line() {
    assert_eq!(End::linked("ib_write_bw -V").run().succeeded().stdout, format!("Version: 6.27 ({OURS})\n"));
}
