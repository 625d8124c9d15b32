//! What these tests need beyond the common harness.

pub mod cases;
pub mod relay;
pub mod runs;
