//! Finds and calls the functions of `warpweft::support`, the Rust code that kernels have in place of an operating system.

use warpweft_image::paths;

use crate::llvm::{Builder, Module, Type, Value};
use crate::path;

pub(crate) const STACK_CHECK: &str = "stack::check";
pub(crate) const STACK_LIMIT: &str = "stack::limit";
pub(crate) const WAIT_POLL: &str = "waits::poll";
pub(crate) const WAIT_CHECK: &str = "waits::check";
pub(crate) const PANIC_WITH_INDICES: &str = "panic::with_indices";
pub(crate) const PANIC_CPU_EXTENSION: &str = "panic::cpu_extension";
pub(crate) const PANIC_FOREIGN_EXTENSION: &str = "panic::foreign_extension";

/// The functions that the finish stage adds calls of, which must survive the optimiser.
pub(crate) const CALLED_LATE: [&str; 4] = [STACK_CHECK, STACK_LIMIT, WAIT_POLL, WAIT_CHECK];

/// The functions that keep a stack slot or a thread-local on the heap. They bring in the allocator, so they are linked only
/// if [the job asks for them](crate::Job).
pub(crate) const GLOBALISATION: [&str; 4] = [
    "globalised::allocate",
    "globalised::free",
    "globalised::thread_local",
    "globalised::free_thread_local",
];

/// The function with this path under `warpweft::support`.
pub(crate) fn find(module: &Module, path: &str) -> Option<Value> {
    let path = format!("{}::{path}", paths::SUPPORT);
    let is_wanted = |function: &Value| {
        !function.linkage().is_local() && path::symbol_is(&function.name(), &path)
    };
    module.definitions().find(is_wanted)
}

/// Calls `stand_in`, converting the arguments and the result, if they can be converted.
pub(crate) fn call(
    builder: &Builder,
    stand_in: Value,
    arguments: &[Value],
    result: Type,
) -> Option<Value> {
    let params = stand_in.value_type().params();
    let arguments = arguments.get(..params.len())?.iter().zip(params);
    let arguments = arguments
        .map(|(&argument, ty)| builder.convert(argument, ty))
        .collect::<Option<Vec<_>>>()?;
    let call = builder.call(stand_in, &arguments);
    match stand_in.is_marked("noreturn") && !result.is_void() {
        true => Some(result.poison()),
        false => builder.convert(call, result),
    }
}
