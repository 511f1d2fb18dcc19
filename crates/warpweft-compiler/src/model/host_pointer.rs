//! The pointers to host memory that a closure holds.

use std::ops::Range;

/// A pointer that a launch passes as it is, and that device code must not use.
#[derive(Clone, Debug)]
pub(crate) struct HostPointer {
    /// Its place in its parameter.
    pub(crate) bytes: Range<i64>,
    /// The path by which the source names what it belongs to.
    pub(crate) name: String,
    pub(crate) data: HostData,
    /// False in an enum or a union, where the same bytes may be a number.
    pub(crate) is_certain: bool,
}

/// What a pointer to host memory belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HostData {
    /// The host's side of a buffer or an array.
    Buffer,
    /// A `Vec`, a slice, a string, a box or the like.
    Collection,
    /// An atomic, a lock or a cell.
    Cell,
    /// A function pointer or a trait object.
    Code,
    Other,
}

impl HostData {
    /// What to write instead of capturing `name`.
    pub(crate) fn advice(self, name: &str) -> String {
        let is_word = |word: &&str| word.starts_with(|first: char| !first.is_ascii_digit());
        let short = name.rsplit('.').find(is_word).unwrap_or(name);
        match self {
            HostData::Buffer => format!(
                "`{name}` is the host's side of a buffer: before the closure, write `let {short} = \
                 {name}.device_slice();` and use `{short}` in it"
            ),
            HostData::Collection => format!(
                "the contents of `{name}` are in host memory: before the closure, write `let {short} = \
                 device.upload(&{name})?; let {short} = {short}.device_slice();`, or copy a few values \
                 into an array"
            ),
            HostData::Cell => format!(
                "a GPU cannot change `{name}` on the host: keep the value in a buffer, and capture that \
                 buffer's `device_atomics()` or `device_cells()`"
            ),
            HostData::Code => format!(
                "`{name}` points at the host's code: capture a closure instead, or name the function \
                 inside this one"
            ),
            HostData::Other => format!(
                "a GPU cannot follow `{name}`: capture the value that it points at, put the data in a \
                 buffer and capture its `device_slice()`, or name the static inside the closure"
            ),
        }
    }
}
