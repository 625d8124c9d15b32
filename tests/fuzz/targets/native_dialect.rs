#![no_main]

use rdmaperf::hostile_peer::{Dialect, converse};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    converse(Dialect::Native, input);
});
