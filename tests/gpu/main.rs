//! The CUDA tests that any driver must pass. `scripts/test gpu` runs them on the host's own, and they fail without one.
//! The default run gives them the stand-in, so that they keep working between visits to a GPU.

#[path = "../support/mod.rs"]
mod support;

mod checks;
mod rig;

macro_rules! on_both_drivers {
    ($($check:ident),*) => {
        mod host_driver {
            $(#[test]
            #[ignore = "needs a GPU: run scripts/test gpu"]
            fn $check() {
                crate::checks::$check(&crate::rig::Rig::of_this_host());
            })*
        }

        mod stand_in {
            $(#[test]
            fn $check() {
                crate::checks::$check(&crate::rig::Rig::StandIn);
            })*
        }
    };
}

on_both_drivers!(
    every_tool_runs_in_device_memory,
    the_other_kinds_of_memory_run,
    staged_data_arrives_intact,
    staged_rings_and_ping_pongs_run,
    data_in_device_memory_is_checked,
    dmabuf_is_used_or_its_obstacle_is_named,
    a_gpu_is_found_by_its_address
);
