//! The program and the libraries that are loaded in this process.

use std::ffi::{CStr, c_char, c_ulong, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use crate::sys::tls::Block;

unsafe extern "C" {
    fn getsegmentdata(header: *const c_void, segment: *const c_char, len: &mut c_ulong) -> *mut u8;
    fn getsectiondata(
        header: *const c_void,
        segment: *const c_char,
        section: *const c_char,
        len: &mut c_ulong,
    ) -> *mut u8;
}

/// A loaded module, as the address of its header.
pub(super) struct Module(*const c_void);

impl Module {
    pub fn containing(address: usize) -> Option<Module> {
        let mut info = MaybeUninit::uninit();
        // SAFETY: `dladdr` accepts any address, and initialises `info` if it succeeds.
        unsafe {
            (libc::dladdr(ptr::without_provenance(address), info.as_mut_ptr()) != 0)
                .then(|| Module(info.assume_init().dli_fbase))
        }
    }

    /// The addresses of a segment, which are none if it is missing.
    pub fn segment(&self, name: &CStr) -> Range<usize> {
        let mut len = 0;
        // SAFETY: the header is that of a loaded module.
        let start = unsafe { getsegmentdata(self.0, name.as_ptr(), &mut len) }.expose_provenance();
        start..start + len as usize
    }

    /// The addresses of a section of data, likewise.
    fn section(&self, name: &CStr) -> Range<usize> {
        let mut len = 0;
        // SAFETY: as above.
        let start = unsafe { getsectiondata(self.0, c"__DATA".as_ptr(), name.as_ptr(), &mut len) }
            .expose_provenance();
        start..start + len as usize
    }
}

/// What the loader keeps for each thread-local. Its function gives the address of the calling thread's copy.
#[repr(C)]
struct Descriptor {
    address_of: unsafe extern "C" fn(*const Descriptor) -> *mut u8,
    private: [usize; 2],
}

/// The calling thread's block that contains one of Warpweft's thread-locals.
pub(crate) fn thread_local_block(address: usize) -> Option<Block> {
    let module = Module::containing(thread_local_block as fn(_) -> _ as usize)?;
    let copies = module.section(c"__thread_vars").step_by(size_of::<Descriptor>()).map(|at| {
        let descriptor = ptr::with_exposed_provenance::<Descriptor>(at);
        // SAFETY: the section holds descriptors, and their functions keep at least the registers that C's do.
        unsafe { ((*descriptor).address_of)(descriptor) }
    });
    // A block is a copy of these two sections, so its first variable is at its start.
    let (start, data, zeros) =
        (copies.min()?, module.section(c"__thread_data"), module.section(c"__thread_bss"));
    let first = if data.is_empty() { zeros.start } else { data.start };
    let len = data.end.max(zeros.end) - first;
    (address.wrapping_sub(start.addr()) < len).then(|| Block {
        start,
        len,
        zeroed: len - zeros.len(),
    })
}
