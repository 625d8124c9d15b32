//! What these tests need beyond the common harness.

pub mod cases;
pub mod guest;
pub mod relay;
pub mod runs;
pub mod service;
