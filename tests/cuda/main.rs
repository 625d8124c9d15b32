//! CUDA memory on the stand-in driver, `libcuda.c`. Tests that need Soft-RoCE are ignored here, and `scripts/test`
//! runs them in a guest. Those for a real driver are in `tests/gpu`.

#[path = "../support/mod.rs"]
mod support;

mod choice;
mod cpu_access;
mod missing;
mod modelled_links;
mod registration;
mod runs;
mod soft_roce;
mod staging;
mod validation;
