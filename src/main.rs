use std::process::ExitCode;

fn main() -> ExitCode {
    rdmaperf::run(std::env::args_os().collect())
}
