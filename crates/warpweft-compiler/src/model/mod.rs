//! The data that the stages share: the job, the plan, the module on its way through them, and the symbol contract.

mod collected;
pub(crate) mod contract;
mod device_module;
mod function;
mod host_pointer;
mod job;
mod journal;
pub(crate) mod markers;
mod pipeline;
mod plan;
mod record;

pub(crate) use self::collected::{Collected, SharedStatic};
pub(crate) use self::device_module::{Assumptions, DeviceModule, InlinePtx, Merged, Template};
pub(crate) use self::function::{Function, Passed};
pub use self::job::{Compiled, Job, Purpose, Route, Unit};
pub(crate) use self::journal::Journal;
pub use self::pipeline::Pipeline;
pub(crate) use self::plan::{Kernel, Param, Plan, Variable};
pub(crate) use self::record::Record;
pub(crate) use host_pointer::{HostData, HostPointer};
