//! The Rust toolchain's LLVM, loaded at run time. Every `unsafe` call into it is in this module.
//!
//! [`Value`], [`Type`] and [`Block`] are plain handles, like LLVM's own. The rest of the crate keeps
//! to LLVM's two rules for them, which is why this module is private: a method is called only on
//! the kind of value that its documentation names, and a handle is not used after what it refers to
//! was erased, dropped with its module, or rewritten by a pass.

mod arithmetic;
mod attribute;
mod builder;
mod constant;
mod debug;
mod debug_type;
mod edit;
mod function;
mod global;
mod instruction;
mod line_table;
mod load;
mod missing;
mod module;
mod read;
mod sys;
mod target;
mod ty;
mod value;

use std::ffi::{CStr, CString, c_char};

pub(crate) use arithmetic::Predicate;
pub(crate) use attribute::{Attribute, Place, Subnormals};
pub(crate) use builder::Builder;
pub(crate) use constant::{Data, Encoding, Pointer};
pub(crate) use debug::Location;
pub(crate) use debug_type::DebugNode;
pub(crate) use edit::Copies;
pub(crate) use function::Block;
pub(crate) use global::Linkage;
pub(crate) use instruction::{FastMath, Opcode, Ordering};
pub(crate) use load::{load, major_version, set_options};
pub(crate) use missing::catch_missing;
pub(crate) use module::{Context, Module, Session};
pub(crate) use target::{Machine, Output};
pub(crate) use ty::{AddressSpace, Type};
pub(crate) use value::Value;

/// Calls a function of LLVM's C API.
macro_rules! c {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        let function = $crate::llvm::load::api().$name;
        let function = $crate::llvm::missing::require(function, stringify!($name));
        // SAFETY: the table's signatures are those of LLVM's headers, pointers and lengths come from
        // live Rust values, and handles are valid by the rules at the top of this module.
        #[allow(unused_unsafe, reason = "one call may be an argument of another")]
        unsafe { function($($argument),*) }
    }};
}
use c;

/// Declares a non-null handle to something that LLVM owns.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub(crate) struct $name(std::ptr::NonNull<std::ffi::c_void>);
    };
}
use handle;

/// `text` for LLVM, up to its first NUL.
fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).expect("the NULs were cut off")
}

/// Copies the bytes that an LLVM getter returns, given the place for their length.
fn copy_bytes<L: Default + TryInto<usize>>(get: impl FnOnce(*mut L) -> *const c_char) -> Vec<u8> {
    let mut len = L::default();
    let start = get(&raw mut len);
    match len.try_into() {
        Ok(len) if !start.is_null() => {
            // SAFETY: LLVM returned this many readable bytes.
            unsafe { std::slice::from_raw_parts(start.cast(), len) }.to_vec()
        }
        _ => Vec::new(),
    }
}

/// Copies a buffer's contents, and frees it.
fn take_bytes(buffer: sys::BufferRef) -> Vec<u8> {
    let size = c!(LLVMGetBufferSize(buffer));
    let bytes = copy_bytes(|len: *mut usize| {
        // SAFETY: `copy_bytes` passes the address of its own variable.
        unsafe { len.write(size) };
        c!(LLVMGetBufferStart(buffer))
    });
    c!(LLVMDisposeMemoryBuffer(buffer));
    bytes
}

fn copy_text<L: Default + TryInto<usize>>(get: impl FnOnce(*mut L) -> *const c_char) -> String {
    String::from_utf8(copy_bytes(get))
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

/// A string that LLVM allocated for its caller.
#[repr(transparent)]
struct Message(*mut c_char);

impl Message {
    const NONE: Message = Message(std::ptr::null_mut());

    fn text(&self) -> String {
        if self.0.is_null() {
            return String::new();
        }
        // SAFETY: LLVM's messages end in a NUL, and this one has not been freed.
        unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into_owned()
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        c!(LLVMDisposeMessage(self.0));
    }
}

/// Collects one of LLVM's linked lists, so that the caller may erase items as it goes.
fn list<T: Copy>(first: Option<T>, next: impl Fn(T) -> Option<T>) -> Vec<T> {
    std::iter::successors(first, |&item| next(item)).collect()
}

/// Collects the `len` handles that an LLVM getter writes.
fn fill<T: Clone>(len: u32, get: impl FnOnce(*mut Option<T>)) -> Vec<Option<T>> {
    let mut items = vec![None; len as usize];
    if len > 0 {
        get(items.as_mut_ptr());
    }
    items
}
