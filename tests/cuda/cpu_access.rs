//! Nothing makes the CPU touch GPU memory. Here that would crash, as it does on mlx5.

use std::os::unix::process::ExitStatusExt;

use crate::runs::{PLACES, cleanly, loopback, two_ends};
use crate::support::end::End;
use crate::support::model::{self, ModelLog};
use crate::support::pair::free_port;
use crate::support::tamper;

fn scatter_settings(log: &ModelLog) -> Vec<u64> {
    log.queue_pairs().iter().map(|qp| qp.number("scatter_to_cqe")).collect()
}

/// Without this, the other tests could pass on a rig that notices nothing.
#[test]
fn the_rig_crashes_a_cpu_that_touches_gpu_memory() {
    let libraries = std::env::join_paths([tamper::library(), model::library()]).unwrap();
    let ends = two_ends("write_bw", "-n 5 -Q 1 --use_cuda=0").with_client(|end| {
        end.env("MODEL_NO_DMABUF", "1")
            .env("LD_PRELOAD", libraries)
            .env("TAMPER", "flip 0 0 0")
            .under("prlimit --core=0")
    });
    let run = ends.start().finish().client;
    assert_eq!(run.status.signal(), Some(libc::SIGSEGV));
}

#[test]
fn inline_and_scatter_are_off_on_the_end_with_gpu_memory_only() {
    for (options, memories) in PLACES {
        let run = cleanly(loopback("send_lat -n 20 -s 8").args(options).env("MLX5_SCATTER_TO_CQE", "1"));
        let queue_pairs = run.model_log().queue_pairs();
        let mut found: Vec<_> =
            queue_pairs.iter().map(|qp| [qp.number("max_inline"), qp.number("scatter_to_cqe")]).collect();
        let mut expected = memories.map(|memory| if memory == "cuda" { [0, 0] } else { [236, 1] });
        found.sort_unstable();
        expected.sort_unstable();
        assert_eq!(found, expected);
    }
}

#[test]
fn a_user_who_turned_scatter_off_keeps_it_off() {
    let run = cleanly(loopback("send_lat -n 5 --peer_mem cuda").env("MLX5_SCATTER_TO_CQE", "0"));
    assert_eq!(scatter_settings(&run.model_log()), [0, 0]);
}

#[test]
fn one_serve_decides_anew_for_each_run_and_keeps_nothing() {
    let port = free_port();
    let serve = End::rdmaperf("serve --bind_source_ip 127.0.0.1").modelled_with_gpus();
    let mut server = serve.env("MLX5_SCATTER_TO_CQE", "1").listen(port);
    for (memory, runs) in ["host", "cuda", "host", "cuda:1", "cuda"].into_iter().zip(1..) {
        let client = End::rdmaperf(&format!("read_lat -n 5 --peer_mem {memory} -p {port} 127.0.0.1"));
        client.modelled().run().succeeded();
        server.wait_until("the run's end", |server| server.model_log().queue_pairs().len() == runs);
    }
    assert_eq!(scatter_settings(&server.model_log()), [1, 0, 1, 0, 0]);
    server.signal(nix::sys::signal::Signal::SIGTERM);
    server.finish().used_cuda_cleanly();
}

#[test]
fn an_explicit_inline_size_is_refused() {
    loopback("send_lat -I 64 --use_cuda=0").run().failed(1, &["-I", "GPU memory"]).used_cuda_cleanly();
}

#[test]
fn write_lat_uses_immediates_and_says_so() {
    for (options, _) in PLACES {
        let run = cleanly(loopback("write_lat -n 20").args(options));
        assert!(run.stderr.contains("Writes carry immediate data"));
        assert_eq!(run.model_log().total("received"), 40);
    }
    let run = cleanly(loopback("write_lat -n 5 --use_cuda=0 --cuda_mem_type=pinned"));
    assert!(!run.stderr.contains("immediate"));
    assert_eq!(run.model_log().total("received"), 0);
}
