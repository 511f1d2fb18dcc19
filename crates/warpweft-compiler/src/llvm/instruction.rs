//! Instructions: calls, atomics, floating-point flags and inline assembly.

use super::{Block, Context, Type, Value, c, copy_text};

/// The opcode of an instruction or a constant expression: `LLVMOpcode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Opcode(pub(super) u32);

impl Opcode {
    pub(crate) const RET: Self = Self(1);
    pub(crate) const BRANCH: Self = Self(2);
    pub(crate) const SWITCH: Self = Self(3);
    pub(crate) const INVOKE: Self = Self(5);
    pub(crate) const ADD: Self = Self(8);
    pub(crate) const FADD: Self = Self(9);
    pub(crate) const SUB: Self = Self(10);
    pub(crate) const FSUB: Self = Self(11);
    pub(crate) const MUL: Self = Self(12);
    pub(crate) const FMUL: Self = Self(13);
    pub(crate) const UDIV: Self = Self(14);
    pub(crate) const UREM: Self = Self(17);
    pub(crate) const FREM: Self = Self(19);
    pub(crate) const SHL: Self = Self(20);
    pub(crate) const LSHR: Self = Self(21);
    pub(crate) const ASHR: Self = Self(22);
    pub(crate) const AND: Self = Self(23);
    pub(crate) const OR: Self = Self(24);
    pub(crate) const XOR: Self = Self(25);
    pub(crate) const ALLOCA: Self = Self(26);
    pub(crate) const LOAD: Self = Self(27);
    pub(crate) const STORE: Self = Self(28);
    pub(crate) const GEP: Self = Self(29);
    pub(crate) const TRUNC: Self = Self(30);
    pub(crate) const ZEXT: Self = Self(31);
    pub(crate) const SEXT: Self = Self(32);
    pub(crate) const FP_TO_UI: Self = Self(33);
    pub(crate) const FP_TO_SI: Self = Self(34);
    pub(crate) const UI_TO_FP: Self = Self(35);
    pub(crate) const SI_TO_FP: Self = Self(36);
    pub(crate) const PTR_TO_INT: Self = Self(39);
    pub(crate) const INT_TO_PTR: Self = Self(40);
    pub(crate) const BIT_CAST: Self = Self(41);
    pub(crate) const ICMP: Self = Self(42);
    pub(crate) const PHI: Self = Self(44);
    pub(crate) const CALL: Self = Self(45);
    pub(crate) const SELECT: Self = Self(46);
    pub(crate) const VA_ARG: Self = Self(49);
    pub(crate) const EXTRACT_VALUE: Self = Self(53);
    pub(crate) const INSERT_VALUE: Self = Self(54);
    pub(crate) const FENCE: Self = Self(55);
    pub(crate) const CMP_XCHG: Self = Self(56);
    pub(crate) const ATOMIC_RMW: Self = Self(57);
    pub(crate) const ADDRESS_SPACE_CAST: Self = Self(60);
    pub(crate) const CALL_BR: Self = Self(67);
    pub(crate) const FREEZE: Self = Self(68);

    /// Converts LLVM's number. LLVM 23 has separate opcodes for the two kinds of branch, which both become
    /// `BRANCH`.
    fn new(number: u32) -> Self {
        const UNCONDITIONAL_BRANCH: u32 = 70;
        const CONDITIONAL_BRANCH: u32 = 71;
        match number {
            UNCONDITIONAL_BRANCH | CONDITIONAL_BRANCH => Self::BRANCH,
            _ => Self(number),
        }
    }

    /// Whether the operation has no side effects and cannot fault, whatever its operands.
    pub(crate) fn is_total(self) -> bool {
        // `add` to `fmul`, the shifts and logic, `getelementptr` to `fcmp`, `select`, and `extractelement`
        // to `insertvalue`.
        matches!(self.0, 8..=13 | 20..=25 | 29..=43 | 46 | 50..=54)
            || self == Self::ADDRESS_SPACE_CAST
    }

    /// Whether the result is some of an operand's bits, unchanged.
    pub(crate) fn keeps_bits(self) -> bool {
        // `lshr`, `extractelement`, `insertelement`, `shufflevector`, `extractvalue`, `insertvalue`, `freeze`.
        const MOVES: [u32; 7] = [21, 50, 51, 52, 53, 54, 68];
        let casts = [
            Self::TRUNC,
            Self::PTR_TO_INT,
            Self::INT_TO_PTR,
            Self::BIT_CAST,
            Self::ADDRESS_SPACE_CAST,
        ];
        MOVES.contains(&self.0) || casts.contains(&self) || matches!(self, Self::PHI | Self::SELECT)
    }
}

/// An atomic operation's ordering: `LLVMAtomicOrdering`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ordering(pub(super) u32);

impl Ordering {
    const NOT_ATOMIC: Self = Self(0);
    pub(crate) const RELAXED: Self = Self(2);
    pub(crate) const ACQUIRE: Self = Self(4);
    pub(crate) const RELEASE: Self = Self(5);
    pub(crate) const ACQ_REL: Self = Self(6);
    pub(crate) const SEQ_CST: Self = Self(7);

    /// The weakest ordering that is as strong as both.
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::RELEASE, Self::ACQUIRE) => Self::ACQ_REL,
            _ => Self(self.0.max(other.0)),
        }
    }
}

/// Fast-math flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FastMath(u32);

impl FastMath {
    pub(crate) const CONTRACT: Self = Self(1 << 5);
    /// `contract`, `arcp` and `afn`. None of them makes a NaN or an infinity undefined.
    pub(crate) const APPROXIMATE: Self = Self(1 << 4 | 1 << 5 | 1 << 6);
    /// `afn`, which lets a division or a function be approximate.
    pub(crate) const FUNCTIONS: Self = Self(1 << 6);
}

impl Context {
    pub(super) fn scope(self, name: &str) -> u32 {
        c!(LLVMGetSyncScopeID(self, name.as_ptr().cast(), name.len()))
    }
}

impl Type {
    /// Inline assembly with this function type.
    pub(crate) fn assembly(self, text: &str, constraints: &str, side_effects: bool) -> Value {
        let (text_start, constraints_start) = (text.as_ptr().cast(), constraints.as_ptr().cast());
        let effects = side_effects.into();
        c!(LLVMGetInlineAsm(
            self,
            text_start,
            text.len(),
            constraints_start,
            constraints.len(),
            effects,
            0,
            0,
            0
        ))
    }
}

impl Value {
    /// The opcode of an instruction or a constant expression.
    pub(crate) fn opcode(self) -> Option<Opcode> {
        if self.is_instruction() {
            Some(Opcode::new(c!(LLVMGetInstructionOpcode(self))))
        } else {
            self.is_constant_expression().then(|| Opcode(c!(LLVMGetConstOpcode(self))))
        }
    }

    pub(crate) fn is(self, opcode: Opcode) -> bool {
        self.opcode() == Some(opcode)
    }

    /// An instruction's block.
    pub(crate) fn block(self) -> Block {
        c!(LLVMGetInstructionParent(self))
    }

    /// An instruction's function.
    pub(crate) fn function(self) -> Value {
        self.block().function()
    }

    /// The instruction after this one in its block.
    pub(crate) fn next(self) -> Option<Value> {
        c!(LLVMGetNextInstruction(self))
    }

    /// This instruction and the rest of its block.
    pub(crate) fn onwards(self) -> impl Iterator<Item = Value> {
        std::iter::successors(Some(self), |instruction| instruction.next())
    }

    /// This instruction or, if it is a phi, the first after its block's phis.
    pub(crate) fn past_phis(self) -> Value {
        self.onwards().find(|next| !next.is(Opcode::PHI)).expect("a block has a terminator")
    }

    pub(crate) fn is_call(self) -> bool {
        matches!(self.opcode(), Some(Opcode::CALL | Opcode::INVOKE | Opcode::CALL_BR))
    }

    /// Returns a call's callee: a function, a pointer or inline assembly. Returns `None` for any other value.
    pub(crate) fn callee(self) -> Option<Value> {
        self.is_call().then(|| c!(LLVMGetCalledValue(self)))
    }

    /// The name of the function that this calls, if it is a direct call.
    pub(crate) fn callee_name(self) -> Option<String> {
        self.callee().filter(|callee| callee.is_function()).map(Value::name)
    }

    /// Whether this is a call through a pointer.
    pub(crate) fn is_indirect_call(self) -> bool {
        self.callee().is_some_and(|callee| !callee.is_function() && !callee.is_assembly())
    }

    /// The signature that a call uses.
    pub(crate) fn call_type(self) -> Type {
        c!(LLVMGetCalledFunctionType(self))
    }

    /// A call's arguments.
    pub(crate) fn arguments(self) -> Vec<Value> {
        (0..c!(LLVMGetNumArgOperands(self)) as usize).map(|index| self.operand(index)).collect()
    }

    /// The text of inline assembly.
    pub(crate) fn assembly_text(self) -> String {
        copy_text(|len| c!(LLVMGetInlineAsmAsmString(self, len)))
    }

    /// The constraints of inline assembly.
    pub(crate) fn assembly_constraints(self) -> String {
        copy_text(|len| c!(LLVMGetInlineAsmConstraintString(self, len)))
    }

    /// Whether inline assembly is in Intel's syntax, and not in AT&T's or another processor's.
    pub(crate) fn has_intel_syntax(self) -> bool {
        c!(LLVMGetInlineAsmDialect(self)) == 1
    }

    /// The first index of an `extractvalue` or `insertvalue`.
    pub(crate) fn field_index(self) -> u64 {
        assert!(self.is(Opcode::EXTRACT_VALUE) || self.is(Opcode::INSERT_VALUE));
        let indices = c!(LLVMGetIndices(self));
        // SAFETY: these instructions have at least one index.
        u64::from(unsafe { indices.read() })
    }

    /// Returns the type that an `alloca` allocates.
    pub(crate) fn allocated_type(self) -> Type {
        c!(LLVMGetAllocatedType(self))
    }

    /// The type that a `getelementptr` steps over.
    pub(crate) fn stepped_type(self) -> Type {
        c!(LLVMGetGEPSourceElementType(self))
    }

    /// Returns the index of the address operand, if this is a load, store or atomic update.
    pub(crate) fn address_operand(self) -> Option<usize> {
        match self.opcode()? {
            Opcode::LOAD | Opcode::ATOMIC_RMW | Opcode::CMP_XCHG => Some(0),
            Opcode::STORE => Some(1),
            _ => None,
        }
    }

    /// Whether a load or store is volatile.
    pub(crate) fn is_volatile(self) -> bool {
        c!(LLVMGetVolatile(self)) != 0
    }

    pub(crate) fn make_volatile(self) {
        c!(LLVMSetVolatile(self, 1));
    }

    /// Whether this loads only some lanes of a vector. It is a call, whose first argument is the address.
    pub(crate) fn is_masked_load(self) -> bool {
        self.callee_name().is_some_and(|name| name.starts_with("llvm.masked.load."))
    }

    /// The ordering, if this is an atomic operation or a fence.
    pub(crate) fn ordering(self) -> Option<Ordering> {
        let ordering = match self.opcode()? {
            Opcode::LOAD | Opcode::STORE | Opcode::ATOMIC_RMW | Opcode::FENCE => {
                Ordering(c!(LLVMGetOrdering(self)))
            }
            Opcode::CMP_XCHG => Ordering(c!(LLVMGetCmpXchgSuccessOrdering(self)))
                .join(Ordering(c!(LLVMGetCmpXchgFailureOrdering(self)))),
            _ => return None,
        };
        (ordering != Ordering::NOT_ATOMIC).then_some(ordering)
    }

    /// Makes an atomic operation relaxed.
    pub(crate) fn relax(self) {
        if self.is(Opcode::CMP_XCHG) {
            c!(LLVMSetCmpXchgSuccessOrdering(self, Ordering::RELAXED.0));
            c!(LLVMSetCmpXchgFailureOrdering(self, Ordering::RELAXED.0));
        } else {
            c!(LLVMSetOrdering(self, Ordering::RELAXED.0));
        }
    }

    /// Whether an atomic operation or fence has this synchronisation scope.
    pub(crate) fn has_scope(self, scope: &str) -> bool {
        c!(LLVMGetAtomicSyncScopeID(self)) == self.ty().context().scope(scope)
    }

    pub(crate) fn set_scope(self, scope: &str) {
        c!(LLVMSetAtomicSyncScopeID(self, self.ty().context().scope(scope)));
    }

    /// Whether a floating-point operation has all these flags.
    pub(crate) fn allows(self, flags: FastMath) -> bool {
        c!(LLVMCanValueUseFastMathFlags(self)) != 0
            && c!(LLVMGetFastMathFlags(self)) & flags.0 == flags.0
    }

    /// Whether a floating-point operation's flags let it change a NaN, an infinity or the sign of a zero.
    pub(crate) fn may_change_bits(self) -> bool {
        (1..=3).any(|bit| self.allows(FastMath(1 << bit)))
    }

    /// Adds flags to an instruction, if it is one that can have them.
    pub(crate) fn allow(self, flags: FastMath) {
        if c!(LLVMCanValueUseFastMathFlags(self)) != 0 {
            c!(LLVMSetFastMathFlags(self, c!(LLVMGetFastMathFlags(self)) | flags.0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_version_of_llvm_has_branches() {
        let names = [2, 69, 70, 71].map(|number| Opcode::new(number).name());
        assert_eq!(names, ["br", "ptrtoint", "br", "br"].map(Some));
    }
}
