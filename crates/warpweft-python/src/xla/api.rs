//! The part of XLA's FFI that a handler needs, as its `c_api.h` lays it out.
//!
//! Each struct starts with its size and a list of extensions, and only grows at its end.

use std::ffi::{c_char, c_int, c_void};

/// The version that the handler is written for. Later releases of XLA accept it too.
pub const VERSION: [c_int; 2] = [0, 1];

pub const METADATA_EXTENSION: c_int = 1;
pub const UNKNOWN_ERROR: c_int = 2;

pub const ARRAY: c_int = 1;
pub const SCALAR: c_int = 3;
pub const STRING: c_int = 4;

/// An `XLA_FFI_Error`, or null.
pub type Status = *mut c_void;

#[repr(C)]
pub struct Header {
    pub size: usize,
    pub extension: *mut Extension,
}

impl Header {
    pub fn new(size: usize) -> Header {
        Header { size, extension: std::ptr::null_mut() }
    }
}

#[repr(C)]
pub struct Extension {
    size: usize,
    pub kind: c_int,
    next: *mut Extension,
}

#[repr(C)]
pub struct MetadataExtension {
    base: Extension,
    pub metadata: *mut Metadata,
}

#[repr(C)]
pub struct Metadata {
    size: usize,
    pub version: Version,
    pub traits: u32,
}

#[repr(C)]
pub struct Version {
    pub header: Header,
    pub numbers: [c_int; 2],
}

#[repr(C)]
pub struct Api {
    pub header: Header,
    version: Version,
    internal: *const c_void,
    pub create_error: unsafe extern "C" fn(*mut CreateError) -> Status,
    before_stream: [*const c_void; 3],
    pub get_stream: unsafe extern "C" fn(*mut Query<*mut c_void>) -> Status,
    before_ordinal: [*const c_void; 12],
    pub get_device_ordinal: unsafe extern "C" fn(*mut Query<i32>) -> Status,
}

#[repr(C)]
pub struct CreateError {
    pub header: Header,
    pub message: *const c_char,
    pub code: c_int,
}

/// The arguments of a function that reads one property of a call.
#[repr(C)]
pub struct Query<T> {
    pub header: Header,
    pub context: *mut c_void,
    pub answer: T,
}

#[repr(C)]
pub struct CallFrame {
    pub header: Header,
    pub api: *const Api,
    pub context: *mut c_void,
    stage: c_int,
    pub operands: Buffers,
    pub results: Buffers,
    pub attributes: Attributes,
}

#[repr(C)]
pub struct Buffers {
    header: Header,
    pub len: i64,
    kinds: *const c_int,
    pub items: *const *const Buffer,
}

#[repr(C)]
pub struct Buffer {
    header: Header,
    pub dtype: c_int,
    pub data: *mut c_void,
    pub rank: i64,
    pub shape: *const i64,
}

#[repr(C)]
pub struct Attributes {
    header: Header,
    pub len: i64,
    pub kinds: *const c_int,
    pub names: *const *const Bytes,
    pub values: *const *const c_void,
}

#[repr(C)]
pub struct Bytes {
    pub start: *const u8,
    pub len: usize,
}

#[repr(C)]
pub struct Scalar {
    pub dtype: c_int,
    pub value: *const u8,
}

#[repr(C)]
pub struct Array {
    pub dtype: c_int,
    pub len: usize,
    pub values: *const u8,
}
