//! Builds instructions.

use std::ffi::c_char;

use super::sys::BuilderRef;
use super::{Block, Context, Opcode, Ordering, Type, Value, c};

const UNNAMED: *const c_char = c"".as_ptr();

/// Inserts instructions at one place.
pub(crate) struct Builder {
    pub(super) raw: BuilderRef,
    context: Context,
}

impl Builder {
    /// A builder with no place, which can only fold constants.
    pub(super) fn new(context: Context) -> Builder {
        Builder { raw: c!(LLVMCreateBuilderInContext(context)), context }
    }

    /// Inserts before an instruction, with its source location. The instruction keeps its debug records, which a new
    /// phi may not have.
    pub(crate) fn before(instruction: Value) -> Builder {
        let builder = Builder::new(instruction.ty().context());
        c!(LLVMPositionBuilderBeforeInstrAndDbgRecords(builder.raw, instruction));
        c!(LLVMSetCurrentDebugLocation2(builder.raw, instruction.location_or_nearby()));
        builder
    }

    /// Inserts after an instruction that does not end its block, and after any phis.
    pub(crate) fn after(instruction: Value) -> Builder {
        Builder::before(instruction.next().expect("only a terminator ends a block").past_phis())
    }

    /// Inserts at the start of a function.
    pub(crate) fn at_start(function: Value) -> Builder {
        Builder::before(function.blocks()[0].instructions()[0])
    }

    /// Appends to a block.
    pub(crate) fn at_end(block: Block) -> Builder {
        let builder = Builder::new(block.function().ty().context());
        c!(LLVMPositionBuilderAtEnd(builder.raw, block));
        builder
    }

    /// Returns `value`, which may be a call that returns nothing.
    pub(crate) fn ret(&self, value: Value) {
        if value.ty().is_void() {
            self.ret_void();
        } else {
            c!(LLVMBuildRet(self.raw, value));
        }
    }

    pub(crate) fn ret_void(&self) {
        c!(LLVMBuildRetVoid(self.raw));
    }

    pub(crate) fn jump(&self, to: Block) {
        c!(LLVMBuildBr(self.raw, to));
    }

    pub(crate) fn unreachable(&self) {
        c!(LLVMBuildUnreachable(self.raw));
    }

    pub(crate) fn phi(&self, ty: Type) -> Value {
        c!(LLVMBuildPhi(self.raw, ty, UNNAMED))
    }

    /// Inserts an instruction that is in no block.
    pub(super) fn insert(&self, instruction: Value) -> Value {
        c!(LLVMInsertIntoBuilder(self.raw, instruction));
        instruction
    }

    pub(crate) fn branch(&self, condition: Value, then: Block, otherwise: Block) {
        c!(LLVMBuildCondBr(self.raw, condition, then, otherwise));
    }

    /// Calls a function.
    pub(crate) fn call(&self, function: Value, arguments: &[Value]) -> Value {
        let call = self.call_as(function.value_type(), function, arguments);
        c!(LLVMSetInstructionCallConv(call, c!(LLVMGetFunctionCallConv(function))));
        call
    }

    /// Calls a pointer or inline assembly that has the function type `ty`.
    pub(crate) fn call_as(&self, ty: Type, callee: Value, arguments: &[Value]) -> Value {
        c!(LLVMBuildCall2(self.raw, ty, callee, arguments.as_ptr(), arguments.len() as _, UNNAMED))
    }

    /// Calls inline PTX whose result depends on nothing but its operands. Equal calls are merged, and accesses are
    /// combined across one.
    pub(crate) fn pure_ptx(
        &self,
        result: Type,
        ptx: &str,
        constraints: &str,
        operands: &[Value],
    ) -> Value {
        let ty = result.function(&Vec::from_iter(operands.iter().map(|operand| operand.ty())));
        let call = self.call_as(ty, ty.assembly(ptx, constraints, false), operands);
        // A `memory` attribute with no value means `memory(none)`.
        ["memory", "nounwind", "willreturn"].into_iter().for_each(|mark| call.mark(mark));
        call
    }

    /// Replaces a call by the same one with a further argument.
    pub(crate) fn append_argument(call: Value, argument: Value) {
        let ty = call.call_type();
        let ty = ty.result().function(&[ty.params(), vec![argument.ty()]].concat());
        let arguments = [call.arguments(), vec![argument]].concat();
        call.replace(Builder::before(call).call_like(call, ty, &arguments));
    }

    /// Makes the same call as `call`, with another function type and other arguments.
    pub(crate) fn call_like(&self, call: Value, ty: Type, arguments: &[Value]) -> Value {
        let new = self.call_as(ty, c!(LLVMGetCalledValue(call)), arguments);
        new.copy_attributes(call);
        c!(LLVMSetInstructionCallConv(new, c!(LLVMGetInstructionCallConv(call))));
        new
    }

    /// Inserts a copy of an instruction that takes other operands.
    pub(crate) fn copy(&self, instruction: Value, operands: &[Value]) -> Value {
        let copy = c!(LLVMInstructionClone(instruction));
        c!(LLVMInstructionSetDebugLoc(copy, None));
        operands.iter().enumerate().for_each(|(index, &operand)| copy.set_operand(index, operand));
        self.insert(copy)
    }

    /// Rebuilds a constant expression or aggregate as instructions, with other operands.
    pub(crate) fn evaluate(&self, expression: Value, operands: &[Value]) -> Value {
        let Some(opcode) = expression.opcode() else {
            return self.aggregate(expression.ty(), operands);
        };
        match *operands {
            [base, ref indices @ ..] if opcode == Opcode::GEP => {
                let ty = expression.stepped_type();
                c!(LLVMBuildGEP2(self.raw, ty, base, indices.as_ptr(), indices.len() as _, UNNAMED))
            }
            [value] => self.cast(opcode, value, expression.ty()),
            _ => self.binary(opcode, operands[0], operands[1]),
        }
    }

    /// Allocates bytes on the stack.
    pub(crate) fn alloca(&self, size: u64, align: u64) -> Value {
        let slot = c!(LLVMBuildAlloca(self.raw, self.context.bytes(size), UNNAMED));
        slot.set_alignment(align);
        slot
    }

    /// Allocates one value on the stack.
    pub(crate) fn slot(&self, ty: Type) -> Value {
        c!(LLVMBuildAlloca(self.raw, ty, UNNAMED))
    }

    /// Loads from an address that is aligned for `ty`.
    pub(crate) fn load(&self, ty: Type, address: Value) -> Value {
        c!(LLVMBuildLoad2(self.raw, ty, address, UNNAMED))
    }

    /// Stores to an address that is aligned for `value`.
    pub(crate) fn store(&self, value: Value, address: Value) {
        c!(LLVMBuildStore(self.raw, value, address));
    }

    pub(crate) fn store_aligned(&self, value: Value, address: Value, align: u64) -> Value {
        let store = c!(LLVMBuildStore(self.raw, value, address));
        store.set_alignment(align);
        store
    }

    /// Copies bytes between two addresses that have the given alignment.
    pub(crate) fn copy_bytes(&self, to: Value, from: Value, size: u64, align: u64) {
        let size = self.context.int(64).constant(size);
        c!(LLVMBuildMemCpy(self.raw, to, align as _, from, align as _, size));
    }

    /// The address `offset` bytes past `address`.
    pub(crate) fn offset(&self, address: Value, offset: u64) -> Value {
        self.offset_by(address, self.context.int(64).constant(offset))
    }

    /// The address `offset` bytes past `address`, for an offset that is computed at run time.
    pub(crate) fn offset_by(&self, address: Value, offset: Value) -> Value {
        c!(LLVMBuildGEP2(self.raw, self.context.int(8), address, &raw const offset, 1, UNNAMED))
    }

    /// The address `index` times `stride` bytes past `base`.
    pub(crate) fn step(&self, base: Value, stride: u64, index: Value) -> Value {
        c!(LLVMBuildGEP2(self.raw, self.context.bytes(stride), base, &raw const index, 1, UNNAMED))
    }

    /// Like [`Builder::step`], with the no-wrap flags of `gep`.
    pub(crate) fn step_like(&self, gep: Value, base: Value, stride: u64, index: Value) -> Value {
        let new = self.step(base, stride, index);
        c!(LLVMGEPSetNoWrapFlags(new, c!(LLVMGEPGetNoWrapFlags(gep))));
        new
    }

    pub(crate) fn cast(&self, opcode: Opcode, value: Value, to: Type) -> Value {
        c!(LLVMBuildCast(self.raw, opcode.0, value, to, UNNAMED))
    }

    /// Casts a pointer to another address space.
    pub(crate) fn cast_pointer(&self, pointer: Value, to: Type) -> Value {
        c!(LLVMBuildPointerCast(self.raw, pointer, to, UNNAMED))
    }

    /// Truncates an integer, or extends it with zeros.
    pub(crate) fn resize(&self, value: Value, to: Type) -> Value {
        c!(LLVMBuildIntCast2(self.raw, value, to, 0, UNNAMED))
    }

    /// Converts `value` to the type `to`, if a cast can: between integers, between integers and pointers,
    /// between numbers or vectors of equal width, and between structs of such fields.
    pub(crate) fn convert(&self, value: Value, to: Type) -> Option<Value> {
        let from = value.ty();
        Some(match (from.int_bits(), to.int_bits()) {
            _ if from == to => value,
            (Some(_), Some(_)) => self.resize(value, to),
            (Some(_), _) if to.is_pointer() => self.cast(Opcode::INT_TO_PTR, value, to),
            (_, Some(_)) if from.is_pointer() => self.cast(Opcode::PTR_TO_INT, value, to),
            _ if from.is_struct() && to.is_struct() && from.len() == to.len() => {
                let field = |index| self.convert(self.field(value, index), to.element(index));
                self.aggregate(to, &(0..to.len()).map(field).collect::<Option<Vec<_>>>()?)
            }
            _ if from.bits()? == to.bits()? => self.cast(Opcode::BIT_CAST, value, to),
            _ => return None,
        })
    }

    pub(crate) fn binary(&self, opcode: Opcode, left: Value, right: Value) -> Value {
        c!(LLVMBuildBinOp(self.raw, opcode.0, left, right, UNNAMED))
    }

    /// A field of a struct value, or a lane of a vector.
    pub(crate) fn field(&self, value: Value, index: u64) -> Value {
        if value.ty().is_vector() {
            let index = self.context.int(32).constant(index);
            return c!(LLVMBuildExtractElement(self.raw, value, index, UNNAMED));
        }
        c!(LLVMBuildExtractValue(self.raw, value, index as _, UNNAMED))
    }

    /// A struct, array or vector value with these fields.
    pub(crate) fn aggregate(&self, ty: Type, fields: &[Value]) -> Value {
        fields.iter().zip(0..).fold(ty.poison(), |whole, (&field, index)| {
            if ty.is_vector() {
                let index = self.context.int(32).constant(u64::from(index));
                return c!(LLVMBuildInsertElement(self.raw, whole, field, index, UNNAMED));
            }
            c!(LLVMBuildInsertValue(self.raw, whole, field, index, UNNAMED))
        })
    }

    pub(crate) fn fence(&self, ordering: Ordering, scope: &str) {
        c!(LLVMBuildFenceSyncScope(self.raw, ordering.0, self.context.scope(scope), UNNAMED));
    }
}

impl Drop for Builder {
    fn drop(&mut self) {
        c!(LLVMDisposeBuilder(self.raw));
    }
}
