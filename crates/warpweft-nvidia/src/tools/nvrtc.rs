//! NVRTC, which compiles the device code of CUDA C++.

use std::ffi::{CStr, CString, c_char, c_int};

use super::{Error, Form, Handle, Result, c_string, fetch, text};
use crate::sys::library::table;
use crate::toolkit::Toolkit;

type Text = *const c_char;

table! {
    Api -> Error {
        fn nvrtcCreateProgram(
            program: *mut Handle, source: Text, name: Text, count: c_int, headers: *const Text, names: *const Text,
        );
        fn nvrtcDestroyProgram(program: *mut Handle);
        fn nvrtcAddNameExpression(program: Handle, expression: Text);
        fn nvrtcCompileProgram(program: Handle, count: c_int, options: *const Text);
        fn nvrtcGetLoweredName(program: Handle, expression: Text, symbol: *mut Text);
        fn nvrtcGetProgramLogSize(program: Handle, len: *mut usize);
        fn nvrtcGetProgramLog(program: Handle, log: *mut u8);
        fn nvrtcGetPTXSize(program: Handle, len: *mut usize);
        fn nvrtcGetPTX(program: Handle, ptx: *mut u8);
        fn nvrtcGetCUBINSize(program: Handle, len: *mut usize);
        fn nvrtcGetCUBIN(program: Handle, cubin: *mut u8);
        fn nvrtcGetLTOIRSize(program: Handle, len: *mut usize);
        fn nvrtcGetLTOIR(program: Handle, ltoir: *mut u8);
    }
}

impl Api {
    fn check(&self, call: &'static str, status: c_int) -> Result<()> {
        super::check(call, status)
    }
}

/// NVRTC, loaded.
#[derive(Clone, Copy)]
pub struct Nvrtc(&'static Api);

/// A source that compiled.
pub struct Compilation(&'static Api, Handle);

impl Nvrtc {
    /// Loads the toolkit's NVRTC.
    pub fn load(toolkit: &Toolkit) -> Result<Nvrtc> {
        // NVRTC opens its builtins library by the bare name, which the loader finds only if it is loaded
        // already.
        super::open(toolkit, "nvrtc-builtins", |library| library)?;
        super::open(toolkit, "nvrtc", Api::new).map(Nvrtc)
    }

    /// Compiles `source`. Each header is a name and a text, and each expression names an instance of
    /// a template. A failure carries the log.
    pub fn compile(
        self,
        name: &str,
        source: &CStr,
        headers: &[(CString, CString)],
        expressions: &[String],
        options: &[CString],
    ) -> Result<Compilation> {
        let (api, mut handle, name) = (self.0, std::ptr::null_mut(), c_string(name));
        let (names, texts): (Vec<_>, Vec<_>) =
            headers.iter().map(|(name, text)| (name.as_ptr(), text.as_ptr())).unzip();
        let (source, name, count) = (source.as_ptr(), name.as_ptr(), headers.len() as _);
        // SAFETY: the strings are live and terminated, and both lists have `count` of them.
        unsafe {
            api.nvrtcCreateProgram(
                &raw mut handle,
                source,
                name,
                count,
                texts.as_ptr(),
                names.as_ptr(),
            )
        }?;
        let compilation = Compilation(api, handle);
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: the program and the strings are live, and the count is that of the options.
        let compile = || unsafe {
            for expression in expressions {
                api.nvrtcAddNameExpression(handle, c_string(expression).as_ptr())?;
            }
            api.nvrtcCompileProgram(handle, options.len() as _, options.as_ptr())
        };
        compile().map_err(|error| error.with_log(|| compilation.log()))?;
        Ok(compilation)
    }
}

impl Compilation {
    /// The warnings.
    pub fn log(&self) -> Result<String> {
        let &Compilation(api, handle) = self;
        // SAFETY: the program is live, and `fetch` makes room for the log.
        let log = unsafe {
            fetch(
                |len| api.nvrtcGetProgramLogSize(handle, len),
                |to| api.nvrtcGetProgramLog(handle, to),
            )
        };
        Ok(text(log?).trim().to_owned())
    }

    /// The code in one form, which is empty unless the options asked for that form.
    pub fn code(&self, form: Form) -> Result<Vec<u8>> {
        let &Compilation(api, program) = self;
        // SAFETY: the program is live, and `fetch` makes room for the result.
        unsafe {
            match form {
                Form::Ptx => fetch(
                    |len| api.nvrtcGetPTXSize(program, len),
                    |to| api.nvrtcGetPTX(program, to),
                )
                .map(|ptx| text(ptx).into_bytes()),
                Form::Ltoir => fetch(
                    |len| api.nvrtcGetLTOIRSize(program, len),
                    |to| api.nvrtcGetLTOIR(program, to),
                ),
                Form::Cubin => fetch(
                    |len| api.nvrtcGetCUBINSize(program, len),
                    |to| api.nvrtcGetCUBIN(program, to),
                ),
                Form::Fatbin => Ok(Vec::new()),
            }
        }
    }

    /// The symbol of one of the expressions.
    pub fn symbol(&self, expression: &str) -> Result<String> {
        let mut symbol = std::ptr::null();
        // SAFETY: the program is live, and so is the string that it gives.
        unsafe {
            self.0.nvrtcGetLoweredName(self.1, c_string(expression).as_ptr(), &raw mut symbol)?;
            Ok(CStr::from_ptr(symbol).to_string_lossy().into_owned())
        }
    }
}

impl Drop for Compilation {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        let _ = unsafe { self.0.nvrtcDestroyProgram(&raw mut self.1) };
    }
}
