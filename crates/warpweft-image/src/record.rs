//! Records: constants through which a program's source describes itself to the compiler.
//!
//! The macros build them with `const` evaluation, so rustc has already worked out every size and
//! generic argument, and the compiler reads them from the bitcode by field offset. Kernels and
//! variables are found by their magic among a module's globals, without reading any function body.

use std::any::TypeId;

use crate::{Access, FpMode, Key, MemorySpace, Owner};

/// The version of the records, the intrinsics, the report and the replay hooks together. A program
/// and the compiler that builds it must agree on it.
pub const VERSION: u8 = 3;

/// A substring of some symbol in every module that holds a [`KernelRecord`] or a [`VariableRecord`]. It
/// starts the names of entry functions, and of the statics that hold variable records.
pub const NEEDLE: &str = "__warpweft_";

/// The name of the generic kernel whose instances are operators: they become device functions, each
/// in bitcode of its own.
pub const OPERATOR: &str = "__warpweft_operator";
/// The name of the generic kernel that only ever runs as the host's code.
pub const HOST_ONLY: &str = "__warpweft_on_host";

/// The name of an empty generic function. The debug information of an instance describes its type argument.
pub const WITNESS: &str = "__warpweft_witness";

/// The alignment that a fast entry may assume of a pointer, for its wide accesses.
pub const FAST_ENTRY_ALIGN: u64 = 16;

/// The [`primitive`](ParamRecord::primitive) of a tensor map, which must not be copied out of the
/// kernel's parameters.
pub const TENSOR_MAP: &str = "CUtensorMap";

/// The first bytes of a record: its kind, then [`VERSION`].
pub type Magic = [u8; 16];

const fn magic(mut text: Magic) -> Magic {
    text[15] = VERSION;
    text
}

/// Starts the [`KernelRecord`] that a launch refers to. The linker drops that record if no launch is left.
pub const LAUNCHED: Magic = magic(*b"warpweft launch.");
/// Starts the copy of a non-generic kernel's record that is kept in a `static`, so that `export` finds the
/// kernel even if nothing launches it.
pub const DECLARED: Magic = magic(*b"warpweft kernel.");
/// Starts a [`VariableRecord`].
pub const VARIABLE: Magic = magic(*b"warpweft static.");
/// Starts the [`FunctionRecord`] of an export.
pub const EXPORTED: Magic = magic(*b"warpweft export.");

/// The key of the kernel or variable that `id` stands for.
pub fn key(id: TypeId) -> Key {
    // SAFETY: a `TypeId` is 16 initialised bytes at run time; `transmute` checks the size.
    Key(unsafe { std::mem::transmute::<TypeId, [u64; 2]>(id) })
}

/// The key whose `TypeId` has these two words.
pub fn key_from_words(words: [u64; 2]) -> Key {
    Key(words)
}

/// The two words of a key's `TypeId`.
pub fn key_words(key: Key) -> [u64; 2] {
    key.0
}

/// The bytes that a linked program contains if and only if it can launch the kernel with this key.
pub fn launch_signature(key: Key) -> Vec<u8> {
    [LAUNCHED.as_slice(), &key.0[0].to_ne_bytes(), &key.0[1].to_ne_bytes()].concat()
}

/// A `&'static [T]` with a fixed layout.
#[repr(C)]
pub struct List<T: 'static> {
    ptr: *const T,
    len: usize,
}

// SAFETY: a `List` is a shared reference to a slice.
unsafe impl<T: Sync> Sync for List<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Send for List<T> {}

impl<T> List<T> {
    pub const fn new(items: &'static [T]) -> Self {
        List { ptr: items.as_ptr(), len: items.len() }
    }

    pub const fn get(&self) -> &'static [T] {
        // SAFETY: the parts came from a `&'static [T]`.
        unsafe { std::slice::from_raw_parts(self.ptr, self.len) }
    }
}

/// A `&'static str` with a fixed layout.
#[repr(transparent)]
pub struct Text(List<u8>);

impl Text {
    pub const fn new(text: &'static str) -> Self {
        Text(List::new(text.as_bytes()))
    }

    pub const fn get(&self) -> &'static str {
        // SAFETY: the bytes came from a `str`.
        unsafe { std::str::from_utf8_unchecked(self.0.get()) }
    }
}

/// A source location, from `file!`, `line!` and `column!`.
#[repr(C)]
pub struct Site {
    pub file: Text,
    pub line: u32,
    pub column: u32,
}

/// Runs one thread of a kernel. It takes the address of each argument's value, in order, and copies
/// the values out.
pub type Entry = unsafe fn(arguments: *const *const u8);

/// One kernel instance.
#[repr(C)]
pub struct KernelRecord {
    /// [`LAUNCHED`] or [`DECLARED`].
    pub magic: Magic,
    /// The `TypeId` of a type that is unique to this instance.
    pub id: TypeId,
    pub entry: Entry,
    /// For a generic kernel, `type_name::<T>` of a type whose generic arguments are the instance's.
    pub instance: Option<fn() -> &'static str>,
    pub name: Text,
    /// `module_path!()`.
    pub module: Text,
    pub site: Site,
    pub params: List<ParamRecord>,
    /// Zero for no bound.
    pub max_threads: u32,
    /// The exact block size that the kernel requires, or zeros if it takes any.
    pub threads: [u32; 3],
    /// Zero for no bound.
    pub min_blocks: u32,
    pub fp: FpMode,
    /// A hash of its source.
    pub fingerprint: u64,
    /// The lines of [`build_settings`](crate::Kernel::build_settings).
    pub build_settings: Text,
}

/// One parameter of a kernel.
#[repr(C)]
pub struct ParamRecord {
    pub name: Text,
    pub size: u64,
    pub align: u64,
    /// Set if the value's first eight bytes point into global memory. `None` is stored as zero.
    pub access: Option<Access>,
    /// For a value that may hold pointers, as a closure may, an instance of [`WITNESS`] for its type.
    pub witness: Option<fn()>,
    /// The alignment of the pointer's target.
    pub pointee_align: u64,
    /// For a slice, a view or an output, whose value is a pointer and its sizes, the size of an element. Otherwise zero.
    pub element_size: u64,
    /// For a view, whose value is a pointer, a shape and strides, the number of its axes. Otherwise zero.
    pub view_axes: u32,
    /// For an output, the number of grid axes that its elements are divided over, and otherwise zero. Its
    /// value is a pointer and a size for each axis, unless it is a view or its rows are owned by warps or
    /// blocks.
    pub walk_axes: u32,
    /// The unit of the grid that owns each part of the output. If that is a warp or a block, there is one
    /// axis, and the value is a pointer, a width and a number of rows.
    pub walk_owner: Owner,
    /// How many of the output's elements a thread takes at a time.
    pub walk_chunk: u64,
    /// The primitive, such as `f32`, that the value is or that its pointer points at; or empty.
    pub primitive: Text,
    /// A hash of the layout of the value and of its pointee.
    pub layout: u64,
}

/// A `#[constant]`, `#[device]` or `#[managed]` static.
#[repr(C)]
pub struct VariableRecord {
    /// [`VARIABLE`].
    pub magic: Magic,
    /// The `TypeId` of a type that is unique to this static.
    pub id: TypeId,
    /// The static. Its first `size` bytes are the variable, and device code touches no others.
    pub address: *const u8,
    pub name: Text,
    /// `module_path!()`.
    pub module: Text,
    pub site: Site,
    pub size: u64,
    pub align: u64,
    /// A hash of how the type that it holds is laid out.
    pub layout: u64,
    /// Not zero if it is [`writable`](crate::Variable::writable).
    pub writable: u64,
    pub space: MemorySpace,
    /// Whether its type is neither `Copy` nor `DeviceData`, and so may be a lock. Only the host reads this.
    pub is_opaque: bool,
}

// SAFETY: `address` is that of a static, and the record never follows it.
unsafe impl Sync for VariableRecord {}

/// A device function that Rust calls in other code, or exports to it.
#[repr(C)]
pub struct FunctionRecord {
    /// [`EXPORTED`], or zeros.
    pub magic: Magic,
    /// Its symbol.
    pub name: Text,
    /// Its parameters, and last its result.
    pub values: List<ValueRecord>,
    /// For an export, the Rust function that takes the address of each parameter and of the result.
    pub entry: Option<Entry>,
}

/// A parameter or the result of a device function.
#[repr(C)]
pub struct ValueRecord {
    pub passing: Passing,
    pub size: u64,
    pub align: u64,
}

/// The class of a value in the GPU's calling convention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Passing {
    Signed,
    Unsigned,
    Bool,
    Float,
    Pointer,
    /// The value is passed as an array of bytes.
    Bytes,
}

impl Passing {
    pub const ALL: [Passing; 6] =
        [Self::Signed, Self::Unsigned, Self::Bool, Self::Float, Self::Pointer, Self::Bytes];
}

/// One static allocation of shared memory.
#[repr(C)]
pub struct SharedRecord {
    /// The `TypeId` of a type that is unique to this allocation.
    pub id: TypeId,
    pub size: u64,
    pub align: u64,
}

/// One use of `ptx!`.
#[repr(C)]
pub struct PtxRecord {
    /// The text, with `{}`, `{0}` or `{name}` for an operand, and `{{` and `}}` for braces.
    pub template: Text,
    /// The operands. The value of operand `i` is at the start of the call's `i`th 64-bit slot.
    pub operands: List<OperandRecord>,
    /// The architectures that have it, as an [`ArchSet`](crate::ArchSet) is written, or empty.
    pub arch: Text,
    /// The PTX ISA version that it needs, times ten, or zero.
    pub isa: u32,
    /// A bitwise or of the option constants, such as [`PtxRecord::PURE`].
    pub options: u32,
    pub site: Site,
}

impl PtxRecord {
    /// The PTX has no effect beyond its outputs, so it may be merged, moved or removed.
    pub const PURE: u32 = 1;
    /// The PTX touches no memory.
    pub const NOMEM: u32 = 2;
    /// The PTX writes no memory.
    pub const READONLY: u32 = 4;
    /// The PTX never waits for another thread.
    pub const NOWAIT: u32 = 8;
    /// The PTX neither hangs nor faults if other threads have ended early.
    pub const NOHANG: u32 = 16;
}

/// One operand of a `ptx!`.
#[repr(C)]
pub struct OperandRecord {
    /// Empty for a positional operand.
    pub name: Text,
    pub role: Role,
    pub register: Register,
    /// The value of a [`Role::Const`], or the length of an array of registers. An array's slot holds its
    /// address.
    pub value: i64,
    /// The value of a [`Role::Text`].
    pub text: Text,
}

/// The role of an operand of inline PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Role {
    In,
    Out,
    InOut,
    /// An integer that is written into the text.
    Const,
    /// A string that is written into the text.
    Text,
}

/// The kind of register that holds an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Register {
    /// A predicate, whose slot starts with a `bool`.
    Pred,
    B16,
    B32,
    B64,
    F32,
    F64,
    /// A generic address, whose slot holds a pointer.
    Pointer,
}
