//! Contexts and modules.

use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::path::Path;
use std::rc::Rc;

use super::sys::{BufferRef, ModuleRef, Opaque};
use super::{AddressSpace, Linkage, Message, Type, Value, c, c_string, handle, list, load};

handle!(
    /// An LLVM context, which owns types and constants.
    Context
);

/// Owns a context. Each module holds its session, so the context outlives them all.
pub(crate) struct Session {
    context: Context,
    /// The errors that LLVM has reported. Without a handler it would end the process.
    errors: Box<RefCell<Vec<String>>>,
}

impl Session {
    /// A new context in the LLVM of the toolchain at `sysroot`.
    pub(crate) fn new(sysroot: &Path) -> Result<Rc<Session>, String> {
        extern "C" fn keep(info: Opaque, errors: *mut c_void) {
            const ERROR: i32 = 0;
            if c!(LLVMGetDiagInfoSeverity(info)) == ERROR {
                // SAFETY: this is the session's box, which lives as long as the context.
                let errors = unsafe { &*errors.cast::<RefCell<Vec<String>>>() };
                errors.borrow_mut().push(c!(LLVMGetDiagInfoDescription(info)).text());
            }
        }
        load(sysroot)?;
        let session = Rc::new(Session { context: c!(LLVMContextCreate()), errors: Box::default() });
        let errors = (&raw const *session.errors).cast_mut().cast();
        c!(LLVMContextSetDiagnosticHandler(session.context, keep, errors));
        Ok(session)
    }

    /// Fails with the errors that LLVM has reported since the last call, if there are any.
    pub(super) fn check(&self) -> Result<(), String> {
        let errors = self.errors.take();
        if errors.is_empty() { Ok(()) } else { Err(errors.join("\n")) }
    }

    /// A module with nothing in it.
    pub(crate) fn empty(self: &Rc<Self>) -> Module {
        self.own(c!(LLVMModuleCreateWithNameInContext(c"warpweft".as_ptr(), self.context)))
    }

    /// Reads bitcode, leaving each function's body unread until [`Module::read_body`].
    pub(crate) fn read_lazily(self: &Rc<Self>, bitcode: &[u8]) -> Result<Module, String> {
        let mut module = None;
        c!(LLVMGetBitcodeModuleInContext2(self.context, buffer(bitcode), &raw mut module));
        let module = module.map(|module| self.own(module));
        self.check()?;
        module.ok_or_else(|| "it is not bitcode".to_owned())
    }

    /// Reads IR text or bitcode whole.
    pub(crate) fn parse(self: &Rc<Self>, ir: &[u8]) -> Result<Module, String> {
        let (mut module, mut message) = (None, Message::NONE);
        c!(LLVMParseIRInContext(self.context, buffer(ir), &raw mut module, &raw mut message));
        module.map(|module| self.own(module)).ok_or_else(|| message.text())
    }

    fn own(self: &Rc<Self>, raw: ModuleRef) -> Module {
        Module { raw, session: self.clone() }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        c!(LLVMContextDispose(self.context));
    }
}

fn buffer(bytes: &[u8]) -> BufferRef {
    c!(LLVMCreateMemoryBufferWithMemoryRangeCopy(bytes.as_ptr(), bytes.len(), c"".as_ptr()))
}

/// An LLVM module.
pub(crate) struct Module {
    pub(super) raw: ModuleRef,
    pub(super) session: Rc<Session>,
}

impl Module {
    pub(crate) fn context(&self) -> Context {
        self.session.context
    }

    /// Returns the module's functions, definitions and declarations alike.
    pub(crate) fn functions(&self) -> Vec<Value> {
        list(c!(LLVMGetFirstFunction(self.raw)), |item| c!(LLVMGetNextFunction(item)))
    }

    /// Returns the module's functions that have a body.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = Value> + use<> {
        self.functions().into_iter().filter(|function| !function.is_declaration())
    }

    /// Every instruction of every function.
    pub(crate) fn instructions(&self) -> impl Iterator<Item = Value> + use<> {
        self.definitions().flat_map(Value::instructions)
    }

    /// Returns the module's global variables.
    pub(crate) fn variables(&self) -> Vec<Value> {
        list(c!(LLVMGetFirstGlobal(self.raw)), |item| c!(LLVMGetNextGlobal(item)))
    }

    pub(crate) fn aliases(&self) -> Vec<Value> {
        list(c!(LLVMGetFirstGlobalAlias(self.raw)), |item| c!(LLVMGetNextGlobalAlias(item)))
    }

    /// Returns the module's functions, variables and aliases.
    pub(crate) fn globals(&self) -> Vec<Value> {
        [self.functions(), self.variables(), self.aliases()].concat()
    }

    /// The function, variable or alias of this name.
    pub(crate) fn get(&self, name: &str) -> Option<Value> {
        let text = c_string(name);
        c!(LLVMGetNamedFunction(self.raw, text.as_ptr()))
            .or_else(|| c!(LLVMGetNamedGlobal(self.raw, text.as_ptr())))
            .or_else(|| c!(LLVMGetNamedGlobalAlias(self.raw, name.as_ptr().cast(), name.len())))
    }

    /// Every direct call of the function of this name.
    pub(crate) fn calls_of(&self, name: &str) -> Vec<Value> {
        self.get(name).map(Value::calls).unwrap_or_default()
    }

    /// Adds a function. LLVM changes a name that is taken.
    pub(crate) fn add_function(&self, name: &str, ty: Type) -> Value {
        c!(LLVMAddFunction(self.raw, c_string(name).as_ptr(), ty))
    }

    /// The function of this name, declared if need be.
    pub(crate) fn declare(&self, name: &str, ty: Type) -> Value {
        self.get(name).unwrap_or_else(|| self.add_function(name, ty))
    }

    /// Declares a variable. LLVM changes a name that is taken.
    pub(crate) fn add_variable(&self, name: &str, ty: Type, space: AddressSpace) -> Value {
        c!(LLVMAddGlobalInAddressSpace(self.raw, ty, c_string(name).as_ptr(), space.0))
    }

    /// Defines a variable that is private to the module.
    pub(crate) fn define(
        &self,
        name: &str,
        value: Value,
        space: AddressSpace,
        align: u64,
    ) -> Value {
        let variable = self.add_variable(name, value.ty(), space);
        variable.set_initialiser(Some(value));
        variable.set_linkage(Linkage::INTERNAL);
        variable.set_alignment(align);
        variable
    }

    /// Replaces a variable by one with an initialiser of any type, which comes after all the others.
    pub(crate) fn redefine(&self, old: Value, value: Value) -> Value {
        let name = old.name();
        let align = match old.alignment() {
            0 => c!(LLVMPreferredAlignmentOfGlobal(self.layout(), old)).into(),
            stated => stated,
        };
        old.set_name("");
        let new = self.define(&name, value, old.ty().address_space(), align);
        new.set_linkage(old.linkage());
        new.set_read_only(old.is_read_only());
        new.set_externally_initialised(old.is_externally_initialised());
        old.replace(new);
        new
    }

    /// Adds globals to `llvm.used`, which no pass or linker may drop.
    pub(crate) fn retain(&self, globals: &[Value]) {
        let pointer = self.context().pointer();
        let mut used = self.retained();
        used.extend(globals);
        self.get("llvm.used").into_iter().for_each(Value::erase);
        if used.is_empty() {
            return;
        }
        let used: Vec<_> = used.into_iter().map(|global| global.const_cast(pointer)).collect();
        let list = self.define("llvm.used", pointer.const_array(&used), AddressSpace::GENERIC, 8);
        list.set_linkage(Linkage::APPENDING);
        list.set_section("llvm.metadata");
    }

    /// The globals in `llvm.used`.
    pub(crate) fn retained(&self) -> Vec<Value> {
        let list = self.get("llvm.used").and_then(Value::initialiser);
        list.into_iter().flat_map(Value::globals_within).collect()
    }

    /// The functions at which a thread enters the module: the kernels, and those that other code calls.
    pub(crate) fn entries(&self) -> Vec<Value> {
        let retained = self.retained();
        self.definitions()
            .filter(|function| function.is_kernel() || retained.contains(function))
            .collect()
    }

    /// Adds `key = 1` to a global's NVVM annotations.
    pub(crate) fn annotate(&self, global: Value, key: &str) {
        let context = self.context();
        let parts = [
            c!(LLVMValueAsMetadata(global)),
            c!(LLVMMDStringInContext2(context, key.as_ptr().cast(), key.len())),
            c!(LLVMValueAsMetadata(context.int(32).constant(1))),
        ];
        let node = c!(LLVMMDNodeInContext2(context, parts.as_ptr(), parts.len()));
        let node = c!(LLVMMetadataAsValue(context, node));
        c!(LLVMAddNamedMetadataOperand(self.raw, c"nvvm.annotations".as_ptr(), node));
    }

    /// Materialises a function's body in a lazily read module. The C API has no call for this, but a function
    /// pass manager does it before running its passes, so this runs an empty one.
    pub(crate) fn read_body(&self, function: Value) {
        let manager = c!(LLVMCreateFunctionPassManagerForModule(self.raw));
        c!(LLVMRunFunctionPassManager(manager, function));
        c!(LLVMDisposePassManager(manager));
    }

    /// Moves `other`'s external definitions here, with the private ones that they use.
    pub(crate) fn link(&self, other: Module) -> Result<(), String> {
        let other = ManuallyDrop::new(other);
        c!(LLVMLinkModules2(self.raw, other.raw));
        // SAFETY: LLVM has freed the module, so only its hold on the session is left to drop, once.
        drop(unsafe { std::ptr::read(&other.session) });
        self.session.check()
    }

    /// Links in IR text, which takes this module's target.
    pub(crate) fn link_text(&self, ir: &str) -> Result<(), String> {
        let other = self.session.parse(ir.as_bytes())?;
        c!(LLVMSetModuleDataLayout(other.raw, self.layout()));
        self.link(other)
    }

    /// Removes debug information, also from the bodies that are still to be read.
    pub(crate) fn strip_debug_info(&self) {
        c!(LLVMStripModuleDebugInfo(self.raw));
    }

    /// Removes the module-level assembly that `global_asm!` added.
    pub(crate) fn remove_assembly(&self) {
        c!(LLVMSetModuleInlineAsm2(self.raw, c"".as_ptr(), 0));
    }

    /// Runs LLVM's verifier.
    pub(crate) fn verify(&self) -> Result<(), String> {
        const RETURN_STATUS: i32 = 2;
        let mut message = Message::NONE;
        let broken = c!(LLVMVerifyModule(self.raw, RETURN_STATUS, &raw mut message));
        if broken == 0 { Ok(()) } else { Err(message.text()) }
    }

    /// The bytes that a value of this type takes in memory.
    pub(crate) fn size_of(&self, ty: Type) -> u64 {
        c!(LLVMABISizeOfType(self.layout(), ty))
    }

    /// The alignment that a value of this type needs.
    pub(crate) fn align_of(&self, ty: Type) -> u64 {
        c!(LLVMABIAlignmentOfType(self.layout(), ty)).into()
    }

    /// The bits of a value of this type, without the padding that follows it in memory.
    pub(crate) fn bits_of(&self, ty: Type) -> u64 {
        c!(LLVMSizeOfTypeInBits(self.layout(), ty))
    }

    pub(super) fn layout(&self) -> Opaque {
        c!(LLVMGetModuleDataLayout(self.raw))
    }
}

impl Clone for Module {
    fn clone(&self) -> Self {
        self.session.own(c!(LLVMCloneModule(self.raw)))
    }
}

impl std::fmt::Display for Module {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&c!(LLVMPrintModuleToString(self.raw)).text())
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        c!(LLVMDisposeModule(self.raw));
    }
}
