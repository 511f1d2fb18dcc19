//! Stand-ins for `std::backtrace`. A device cannot walk its stack, so every backtrace is disabled, as on a host
//! without `RUST_BACKTRACE`.

use std::backtrace::Backtrace;
use std::fmt::{Formatter, Result};

#[inline(never)]
pub fn capture() -> Backtrace {
    Backtrace::disabled()
}

#[inline(never)]
pub fn display(_: &Backtrace, formatter: &mut Formatter<'_>) -> Result {
    formatter.write_str("disabled backtrace")
}

#[inline(never)]
pub fn debug(_: &Backtrace, formatter: &mut Formatter<'_>) -> Result {
    formatter.write_str("<disabled>")
}
