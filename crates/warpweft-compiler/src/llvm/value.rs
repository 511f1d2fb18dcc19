//! The methods that all LLVM values share: kind, name, operands and uses.

use std::collections::HashSet;
use std::fmt;

use super::{Place, Type, c, copy_text, handle, list};

handle!(
    /// A global, constant, argument or instruction.
    Value
);

// `LLVMValueKind`. The numbers after these differ between versions.
const FUNCTION: i32 = 5;
const ALIAS: i32 = 6;
const VARIABLE: i32 = 8;
const CONSTANT_EXPRESSION: i32 = 10;
const CONSTANT_VECTOR: i32 = 13;
pub(super) const CONSTANT_DATA_ARRAY: i32 = 16;
pub(super) const CONSTANT_INT: i32 = 18;

impl Value {
    pub(super) fn kind(self) -> i32 {
        c!(LLVMGetValueKind(self))
    }

    pub(crate) fn is_function(self) -> bool {
        self.kind() == FUNCTION
    }

    /// Whether it is a constant, as the address of a global is.
    pub(crate) fn is_constant(self) -> bool {
        c!(LLVMIsConstant(self)) != 0
    }

    pub(crate) fn is_alias(self) -> bool {
        self.kind() == ALIAS
    }

    /// Whether it is a global variable.
    pub(crate) fn is_variable(self) -> bool {
        self.kind() == VARIABLE
    }

    /// Whether it is a function, variable or alias.
    pub(crate) fn is_global(self) -> bool {
        matches!(self.kind(), FUNCTION | ALIAS | VARIABLE)
    }

    pub(crate) fn is_constant_expression(self) -> bool {
        self.kind() == CONSTANT_EXPRESSION
    }

    pub(crate) fn is_assembly(self) -> bool {
        c!(LLVMIsAInlineAsm(self)).is_some()
    }

    pub(crate) fn is_instruction(self) -> bool {
        c!(LLVMIsAInstruction(self)).is_some()
    }

    pub(crate) fn ty(self) -> Type {
        c!(LLVMTypeOf(self))
    }

    pub(crate) fn name(self) -> String {
        copy_text(|len| c!(LLVMGetValueName2(self, len)))
    }

    /// Renames it. LLVM changes a name that is taken.
    pub(crate) fn set_name(self, name: &str) {
        c!(LLVMSetValueName2(self, name.as_ptr().cast(), name.len()));
    }

    /// The operands of an instruction or a constant. A call's last is its callee.
    pub(crate) fn operands(self) -> Vec<Value> {
        let operand = |index| c!(LLVMGetOperand(self, index as _));
        let all = (0..c!(LLVMGetNumOperands(self))).map(operand);
        all.map(|operand| operand.expect("only metadata has null operands")).collect()
    }

    pub(crate) fn operand(self, index: usize) -> Value {
        assert!(index < c!(LLVMGetNumOperands(self)) as usize, "`{self}` has no operand {index}");
        c!(LLVMGetOperand(self, index as _)).expect("only metadata has null operands")
    }

    /// Changes an operand of an instruction.
    pub(crate) fn set_operand(self, index: usize, value: Value) {
        c!(LLVMSetOperand(self, index as _, value));
    }

    /// The instructions and constants that use it, each once.
    pub(crate) fn users(self) -> Vec<Value> {
        let uses = list(c!(LLVMGetFirstUse(self)), |item| c!(LLVMGetNextUse(item)));
        let mut users = Vec::from_iter(uses.into_iter().map(|item| c!(LLVMGetUser(item))));
        if users.len() > 1 {
            let mut seen = HashSet::with_capacity(users.len());
            users.retain(|&user| seen.insert(user));
        }
        users
    }

    pub(crate) fn is_used(self) -> bool {
        c!(LLVMGetFirstUse(self)).is_some()
    }

    /// Makes every user use `other`, which has the same type.
    pub(crate) fn replace_uses(self, other: Value) {
        assert_eq!(self.ty(), other.ty(), "`{other}` cannot replace `{self}`");
        c!(LLVMReplaceAllUsesWith(self, other));
    }

    /// Replaces an instruction, function or variable by `other`, and erases it.
    pub(crate) fn replace(self, other: Value) {
        if self.is_global() || self.is_used() {
            self.replace_uses(other);
        }
        self.erase();
    }

    /// Erases an unused instruction, function or variable.
    pub(crate) fn erase(self) {
        match self.kind() {
            _ if self.is_instruction() => c!(LLVMInstructionEraseFromParent(self)),
            FUNCTION => c!(LLVMDeleteFunction(self)),
            VARIABLE => c!(LLVMDeleteGlobal(self)),
            _ => panic!("`{self}` cannot be erased"),
        }
    }

    /// The globals that a constant is or mentions. Other values have none.
    pub(crate) fn globals_within(self) -> Vec<Value> {
        match self.kind() {
            FUNCTION | ALIAS | VARIABLE => vec![self],
            CONSTANT_EXPRESSION..=CONSTANT_VECTOR => {
                self.operands().into_iter().flat_map(Value::globals_within).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The alignment of a global, allocation, load or store; zero where none is set.
    pub(crate) fn alignment(self) -> u64 {
        if self.is_masked_load() {
            return self.attribute_value(Place::Param(0), "align").unwrap_or(1);
        }
        c!(LLVMGetAlignment(self)).into()
    }

    pub(crate) fn set_alignment(self, align: u64) {
        if self.is_masked_load() {
            return self.attach(Place::Param(0), self.ty().context().attribute("align", align));
        }
        c!(LLVMSetAlignment(self, align as _));
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&c!(LLVMPrintValueToString(*self)).text())
    }
}
