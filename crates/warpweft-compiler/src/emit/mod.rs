//! The emit stage: from a finished module to PTX, or back to the host's code for the replay device.

mod cycles;
mod names;
mod ptx;
mod replay;

pub(crate) use self::ptx::ptx;
pub(crate) use self::replay::replay;

const STAGE: &str = "emit";
