//! Functions and their blocks.

use std::collections::{HashMap, HashSet};
use std::iter::successors;

use super::{Builder, Module, Opcode, Type, Value, c, handle, list};

handle!(
    /// A basic block.
    Block
);

const C_CONVENTION: u32 = 0;
const KERNEL_CONVENTION: u32 = 71;

impl Value {
    /// A function's parameters.
    pub(crate) fn params(self) -> Vec<Value> {
        (0..c!(LLVMCountParams(self))).map(|index| c!(LLVMGetParam(self, index))).collect()
    }

    /// A function's blocks, the entry first.
    pub(crate) fn blocks(self) -> Vec<Block> {
        list(c!(LLVMGetFirstBasicBlock(self)), |block| c!(LLVMGetNextBasicBlock(block)))
    }

    pub(crate) fn append_block(self) -> Block {
        c!(LLVMAppendBasicBlockInContext(self.ty().context(), self, c"".as_ptr()))
    }

    /// A function's instructions.
    pub(crate) fn instructions(self) -> Vec<Value> {
        let within = |block| successors(c!(LLVMGetFirstInstruction(block)), |last| last.next());
        self.blocks().into_iter().flat_map(within).collect()
    }

    /// The direct calls of a function.
    pub(crate) fn calls(self) -> Vec<Value> {
        self.users().into_iter().filter(|user| user.callee() == Some(self)).collect()
    }

    /// The instructions at which a function returns.
    pub(crate) fn returns(self) -> Vec<Value> {
        let ends = self.blocks().into_iter().map(Block::terminator);
        ends.filter(|end| end.is(Opcode::RET)).collect()
    }

    /// The function whose parameter this is, if it is one.
    pub(crate) fn parameter_of(self) -> Option<Value> {
        c!(LLVMIsAArgument(self)).map(|parameter| c!(LLVMGetParamParent(parameter)))
    }

    /// Whether a function is one of LLVM's own.
    pub(crate) fn is_intrinsic(self) -> bool {
        self.name().starts_with("llvm.")
    }

    /// Whether a function is a kernel's entry.
    pub(crate) fn is_kernel(self) -> bool {
        self.is_function() && c!(LLVMGetFunctionCallConv(self)) == KERNEL_CONVENTION
    }

    pub(crate) fn set_kernel(self, kernel: bool) {
        c!(LLVMSetFunctionCallConv(self, if kernel { KERNEL_CONVENTION } else { C_CONVENTION }));
    }

    /// Gives a function the calling convention of another.
    pub(crate) fn copy_convention(self, from: Value) {
        c!(LLVMSetFunctionCallConv(self, c!(LLVMGetFunctionCallConv(from))));
    }

    /// Removes a function's personality routine, which only unwinding uses.
    pub(crate) fn remove_personality(self) {
        if c!(LLVMHasPersonalityFn(self)) != 0 {
            c!(LLVMSetPersonalityFn(self, None));
        }
    }
}

impl Module {
    /// Replaces a function by one with a further parameter. Its calls are left for the caller to fix.
    pub(crate) fn append_param(&self, old: Value, param: Type) -> Value {
        let ty = old.value_type();
        self.retype(old, ty.result().function(&[ty.params(), vec![param]].concat()))
    }

    /// Replaces a function by one of another type, whose parameters [convert](Builder::convert) to the
    /// old ones. Its calls and returns are left for the caller to fix.
    pub(crate) fn retype(&self, old: Value, ty: Type) -> Value {
        const DEBUG_METADATA: u32 = 0;
        let name = old.name();
        old.set_name("");
        let new = self.add_function(&name, ty);
        new.set_linkage(old.linkage());
        new.copy_attributes(old);
        new.copy_convention(old);
        if let Some(subprogram) = c!(LLVMGetSubprogram(old)) {
            c!(LLVMGlobalSetMetadata(new, DEBUG_METADATA, subprogram));
        }
        for block in old.blocks() {
            c!(LLVMRemoveBasicBlockFromParent(block));
            c!(LLVMAppendExistingBasicBlock(new, block));
        }
        for (from, to) in old.params().into_iter().zip(new.params()).filter(|pair| pair.0.is_used())
        {
            let converted = Builder::at_start(new).convert(to, from.ty());
            from.replace_uses(converted.expect("the caller chose types that convert"));
        }
        old.replace(new);
        new
    }

    /// Replaces some globals by local values within a function. `local` is called once for each global, with
    /// a builder at the function's start.
    pub(crate) fn localise(
        &self,
        function: Value,
        mut local: impl FnMut(&Builder, Value) -> Option<Value>,
    ) {
        let instructions = function.instructions();
        let (builder, mut known) = (Builder::at_start(function), HashMap::new());
        for instruction in instructions {
            for (index, operand) in instruction.operands().into_iter().enumerate() {
                if let Some(value) = localised(&builder, operand, &mut known, &mut local) {
                    instruction.set_operand(index, value);
                }
            }
        }
    }
}

/// The replacement for a constant that is, or contains, a global which `local` replaces.
fn localised(
    builder: &Builder,
    constant: Value,
    known: &mut HashMap<Value, Option<Value>>,
    local: &mut impl FnMut(&Builder, Value) -> Option<Value>,
) -> Option<Value> {
    constant.globals_within().first()?;
    if let Some(&value) = known.get(&constant) {
        return value;
    }
    let value = if constant.is_global() {
        local(builder, constant)
    } else {
        let old = constant.operands();
        let new: Vec<_> = old
            .iter()
            .map(|&operand| localised(builder, operand, known, local).unwrap_or(operand))
            .collect();
        (new != old).then(|| builder.evaluate(constant, &new))
    };
    known.insert(constant, value);
    value
}

impl Block {
    pub(crate) fn function(self) -> Value {
        c!(LLVMGetBasicBlockParent(self))
    }

    pub(crate) fn instructions(self) -> Vec<Value> {
        list(c!(LLVMGetFirstInstruction(self)), Value::next)
    }

    pub(crate) fn terminator(self) -> Value {
        c!(LLVMGetBasicBlockTerminator(self)).expect("a finished block has a terminator")
    }

    /// Returns the block's successors, without any unwind destination.
    pub(crate) fn successors(self) -> Vec<Block> {
        let end = self.terminator();
        let count = if end.is_call() { 1 } else { c!(LLVMGetNumSuccessors(end)) };
        (0..count).map(|index| c!(LLVMGetSuccessor(end, index))).collect()
    }

    /// Returns the blocks that are reachable from this block, which is among them only if it is in a loop.
    pub(crate) fn descendants(self) -> HashSet<Block> {
        let (mut seen, mut pending) = (HashSet::new(), vec![self]);
        while let Some(block) = pending.pop() {
            pending.extend(block.successors().into_iter().filter(|&next| seen.insert(next)));
        }
        seen
    }
}
