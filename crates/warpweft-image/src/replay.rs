//! How the runtime calls device code that was compiled back for the CPU, and how that code calls
//! the runtime for what a GPU would do itself.

/// The ELF section that holds one [`Program`] for each image built with replay code.
pub const SECTION: &str = "warpweft_replay";

/// Runs one thread. `params` is what `cuLaunchKernel` would take: the address of each of the
/// entry's parameters, the report, the stack size and the heap included.
pub type Entry = unsafe extern "C" fn(params: *const *const u8);

/// One image's replay code. Its kernels and variables are those of the image's manifest.
#[repr(C)]
pub struct Program {
    /// The variable in which the runtime stores its hooks before the first launch.
    pub hooks: *mut *const Hooks,
    pub kernels: *const Item,
    pub kernel_count: usize,
    pub variables: *const Item,
    pub variable_count: usize,
    /// The memory of all the image's variables, and the first byte of each function whose address is taken.
    pub regions: *const Region,
    pub region_count: usize,
}

/// A range of a [`Program`]'s memory that its code may access.
#[repr(C)]
pub struct Region {
    pub start: *const u8,
    pub size: usize,
}

/// The kind of access that replay code is about to make to an address.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Use {
    Read,
    Write,
    Call,
}

/// A kernel's [`Entry`], or the storage of a variable.
#[repr(C)]
pub struct Item {
    /// The words of its key.
    pub key: [u64; 2],
    pub address: *mut u8,
}

/// The callbacks that replay code calls, on the fibre of the running thread. No hook unwinds.
#[repr(C)]
pub struct Hooks {
    /// Reads an axis of `%tid`, `%ntid`, `%ctaid` or `%nctaid`. `which` is three times the register's index
    /// in that list, plus the axis.
    pub special_register: extern "C" fn(which: u32) -> u32,
    /// `barrier.sync 0`.
    pub barrier: extern "C" fn(),
    /// `shfl.sync`, whose `mode` is 0 to 3 for `idx`, `up`, `down` and `bfly`, and whose `b` and `c`
    /// are the instruction's.
    pub shuffle: extern "C" fn(mode: u32, mask: u32, value: u32, b: u32, c: u32) -> u32,
    /// The block's copy of the shared variable that `id` identifies.
    pub shared: extern "C" fn(id: usize, size: usize, align: usize) -> *mut u8,
    /// The block's dynamic shared memory.
    pub dynamic_shared: extern "C" fn() -> *mut u8,
    /// Lets the block's other threads run.
    pub spin: extern "C" fn(),
    /// Ends this thread without unwinding.
    pub exit: extern "C" fn() -> !,
    /// Ends the whole launch without unwinding.
    pub trap: extern "C" fn() -> !,
    /// Allocates as from the driver's heap, aligned to 16, or returns null.
    pub malloc: extern "C" fn(size: usize) -> *mut u8,
    /// Frees a block that `malloc` returned.
    pub free: unsafe extern "C" fn(ptr: *mut u8),
    /// Serves an emulation request from the kernel library. Only the `warpweft` crate knows the request's
    /// type.
    pub emulate: unsafe extern "C" fn(request: *mut u8),
    /// Ends the launch unless the device has memory at this address, or `len` is zero.
    pub check_address: extern "C" fn(address: usize, len: usize, kind: Use),
}
