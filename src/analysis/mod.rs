//! Pure decisions over plain data. Nothing here needs a device.

pub mod gid;
pub mod remarks;
