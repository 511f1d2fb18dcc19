//! Edits control flow: phis, branches, and copies of blocks.

use std::collections::HashMap;

use super::sys::Metadata;
use super::{Block, Builder, Opcode, Value, c, copy_text, fill};

impl Value {
    /// A phi's values, each with the block that it comes from.
    pub(crate) fn incoming(self) -> Vec<(Value, Block)> {
        self.operands()
            .into_iter()
            .zip((0..).map(|index| c!(LLVMGetIncomingBlock(self, index))))
            .collect()
    }

    /// A phi's incoming value for `block`.
    pub(crate) fn incoming_from(self, block: Block) -> Option<Value> {
        self.incoming().into_iter().find(|&(_, from)| from == block).map(|(value, _)| value)
    }

    pub(crate) fn add_incoming(self, value: Value, block: Block) {
        c!(LLVMAddIncoming(self, &raw const value, &raw const block, 1));
    }

    /// Builds a copy of this phi in which `entry`, if any, replaces the entries for `block`.
    pub(crate) fn with_incoming(self, block: Block, entry: Option<(Value, Block)>) -> Value {
        let phi = Builder::before(self).phi(self.ty());
        let kept = self.incoming().into_iter().filter(|&(_, from)| from != block);
        kept.chain(entry).for_each(|(value, from)| phi.add_incoming(value, from));
        phi
    }

    /// Replaces this phi with one in which `entry`, if any, replaces the entries for `block`.
    pub(crate) fn replace_incoming(self, block: Block, entry: Option<(Value, Block)>) {
        self.replace(self.with_incoming(block, entry));
    }

    /// A two-way branch's condition, with where it goes if that is true and if it is false.
    pub(crate) fn as_branch(self) -> Option<(Value, [Block; 2])> {
        let is_conditional = self.is(Opcode::BRANCH) && c!(LLVMGetNumSuccessors(self)) == 2;
        is_conditional.then(|| {
            (c!(LLVMGetCondition(self)), [0, 1].map(|index| c!(LLVMGetSuccessor(self, index))))
        })
    }

    /// Moves an instruction, with its source location.
    pub(crate) fn move_before(self, other: Value) {
        let location = c!(LLVMInstructionGetDebugLoc(self));
        c!(LLVMInstructionRemoveFromParent(self));
        Builder::before(other).insert(self);
        c!(LLVMInstructionSetDebugLoc(self, location));
    }

    pub(crate) fn set_condition(self, condition: Value) {
        c!(LLVMSetCondition(self, condition));
    }

    /// Makes a terminator go to `to` wherever it went to `from`. Phis are left for the caller.
    pub(crate) fn retarget(self, from: Block, to: Block) {
        for index in (0..c!(LLVMGetNumSuccessors(self)))
            .filter(|&index| c!(LLVMGetSuccessor(self, index)) == from)
        {
            c!(LLVMSetSuccessor(self, index, to));
        }
    }

    /// Whether an instruction has metadata of this kind, such as `llvm.loop`.
    pub(crate) fn has_metadata(self, kind: &str) -> bool {
        c!(LLVMGetMetadata(self, self.metadata_kind(kind))).is_some()
    }

    pub(crate) fn remove_metadata(self, kind: &str) {
        c!(LLVMSetMetadata(self, self.metadata_kind(kind), None));
    }

    /// Moves this instruction's metadata of one kind, if it has any, to another instruction.
    pub(crate) fn move_metadata(self, kind: &str, to: Value) {
        if let Some(node) = c!(LLVMGetMetadata(self, self.metadata_kind(kind))) {
            c!(LLVMSetMetadata(to, self.metadata_kind(kind), Some(node)));
            self.remove_metadata(kind);
        }
    }

    /// Marks a load as invariant: the memory that it reads does not change while the kernel runs.
    pub(crate) fn mark_invariant(self) {
        self.set_metadata("invariant.load", self.node(&[]));
    }

    /// Gives the loop that this branch closes one property, such as `llvm.loop.unroll.count`.
    pub(crate) fn set_loop_property(self, name: &str, value: Option<u32>) {
        let context = self.ty().context();
        let mut property =
            vec![c!(LLVMMDStringInContext2(context, name.as_ptr().cast(), name.len()))];
        property.extend(
            value.map(|value| c!(LLVMValueAsMetadata(context.int(32).constant(value.into())))),
        );
        self.set_loop_node(&[self.node(&property)]);
    }

    /// Adds a property that has no value to the loop that this branch closes.
    pub(crate) fn add_loop_property(self, name: &str) {
        let name =
            c!(LLVMMDStringInContext2(self.ty().context(), name.as_ptr().cast(), name.len()));
        let old = c!(LLVMGetMetadata(self, self.metadata_kind("llvm.loop"))).map(node_operands);
        let kept = old.into_iter().flatten().skip(1).flatten();
        let kept = kept.map(|property| c!(LLVMValueAsMetadata(property)));
        self.set_loop_node(&Vec::from_iter(kept.chain([self.node(&[name])])));
    }

    fn set_loop_node(self, properties: &[Metadata]) {
        // A loop's node starts with itself.
        let itself = c!(LLVMTemporaryMDNode(self.ty().context(), std::ptr::null(), 0));
        let node = self.node(&[&[itself], properties].concat());
        c!(LLVMMetadataReplaceAllUsesWith(itself, node));
        self.set_metadata("llvm.loop", node);
    }

    /// The names of the properties of the loop that this branch closes, if it has a node for them.
    pub(crate) fn loop_properties(self) -> Option<Vec<String>> {
        let name = |property: Option<Value>| {
            let first = (*node_operands(property?).first()?)?;
            Some(copy_text(|len| c!(LLVMGetMDString(first, len)))).filter(|name| !name.is_empty())
        };
        let node = c!(LLVMGetMetadata(self, self.metadata_kind("llvm.loop")))?;
        Some(node_operands(node).into_iter().filter_map(name).collect())
    }

    /// Attaches a number to an instruction, as custom metadata.
    pub(crate) fn note(self, kind: &str, number: u64) {
        let number = c!(LLVMValueAsMetadata(self.ty().context().int(64).constant(number)));
        self.set_metadata(kind, self.node(&[number]));
    }

    /// Removes and returns the number that [`Value::note`] attached.
    pub(crate) fn take_note(self, kind: &str) -> Option<u64> {
        let node = c!(LLVMGetMetadata(self, self.metadata_kind(kind)))?;
        self.remove_metadata(kind);
        Some(c!(LLVMGetOperand(node, 0))?.as_int()? as u64)
    }

    fn node(self, parts: &[Metadata]) -> Metadata {
        c!(LLVMMDNodeInContext2(self.ty().context(), parts.as_ptr(), parts.len()))
    }

    fn set_metadata(self, kind: &str, node: Metadata) {
        c!(LLVMSetMetadata(
            self,
            self.metadata_kind(kind),
            Some(c!(LLVMMetadataAsValue(self.ty().context(), node)))
        ));
    }

    fn metadata_kind(self, name: &str) -> u32 {
        c!(LLVMGetMDKindIDInContext(self.ty().context(), name.as_ptr().cast(), name.len() as _))
    }
}

fn node_operands(node: Value) -> Vec<Option<Value>> {
    fill(c!(LLVMGetMDNodeNumOperands(node)), |out| c!(LLVMGetMDNodeOperands(node, out)))
}

impl Block {
    pub(crate) fn phis(self) -> Vec<Value> {
        self.instructions()
            .into_iter()
            .take_while(|instruction| instruction.is(Opcode::PHI))
            .collect()
    }

    /// The blocks that branch here, each once.
    pub(crate) fn predecessors(self) -> Vec<Block> {
        self.as_value()
            .users()
            .into_iter()
            .filter(|user| user.is_instruction())
            .map(Value::block)
            .collect()
    }

    /// A new, empty block just before this one.
    pub(crate) fn insert_before(self) -> Block {
        c!(LLVMInsertBasicBlockInContext(self.function().ty().context(), self, c"".as_ptr()))
    }

    /// Moves all but the terminator to a new block, which takes over the predecessors and is left
    /// without a terminator. Since this block keeps its successors, their phis stay right.
    pub(crate) fn split_front(self) -> Block {
        self.split_before(self.terminator())
    }

    /// Like [`Block::split_front`], but moves only the instructions before `first_kept`.
    pub(crate) fn split_before(self, first_kept: Value) -> Block {
        let front = self.insert_before();
        self.predecessors().into_iter().for_each(|from| from.terminator().retarget(self, front));
        let builder = Builder::at_end(front);
        for instruction in self.instructions().into_iter().take_while(|&other| other != first_kept)
        {
            c!(LLVMInstructionRemoveFromParent(instruction));
            builder.insert(instruction);
        }
        front
    }

    /// Like [`Block::split_before`], and ends the new block with a jump to this one.
    pub(crate) fn split_at(self, first_kept: Value) {
        Builder::at_end(self.split_before(first_kept)).jump(self);
    }

    fn as_value(self) -> Value {
        c!(LLVMBasicBlockAsValue(self))
    }
}

/// Copies blocks within a function, and maps each original value to its copy.
#[derive(Default)]
pub(crate) struct Copies {
    values: HashMap<Value, Value>,
    blocks: HashMap<Block, Block>,
}

impl Copies {
    /// A value's copy, or the value itself if it was not copied.
    pub(crate) fn of(&self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or(value)
    }

    pub(crate) fn block(&self, block: Block) -> Block {
        self.blocks[&block]
    }

    /// Makes the copies use `value` in place of an instruction, which is then not copied.
    pub(crate) fn substitute(&mut self, instruction: Value, value: Value) {
        self.values.insert(instruction, value);
    }

    /// Copies `blocks`, placing them before `place`.
    ///
    /// A copied phi keeps only the entries for copied blocks, and the phis in exit blocks gain entries for
    /// the copies. Nothing else outside may use a value of `blocks` after the copies have run.
    pub(crate) fn copy(&mut self, blocks: &[Block], place: Block) {
        let (mut made, mut phis) = (Vec::new(), Vec::new());
        for &block in blocks {
            let copy = place.insert_before();
            self.blocks.insert(block, copy);
            self.values.insert(block.as_value(), copy.as_value());
            let builder = Builder::at_end(copy);
            for instruction in block.instructions() {
                if self.values.contains_key(&instruction) {
                    continue;
                }
                let is_phi = instruction.is(Opcode::PHI);
                let copy = if is_phi {
                    builder.phi(instruction.ty())
                } else {
                    builder.insert(c!(LLVMInstructionClone(instruction)))
                };
                self.values.insert(instruction, copy);
                if is_phi { phis.push(instruction) } else { made.push(copy) }
            }
        }
        for copy in made {
            for (index, operand) in copy.operands().into_iter().enumerate() {
                self.values.get(&operand).into_iter().for_each(|&new| copy.set_operand(index, new));
            }
        }
        let mut outside: Vec<_> = Vec::new();
        for next in blocks.iter().flat_map(|block| block.successors()) {
            if !self.blocks.contains_key(&next) && !outside.contains(&next) {
                outside.push(next);
            }
        }
        for phi in phis.into_iter().chain(outside.into_iter().flat_map(Block::phis)) {
            for (value, from) in phi.incoming() {
                self.blocks
                    .get(&from)
                    .into_iter()
                    .for_each(|&from| self.of(phi).add_incoming(self.of(value), from));
            }
        }
    }
}
