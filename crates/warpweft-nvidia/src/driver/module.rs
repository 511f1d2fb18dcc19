//! Loaded device code.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr;

use super::api::{Api, Handle};
use super::context::Owned;
use super::{Context, Error, Result, Status, unless};

/// Device code in a context, which is unloaded on drop.
pub struct Module(Owned);

impl Module {
    /// Loads PTX, a cubin or a fatbin. A failure carries the driver's log.
    ///
    /// # Safety
    ///
    /// The driver is not told the length of a cubin or fatbin, so one must be whole.
    pub unsafe fn load(context: Context, code: &[u8]) -> Result<Module> {
        // The copy ends PTX with a NUL, and aligns the headers of the binary forms.
        let mut image = vec![0u128; code.len() / 16 + 1];
        // SAFETY: `image` is longer than `code`, the options have their values, and the destructor
        // is that of a module.
        with_options(code.len(), None, |count, options, values| unsafe {
            code.as_ptr().copy_to_nonoverlapping(image.as_mut_ptr().cast(), code.len());
            Owned::new(context, Api::cuModuleUnload, |api, module| {
                api.cuModuleLoadDataEx(module, image.as_ptr().cast(), count, options, values)
            })
        })
        .map(Module)
    }

    /// Loads PTX through the driver's linker, which compiles each function once. [`load`](Self::load)
    /// compiles a copy for every kernel that can reach it, which makes calls a little faster.
    ///
    /// It fails if a function takes more registers than one of its callers may. `registers` limits them.
    pub fn link(context: Context, ptx: &[u8], registers: Option<usize>) -> Result<Module> {
        const PTX: c_int = 1;
        let mut text = [ptx, b"\0"].concat();
        // SAFETY: the text ends in a NUL, the options outlive the linker, and so does its output,
        // which is a whole cubin.
        with_options(ptx.len(), registers, |count, options, values| unsafe {
            let linker = Owned::new(context, Api::cuLinkDestroy, |api, linker| {
                api.cuLinkCreate_v2(count, options, values, linker)
            })?;
            let (mut cubin, mut len) = (ptr::null_mut(), 0);
            linker.call(|api, linker| {
                let (start, size, name) =
                    (text.as_mut_ptr().cast(), text.len(), c"kernels".as_ptr());
                api.cuLinkAddData_v2(
                    linker,
                    PTX,
                    start,
                    size,
                    name,
                    0,
                    ptr::null_mut(),
                    ptr::null_mut(),
                )?;
                api.cuLinkComplete(linker, &mut cubin, &mut len)
            })?;
            Module::load(context, std::slice::from_raw_parts(cubin.cast(), len))
        })
    }

    /// The kernel with this symbol, if there is one.
    pub fn function(&self, symbol: &str) -> Result<Option<Function>> {
        let Ok(symbol) = CString::new(symbol) else { return Ok(None) };
        let context = self.0.context;
        // SAFETY: the module is alive and the pointers are valid.
        let raw = context
            .get(|api, raw| unsafe { api.cuModuleGetFunction(raw, self.0.raw, symbol.as_ptr()) });
        Ok(unless(Status::NOT_FOUND, raw)?.map(|raw| Function { context, raw }))
    }

    /// The symbols of the module's kernels. This needs CUDA 12.4.
    pub fn function_symbols(&self) -> Result<Vec<String>> {
        // SAFETY: the module is alive, the array has `count` places, and a name is a C string that
        // lives as long as the module.
        self.0.call(|api, module| unsafe {
            let mut count = 0;
            api.cuModuleGetFunctionCount(&mut count, module)?;
            let mut functions = vec![ptr::null_mut(); count as usize];
            api.cuModuleEnumerateFunctions(functions.as_mut_ptr(), count, module)?;
            let name = |function| {
                let mut name = ptr::null();
                api.cuFuncGetName(&mut name, function)?;
                Ok(CStr::from_ptr(name).to_string_lossy().into_owned())
            };
            functions.into_iter().map(name).collect()
        })
    }

    /// The address and size of the variable with this symbol, if there is one.
    pub fn variable(&self, symbol: &str) -> Result<Option<(*mut u8, usize)>> {
        let Ok(symbol) = CString::new(symbol) else { return Ok(None) };
        // SAFETY: the module is alive and the pointers are valid.
        let found = self.0.context.get(|api, (address, size): &mut (*mut u8, usize)| unsafe {
            api.cuModuleGetGlobal_v2(address, size, self.0.raw, symbol.as_ptr())
        });
        unless(Status::NOT_FOUND, found)
    }
}

/// Gives `compile` the options for `len` bytes of code: their number, names and values. Adds the
/// driver's log to a failure.
fn with_options<T>(
    len: usize,
    registers: Option<usize>,
    mut compile: impl FnMut(u32, *mut c_int, *mut *mut c_void) -> Result<T>,
) -> Result<T> {
    const MAX_REGISTERS: c_int = 0;
    const ERROR_LOG_BUFFER: c_int = 5;
    const ERROR_LOG_BUFFER_SIZE: c_int = 6;
    const SPLIT_COMPILE: c_int = 34;
    /// From this size on, PTX takes the driver seconds to compile, so the driver is allowed to use every
    /// core.
    const LARGE: usize = 1 << 20;
    let mut log = vec![0u8; 16 << 10];
    let number = ptr::without_provenance_mut;
    let mut options = vec![
        (ERROR_LOG_BUFFER, log.as_mut_ptr().cast()),
        (ERROR_LOG_BUFFER_SIZE, number(log.len() - 1)),
    ];
    options.extend(registers.map(|most| (MAX_REGISTERS, number(most))));
    let mut attempt = |more: Option<_>| {
        let (mut names, mut values): (Vec<_>, Vec<_>) = options.iter().copied().chain(more).unzip();
        compile(names.len() as u32, names.as_mut_ptr(), values.as_mut_ptr())
    };
    let result = match attempt((len > LARGE).then_some((SPLIT_COMPILE, number(0)))) {
        // Older drivers lack that option.
        Err(error) if error.status() == Some(Status::INVALID_VALUE) => attempt(None),
        result => result,
    };
    result.map_err(|mut error| {
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        if let Error::Call { description, .. } = &mut error {
            description.extend(log.lines().flat_map(|line| ["\n", line]));
        }
        error
    })
}

/// A kernel. It does not keep its [`Module`] loaded, and the contract of its `unsafe` methods is
/// that the module still is.
#[derive(Clone, Copy)]
pub struct Function {
    pub(super) context: Context,
    raw: Handle,
}

// SAFETY: the driver is thread-safe.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

/// A `CUfunction_attribute`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names are those of cuda.h")]
pub enum FunctionAttribute {
    MaxThreadsPerBlock = 0,
    SharedSizeBytes = 1,
    LocalSizeBytes = 3,
    MaxDynamicSharedSizeBytes = 8,
}

impl Function {
    /// The `CUfunction`.
    pub fn as_raw(self) -> *mut c_void {
        self.raw
    }

    /// Reads an attribute.
    ///
    /// # Safety
    ///
    /// See [`Function`].
    pub unsafe fn attribute(self, which: FunctionAttribute) -> Result<u32> {
        // SAFETY: the function is loaded and the pointer is valid.
        self.context
            .get(|api, value| unsafe { api.cuFuncGetAttribute(value, which as c_int, self.raw) })
            .map(|value| value as u32)
    }

    /// Sets an attribute.
    ///
    /// # Safety
    ///
    /// See [`Function`].
    pub unsafe fn set_attribute(self, which: FunctionAttribute, value: u32) -> Result<()> {
        // SAFETY: the function is loaded.
        self.context
            .call(|api| unsafe { api.cuFuncSetAttribute(self.raw, which as c_int, value as c_int) })
    }

    /// The size of each parameter. This needs CUDA 12.4.
    ///
    /// # Safety
    ///
    /// See [`Function`].
    pub unsafe fn param_sizes(self) -> Result<Vec<usize>> {
        let size = |index| {
            // SAFETY: the function is loaded and the pointers are valid.
            let size = self
                .context
                .get(|api, size| unsafe { api.cuFuncGetParamInfo(self.raw, index, &mut 0, size) });
            unless(Status::INVALID_VALUE, size).transpose()
        };
        (0..).map_while(size).collect()
    }

    /// How many blocks of this size fit on one multiprocessor at once.
    ///
    /// # Safety
    ///
    /// See [`Function`].
    pub unsafe fn occupancy(self, threads: u32, dynamic_shared: usize) -> Result<u32> {
        let (raw, threads) = (self.raw, threads as c_int);
        // SAFETY: the function is loaded and the pointer is valid.
        let blocks = self.context.get(|api, blocks| unsafe {
            api.cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, raw, threads, dynamic_shared)
        });
        Ok(blocks? as u32)
    }
}
