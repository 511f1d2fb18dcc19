//! Reads the details of types, instructions and modules that are needed to print them in another form.

use std::ffi::CStr;

use super::attribute::{Place, kind};
use super::{AddressSpace, Block, Module, Opcode, Type, Value, c, copy_text, fill};

impl AddressSpace {
    pub(crate) fn number(self) -> u32 {
        self.0
    }
}

impl Type {
    /// Whether it has a size, as an opaque struct does not.
    pub(crate) fn is_sized(self) -> bool {
        c!(LLVMTypeIsSized(self)) != 0
    }

    /// Whether a struct type has no padding.
    pub(crate) fn is_packed(self) -> bool {
        c!(LLVMIsPackedStruct(self)) != 0
    }

    /// Whether a function type is variadic.
    pub(crate) fn is_variadic(self) -> bool {
        c!(LLVMIsFunctionVarArg(self)) != 0
    }

    pub(crate) fn array(self, len: u64) -> Type {
        c!(LLVMArrayType2(self, len))
    }
}

impl Opcode {
    /// Returns the opcode's name in IR text, if device code can contain the opcode.
    pub(crate) fn name(self) -> Option<&'static str> {
        #[rustfmt::skip]
        const NAMES: [&str; 70] = [
            "-", "ret", "br", "switch", "-", "-", "-", "unreachable", "add", "fadd", "sub", "fsub",
            "mul", "fmul", "udiv", "sdiv", "fdiv", "urem", "srem", "frem", "shl", "lshr", "ashr",
            "and", "or", "xor", "alloca", "load", "store", "getelementptr", "trunc", "zext", "sext",
            "fptoui", "fptosi", "uitofp", "sitofp", "fptrunc", "fpext", "ptrtoint", "inttoptr",
            "bitcast", "icmp", "fcmp", "phi", "call", "select", "-", "-", "-", "extractelement",
            "insertelement", "shufflevector", "extractvalue", "insertvalue", "fence", "cmpxchg",
            "atomicrmw", "-", "-", "addrspacecast", "-", "-", "-", "-", "-", "fneg", "-", "freeze",
            "ptrtoint",
        ];
        NAMES.get(self.0 as usize).copied().filter(|&name| name != "-")
    }
}

impl Value {
    /// Whether it is `undef` or `poison`.
    pub(crate) fn is_undefined(self) -> bool {
        c!(LLVMIsUndef(self)) != 0
    }

    /// Whether it is a constant whose bits are all zero.
    pub(crate) fn is_zero(self) -> bool {
        c!(LLVMIsNull(self)) != 0
    }

    /// A field or element of a constant aggregate.
    pub(crate) fn constant_element(self, index: u64) -> Option<Value> {
        self.is_constant().then(|| c!(LLVMGetAggregateElement(self, index as _)))?
    }

    /// Returns the name in IR text of the predicate of an `icmp` or `fcmp`.
    pub(crate) fn predicate_name(self) -> &'static str {
        const INTEGER: [&str; 10] =
            ["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"];
        const FLOAT: [&str; 16] = [
            "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge",
            "ult", "ule", "une", "true",
        ];
        match self.opcode().and_then(Opcode::name) {
            Some("icmp") => INTEGER[c!(LLVMGetICmpPredicate(self)) as usize - 32],
            _ => FLOAT[c!(LLVMGetFCmpPredicate(self)) as usize],
        }
    }

    /// Returns the name in IR text of the operation of an `atomicrmw`, if PTX has that operation.
    pub(crate) fn update_name(self) -> Option<&'static str> {
        const NAMES: &str =
            "xchg add sub and - or xor max min umax umin fadd - - - uinc_wrap udec_wrap";
        NAMES.split(' ').nth(c!(LLVMGetAtomicRMWBinOp(self)) as usize).filter(|&name| name != "-")
    }

    /// The path of an `extractvalue` or `insertvalue`.
    pub(crate) fn indices(self) -> Vec<u32> {
        let len = c!(LLVMGetNumIndices(self)) as usize;
        // SAFETY: the instruction holds this many indices.
        unsafe { std::slice::from_raw_parts(c!(LLVMGetIndices(self)), len) }.to_vec()
    }

    /// The lanes that a `shufflevector` picks; `None` for one that may be anything.
    pub(crate) fn mask(self) -> Vec<Option<u32>> {
        let lanes = 0..c!(LLVMGetNumMaskElements(self));
        lanes.map(|lane| c!(LLVMGetMaskValue(self, lane)).try_into().ok()).collect()
    }

    /// Whether inline assembly must run even if nothing uses its result.
    pub(crate) fn has_side_effects(self) -> bool {
        c!(LLVMGetInlineAsmHasSideEffects(self)) != 0
    }

    /// The value of one of LLVM's own attributes on a function or call; zero if it has none.
    pub(crate) fn attribute_value(self, place: Place, name: &str) -> Option<u64> {
        Some(c!(LLVMGetEnumAttributeValue(self.attribute_at(place, name)?)))
    }

    /// The type that a function's or call's `byval` parameter is a copy of.
    pub(crate) fn copied_type(self, index: usize) -> Option<Type> {
        Some(c!(LLVMGetTypeAttributeValue(self.attribute_at(Place::Param(index), "byval")?)))
    }

    fn attribute_at(self, place: Place, name: &str) -> Option<super::Attribute> {
        if self.is_function() {
            c!(LLVMGetEnumAttributeAtIndex(self, place.index(), kind(name)))
        } else {
            c!(LLVMGetCallSiteEnumAttribute(self, place.index(), kind(name)))
        }
    }
}

impl Block {
    pub(crate) fn remove_name(self) {
        c!(LLVMBasicBlockAsValue(self)).set_name("");
    }
}

impl Module {
    pub(crate) fn triple(&self) -> String {
        // SAFETY: the triple ends in a NUL, and lives as long as the module.
        unsafe { CStr::from_ptr(c!(LLVMGetTarget(self.raw))) }.to_string_lossy().into_owned()
    }

    /// The globals that have `key` among their NVVM annotations.
    pub(crate) fn annotated(&self, key: &str) -> Vec<Value> {
        let name = c"nvvm.annotations".as_ptr();
        let nodes = fill(c!(LLVMGetNamedMetadataNumOperands(self.raw, name)), |out| {
            c!(LLVMGetNamedMetadataOperands(self.raw, name, out))
        });
        let global = |node: Value| {
            let parts = fill(c!(LLVMGetMDNodeNumOperands(node)), |out| {
                c!(LLVMGetMDNodeOperands(node, out))
            });
            let mut texts =
                parts.iter().flatten().map(|&part| copy_text(|len| c!(LLVMGetMDString(part, len))));
            texts.any(|text| text == key).then_some(*parts.first()?)?
        };
        nodes.into_iter().flatten().filter_map(global).collect()
    }

    /// Reads IR text or bitcode into this module's context.
    pub(crate) fn parse_beside(&self, ir: &[u8]) -> Result<Module, String> {
        self.session.parse(ir)
    }

    pub(crate) fn to_bitcode(&self) -> Vec<u8> {
        super::take_bytes(c!(LLVMWriteBitcodeToMemoryBuffer(self.raw)))
    }
}
