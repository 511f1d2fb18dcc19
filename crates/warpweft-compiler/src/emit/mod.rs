//! The emit stage: from a finished module to device code, or back to the host's code for the replay device.

mod cycles;
mod ir;
mod lines;
mod names;
mod ptx;
mod replay;
mod route;
mod spills;

pub(crate) use self::replay::replay;
pub(crate) use self::route::Emitter;
pub(crate) use self::spills::spilled;

const STAGE: &str = "emit";
