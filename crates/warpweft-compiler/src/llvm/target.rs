//! Target machines: running passes and generating code.

use std::ffi::{CStr, CString};

use super::sys::{MachineRef, Opaque};
use super::{Message, Module, Value, c, c_string, take_bytes};

/// The type of file that code generation writes.
#[derive(Clone, Copy)]
pub(crate) enum Output {
    Assembly = 0,
    Object = 1,
}

/// A back end, set up for one processor.
pub(crate) struct Machine {
    raw: MachineRef,
    triple: CString,
}

impl Machine {
    /// A machine for position-independent, optimised code. LLVM must have been loaded.
    pub(crate) fn new(triple: &str, cpu: &str, features: &str) -> Result<Machine, String> {
        const AGGRESSIVE: i32 = 3;
        const PIC: i32 = 2;
        let [triple, cpu, features] = [triple, cpu, features].map(c_string);
        let (mut target, mut message) = (None, Message::NONE);
        c!(LLVMGetTargetFromTriple(triple.as_ptr(), &raw mut target, &raw mut message));
        let target = target.ok_or_else(|| message.text())?;
        let [name, cpu, features] = [&triple, &cpu, &features].map(|text| text.as_ptr());
        let raw = c!(LLVMCreateTargetMachine(target, name, cpu, features, AGGRESSIVE, PIC, 0));
        Ok(Machine { raw, triple })
    }

    /// Gives a module this machine's triple and data layout.
    pub(crate) fn adopt(&self, module: &Module) {
        let layout = c!(LLVMCreateTargetDataLayout(self.raw));
        c!(LLVMSetTarget(module.raw, self.triple.as_ptr()));
        c!(LLVMSetModuleDataLayout(module.raw, layout));
        c!(LLVMDisposeTargetData(layout));
    }

    /// Runs a pipeline, written as `opt -passes` takes it.
    pub(crate) fn run(&self, module: &Module, passes: &str) -> Result<(), String> {
        module.run_for(Some(self.raw), passes)
    }

    /// Runs function passes on one function.
    pub(crate) fn run_on(&self, function: Value, passes: &str) -> Result<(), String> {
        function.run_for(Some(self.raw), passes)
    }

    /// Generates code, which changes the module.
    pub(crate) fn emit(&self, module: Module, output: Output) -> Result<Vec<u8>, String> {
        let (mut message, mut buffer) = (Message::NONE, None);
        let (message_out, buffer_out) = (&raw mut message, &raw mut buffer);
        let failed = c!(LLVMTargetMachineEmitToMemoryBuffer(
            self.raw,
            module.raw,
            output as _,
            message_out,
            buffer_out
        ));
        let code = take_bytes(buffer.ok_or_else(|| message.text())?);
        module.session.check()?;
        if failed == 0 { Ok(code) } else { Err(message.text()) }
    }
}

impl Module {
    /// Tells the optimiser which integers are native, such as `16:32`, until a machine adopts the module again.
    pub(crate) fn set_register_sizes(&self, sizes: &str) {
        // SAFETY: the text ends in a NUL, and lives until the layout is changed below.
        let layout = unsafe { CStr::from_ptr(c!(LLVMGetDataLayoutStr(self.raw))) }
            .to_string_lossy()
            .into_owned();
        let is_other = |part: &&str| {
            !part
                .strip_prefix('n')
                .is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
        };
        let layout =
            format!("{}-n{sizes}", Vec::from_iter(layout.split('-').filter(is_other)).join("-"));
        c!(LLVMSetDataLayout(self.raw, c_string(&layout).as_ptr()));
    }

    /// Runs a pipeline without a target machine, so that LLVM does not know that the code is for a GPU.
    pub(crate) fn run_neutrally(&self, passes: &str) -> Result<(), String> {
        self.run_for(None, passes)
    }

    fn run_for(&self, machine: Option<MachineRef>, passes: &str) -> Result<(), String> {
        let passes = c_string(passes);
        with_options(|options| c!(LLVMRunPasses(self.raw, passes.as_ptr(), machine, options)))?;
        self.session.check()
    }
}

impl Value {
    /// Runs function passes without a target machine.
    pub(crate) fn run_neutrally(self, passes: &str) -> Result<(), String> {
        self.run_for(None, passes)
    }

    fn run_for(self, machine: Option<MachineRef>, passes: &str) -> Result<(), String> {
        let passes = c_string(passes);
        with_options(|options| c!(LLVMRunPassesOnFunction(self, passes.as_ptr(), machine, options)))
    }
}

fn with_options(run: impl FnOnce(Opaque) -> Option<Opaque>) -> Result<(), String> {
    let options = c!(LLVMCreatePassBuilderOptions());
    let error = run(options);
    c!(LLVMDisposePassBuilderOptions(options));
    let Some(error) = error else { return Ok(()) };
    let message = c!(LLVMGetErrorMessage(error));
    // SAFETY: the message ends in a NUL, and is freed only below.
    let text = unsafe { CStr::from_ptr(message) }.to_string_lossy().into_owned();
    c!(LLVMDisposeErrorMessage(message));
    Err(text)
}

impl Drop for Machine {
    fn drop(&mut self) {
        c!(LLVMDisposeTargetMachine(self.raw));
    }
}
