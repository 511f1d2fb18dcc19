//! What the runtime says of its decisions where `WARPWEFT_LOG` is set.

use std::fmt::Arguments;
use std::sync::LazyLock;

static IS_ON: LazyLock<bool> = LazyLock::new(|| {
    std::env::var_os("WARPWEFT_LOG").is_some_and(|value| !value.is_empty() && value != "0")
});

#[inline]
pub(crate) fn log(line: Arguments<'_>) {
    if *IS_ON {
        eprintln!("warpweft: {line}");
    }
}
