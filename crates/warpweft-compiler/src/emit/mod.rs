//! The emit stage: from a finished module to device code, or back to the host's code for the replay device.

mod assembler_faults;
mod cycles;
mod ir;
mod lines;
mod names;
mod ptx;
mod replay;
mod route;
mod spills;
#[cfg(test)]
mod tests;

pub(crate) use self::replay::replay;
pub(crate) use self::route::Emitter;
pub(crate) use self::spills::spilled;

const STAGE: &str = "emit";
