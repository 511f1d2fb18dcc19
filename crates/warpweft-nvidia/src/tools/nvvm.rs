//! libNVVM, which compiles NVVM IR.

use std::ffi::{c_char, c_int};

use super::{Error, Handle, Result, c_string, fetch, text, with_options};
use crate::driver::Version;
use crate::sys::library::table;
use crate::toolkit::Toolkit;

table! {
    Api -> Error {
        fn nvvmVersion(major: *mut u32, minor: *mut u32);
        fn nvvmCreateProgram(program: *mut Handle);
        fn nvvmDestroyProgram(program: *mut Handle);
        fn nvvmAddModuleToProgram(program: Handle, ir: *const u8, len: usize, name: *const c_char);
        fn nvvmCompileProgram(program: Handle, count: c_int, options: *const *const c_char);
        fn nvvmGetCompiledResultSize(program: Handle, len: *mut usize);
        fn nvvmGetCompiledResult(program: Handle, result: *mut u8);
        fn nvvmGetProgramLogSize(program: Handle, len: *mut usize);
        fn nvvmGetProgramLog(program: Handle, log: *mut u8);
    }
}

impl Api {
    fn check(&self, call: &'static str, status: c_int) -> Result<()> {
        super::check(call, status)
    }
}

/// libNVVM, loaded.
#[derive(Clone, Copy)]
pub struct Nvvm(&'static Api);

struct Program(&'static Api, Handle);

impl Nvvm {
    /// Loads the toolkit's libNVVM.
    pub fn load(toolkit: &Toolkit) -> Result<Nvvm> {
        super::open(toolkit, "nvvm", Api::new).map(Nvvm)
    }

    /// The version of its interface.
    pub fn version(self) -> Result<Version> {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the pointers are valid.
        unsafe { self.0.nvvmVersion(&raw mut major, &raw mut minor) }?;
        Ok(Version { major, minor })
    }

    /// Compiles one module. With `-gen-lto` among the options, the result is LTO-IR.
    pub fn compile(self, name: &str, ir: &str, options: &[&str]) -> Result<Vec<u8>> {
        let (api, mut handle) = (self.0, std::ptr::null_mut());
        // SAFETY: the pointer is valid.
        unsafe { api.nvvmCreateProgram(&raw mut handle) }?;
        let program = Program(api, handle);
        // SAFETY: the program is live, the lengths are right, and `fetch` makes room for the result.
        let compile = || unsafe {
            api.nvvmAddModuleToProgram(handle, ir.as_ptr(), ir.len(), c_string(name).as_ptr())?;
            with_options(options, |list| api.nvvmCompileProgram(handle, options.len() as _, list))?;
            fetch(
                |len| api.nvvmGetCompiledResultSize(handle, len),
                |result| api.nvvmGetCompiledResult(handle, result),
            )
        };
        compile().map_err(|error| error.with_log(|| program.log()))
    }
}

impl Program {
    fn log(&self) -> Result<String> {
        let &Program(api, handle) = self;
        // SAFETY: the program is live, and `fetch` makes room for the log.
        let log = unsafe {
            fetch(
                |len| api.nvvmGetProgramLogSize(handle, len),
                |to| api.nvvmGetProgramLog(handle, to),
            )
        };
        Ok(text(log?).trim().to_owned())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        let _ = unsafe { self.0.nvvmDestroyProgram(&raw mut self.1) };
    }
}
