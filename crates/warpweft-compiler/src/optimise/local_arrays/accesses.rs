//! Lists the accesses to a local array, and the offsets that each can have.

use crate::analysis::addresses::Offset;
use crate::analysis::checks::conjuncts;
use crate::analysis::induction::comparison;
use crate::analysis::interval::Interval;
use crate::analysis::loops::Dominators;
use crate::analysis::values::Values;
use crate::llvm::{Block, Module, Opcode, Predicate, Value};

/// A load, a store, or one side of a `memcpy`, a `memmove` or a `memset`.
pub(super) struct Access {
    pub(super) instruction: Value,
    /// The index of the operand that is the address.
    pub(super) operand: usize,
    pub(super) offset: Offset,
}

/// All the accesses to an array, or `None` if its address is used in any other way.
pub(super) fn find(module: &Module, array: Value) -> Option<Vec<Access>> {
    let (mut found, mut pending) = (Vec::new(), vec![(array, Offset::default())]);
    while let Some((pointer, offset)) = pending.pop() {
        for user in pointer.users() {
            let name = user.callee_name().unwrap_or_default();
            let addresses = match user.opcode()? {
                Opcode::GEP => {
                    pending.push((user, offset.plus(&Offset::of(module, user)?)?));
                    continue;
                }
                Opcode::ADDRESS_SPACE_CAST => {
                    pending.push((user, offset.clone()));
                    continue;
                }
                Opcode::CALL if name.starts_with("llvm.lifetime.") => continue,
                Opcode::CALL if name.starts_with("llvm.mem") && user.operand(3).is_zero() => 0..2,
                _ if user.ordering().is_some() => return None,
                Opcode::LOAD if !user.is_volatile() => 0..1,
                Opcode::STORE if !user.is_volatile() && user.operand(0) != pointer => 1..2,
                _ => return None,
            };
            let operands = addresses.filter(|&operand| user.operand(operand) == pointer);
            found.extend(operands.map(|operand| Access {
                instruction: user,
                operand,
                offset: offset.clone(),
            }));
        }
    }
    Some(found)
}

impl Access {
    /// Whether the offset and the size are both constants.
    pub(super) fn is_fixed(&self) -> bool {
        self.offset.indices.is_empty()
            && (!self.instruction.is_call() || self.instruction.operand(2).is_constant())
    }

    /// Returns the access's size in bytes, if that is a constant.
    pub(super) fn size(&self, module: &Module) -> Option<u64> {
        match self.instruction.opcode()? {
            Opcode::LOAD => Some(module.size_of(self.instruction.ty())),
            Opcode::STORE => Some(module.size_of(self.instruction.operand(0).ty())),
            _ => self.instruction.operand(2).as_int().map(|len| len as u64),
        }
    }
}

/// The known ranges of a function's indices.
pub(super) struct Limits<'a> {
    pub(super) module: &'a Module,
    pub(super) dominators: Dominators,
    pub(super) values: Values,
}

impl Limits<'_> {
    /// The offsets that an access can have.
    pub(super) fn places(&mut self, array: Value, access: &Access) -> Vec<i64> {
        let Access { instruction, offset, .. } = access;
        let last = self.module.size_of(array.allocated_type()) as i64
            - access.size(self.module).unwrap_or(0) as i64;
        let address = instruction.operand(access.operand);
        let mut steps =
            std::iter::successors(Some(address), |step| (*step != array).then(|| step.operand(0)));
        let goes_forward = steps.all(|step| {
            !step.is(Opcode::GEP) || step.only_steps_forward() || self.module.step(step) >= Some(0)
        });
        let mut bytes = Interval::only(offset.constant.into());
        for &(scale, index) in &offset.indices {
            let mut indices = self.interval(index, instruction.block());
            indices.least = if goes_forward { indices.least.max(0) } else { indices.least };
            bytes = bytes + indices * Interval::only(scale.into());
        }
        let align = if instruction.is_call() {
            1
        } else {
            instruction.alignment().min(array.alignment()) as i64
        };
        let is_possible = |&at: &i64| {
            bytes.contains(Interval::only(at.into()))
                && (at - offset.constant) % offset.stride().max(1) == 0
                && at % align == 0
        };
        (0..=last).filter(is_possible).collect()
    }

    /// The interval of a signed index in a block, narrowed by the dominating comparisons with constants.
    pub(super) fn interval(&mut self, index: Value, block: Block) -> Interval {
        const MAX_DISTANCE: usize = 64;
        let mut interval = self.values.of(index, true);
        let narrow =
            if index.is(Opcode::ZEXT) || index.is(Opcode::SEXT) { index.operand(0) } else { index };
        for block in self.dominators.chain(block).take(MAX_DISTANCE) {
            let [from] = block.predecessors()[..] else { continue };
            let Some((condition, [then, _])) = from.terminator().as_branch() else { continue };
            for (predicate, left, right) in conjuncts(condition, then == block)
                .into_iter()
                .filter_map(|(part, truth)| comparison(part, truth))
            {
                let limit =
                    right.as_int().filter(|&limit| limit > 0 && [index, narrow].contains(&left));
                if let (Predicate::BELOW | Predicate::AT_MOST, Some(limit)) = (predicate, limit) {
                    interval = interval.clamped(Interval::new(
                        0,
                        i128::from(limit) - i128::from(predicate == Predicate::BELOW),
                    ));
                }
            }
        }
        interval
    }
}
