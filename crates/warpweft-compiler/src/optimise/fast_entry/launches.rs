//! The preconditions that every fast entry has: its lengths fit 31 bits, its grid has no unused axes, and
//! each element or row of its outputs has its own thread, warp or block.

use warpweft_image::{Owner, Step, Walk};

use super::Preconditions;
use crate::analysis::interval::Interval;
use crate::analysis::polynomial::Polynomial;
use crate::analysis::ranges::{Condition, Input};
use crate::analysis::values::{block_sizes, grid_sizes, intrinsic};
use crate::llvm::{Module, Opcode, Value};
use crate::model::Kernel;
use crate::optimise::unroll::{is_plain_global, sources};

/// The greatest length. An index into such a buffer fits 31 bits, even with a modest offset.
const MAX_LENGTH: i128 = (1 << 31) - (1 << 20);
/// The most threads along the axis of a one-dimensional output.
const MAX_THREADS: i128 = 1 << 31;
const WARP: i128 = 32;

/// The number of block axes and grid axes that a fast entry's launches may use.
#[derive(Clone, Copy)]
pub(super) struct Axes {
    pub(super) block: u32,
    pub(super) grid: u32,
}

/// The values that an integer among the arguments can have in the fast entry.
pub(super) fn interval(kernel: &Kernel, param: usize, offset: u64, size: u8) -> Interval {
    let is_signed = match kernel.spec.params[param].primitive.as_deref() {
        _ if kernel.is_length(param, offset) && size == 4 => return Interval::new(0, MAX_LENGTH),
        // A buffer's other integers are a view's strides, which are signed.
        _ if kernel.spec.params[param].access.is_some() => !kernel.is_length(param, offset),
        Some(primitive) => primitive.starts_with('i'),
        // A struct's field of 64 bits is most often a `usize`.
        None => size == 4,
    };
    Interval::of_type(8 * u32::from(size), is_signed)
}

/// The name that a user would know an input by.
pub(in crate::optimise) fn name(kernel: &Kernel, input: Input) -> String {
    let axis = |axis: u8| ["x", "y", "z"][usize::from(axis)];
    let (index, offset) = match input {
        Input::Launch(Step::BlockSize(along)) => return format!("block.{}", axis(along)),
        Input::Launch(Step::GridSize(along)) => return format!("grid.{}", axis(along)),
        Input::Launch(Step::Argument { param, offset, .. }) => {
            (usize::from(param), u64::from(offset))
        }
        _ => unreachable!("a launch has no other inputs"),
    };
    let (param, axes) = (&kernel.spec.params[index], u64::from(kernel.params[index].view_axes));
    let (name, word) = (&param.name, (offset / 8).saturating_sub(1));
    match param.access {
        None if param.primitive.is_some() => name.clone(),
        None => format!("{name}@{offset}"),
        Some(_) if word < axes => format!("{name}.shape()[{word}]"),
        Some(_) if axes > 0 => format!("{name}.strides()[{}]", word - axes),
        Some(_) if param.size == 16 => format!("{name}.len()"),
        Some(_) => format!("{name}.{}()", ["width", "height", "depth"][word.min(2) as usize]),
    }
}

/// Whether a signed argument is used like a width: as a factor, and as the limit of an index.
pub(super) fn is_used_as_size(argument: Value) -> bool {
    let near = |value: Value| {
        Vec::from_iter(
            value
                .users()
                .into_iter()
                .filter(|user| user.is(Opcode::ADD) && user.operand(1).is_constant()),
        )
    };
    let limits_index = |limit: Value| {
        limit.users().into_iter().any(|test| {
            let is_index = |operand: &Value| {
                *operand != limit
                    && operand.is_instruction()
                    && !sources(*operand)
                        .iter()
                        .any(|source| source.is(Opcode::LOAD) && is_plain_global(*source))
            };
            let is_order = test.predicate().is_some_and(|predicate| predicate.unsigned().1)
                || intrinsic(test).as_deref() == Some("smin");
            is_order && test.operands().iter().any(is_index)
        })
    };
    argument.users().iter().any(|user| user.is(Opcode::MUL))
        && near(argument).into_iter().chain([argument]).any(limits_index)
}

impl Preconditions<'_> {
    /// The addresses that are used only for accesses, and so lie within a buffer. Each comes with a
    /// polynomial that must not be negative for its index to fit 31 bits at every access.
    pub(super) fn bounded_addresses(&mut self, module: &Module) -> Vec<(Value, Polynomial)> {
        const MAX_DISTANCE: i64 = 1 << 12;
        fn is_only_accessed(module: &Module, address: Value) -> bool {
            address.users().into_iter().all(|user| match user.address_operand() {
                Some(operand) => user
                    .operands()
                    .into_iter()
                    .enumerate()
                    .all(|(index, own)| own != address || index == operand),
                None if user.is(Opcode::GEP) => {
                    module.step(user).is_some_and(|step| step.abs() < MAX_DISTANCE)
                        && is_only_accessed(module, user)
                }
                // An assumption that the address is not null holds for any address.
                None => {
                    user.is(Opcode::ICMP)
                        && user.operand(1).is_constant()
                        && user
                            .users()
                            .iter()
                            .all(|user| user.callee_name().as_deref() == Some("llvm.assume"))
                }
            })
        }
        let mut found = Vec::new();
        for (index, values) in self.kernel.values(self.entry).enumerate() {
            let element = i128::from(self.kernel.params[index].element);
            let Some((pointer, elements)) =
                values.first().filter(|_| element > 0).zip(self.extent(index))
            else {
                continue;
            };
            let is_indexed = |gep: &Value| {
                gep.is(Opcode::GEP)
                    && gep.operands().len() == 2
                    && gep.ty().is_pointer()
                    && gep.operand(1).is_instruction()
            };
            for address in pointer
                .users()
                .into_iter()
                .filter(is_indexed)
                .filter(|&gep| is_only_accessed(module, gep))
            {
                let stride = i128::from(module.size_of(address.stepped_type()));
                found.extend((stride >= element).then(|| (address, -&elements + MAX_LENGTH)));
            }
        }
        found
    }

    /// Returns the greatest distance, in elements and in either direction, from a buffer's pointer to any of
    /// its elements.
    fn extent(&mut self, param: usize) -> Option<Polynomial> {
        let (kernel, axes) = (self.kernel, u64::from(self.kernel.params[param].view_axes));
        let offsets = kernel.spec.params[param]
            .pieces
            .iter()
            .map(|piece| piece.offset)
            .filter(|&offset| kernel.is_length(param, offset));
        let mut sizes = Vec::new();
        for offset in offsets {
            let size = Polynomial::from(self.argument(param, offset, 4)?);
            sizes.push(match axes {
                0 => size,
                _ => {
                    let stride = Polynomial::from(self.argument(param, offset + 8 * axes, 8)?);
                    size * self.conditions.uniforms.max(&stride, &-&stride)
                }
            });
        }
        sizes.into_iter().reduce(|all, size| if axes == 0 { all * size } else { all + size })
    }

    /// Adds the preconditions that every fast entry with this many axes has.
    pub(super) fn require_ordinary_launch(&mut self, axes: Axes) {
        let mut size = |step, sizes| {
            Polynomial::from(self.conditions.uniforms.input(Input::Launch(step), sizes))
        };
        let block =
            [0, 1, 2].map(|axis| size(Step::BlockSize(axis), block_sizes(self.entry, axis.into())));
        let grid = [0, 1, 2].map(|axis| size(Step::GridSize(axis), grid_sizes(axis.into())));
        let spare = block[axes.block as usize..].iter().chain(&grid[axes.grid as usize..]);
        let mut needs = Vec::from_iter(spare.map(|size| -size + 1));
        // Rows are shared out by rank, so a block that has more axes than its grid counts as one row of threads.
        let mut block = block.clone();
        if axes.block > axes.grid {
            block[0] = block[..axes.block as usize]
                .iter()
                .fold(1.into(), |all: Polynomial, size| all * size);
        }
        let kernel = self.kernel;
        for (index, param) in kernel.spec.params.iter().enumerate() {
            let mut sizes = Vec::new();
            for piece in param.pieces.iter().filter(|piece| kernel.is_narrowed(index, piece.offset))
            {
                let mut atom = |size| {
                    self.argument(index, piece.offset, size).expect("the plan has checked it")
                };
                let (whole, low) = (atom(8), atom(4));
                needs.push(-&Polynomial::from(whole) + self.conditions.uniforms.interval(low).most);
                sizes.push(Polynomial::from(low));
            }
            // An output with fewer axes than the entry keeps its loop, and so takes any grid.
            let walks = param.walk.iter().filter(|_| kernel.params[index].walk_axes == axes.grid);
            needs.extend(walks.flat_map(|walk| self.one_part_each(walk, &sizes, &block, &grid)));
        }
        needs.into_iter().for_each(|need| self.conditions.add(Condition::not_negative(need)));
    }

    /// The polynomials that must not be negative for each owner to get at most one part of an output with
    /// these sizes.
    fn one_part_each(
        &mut self,
        walk: &Walk,
        sizes: &[Polynomial],
        block: &[Polynomial],
        grid: &[Polynomial],
    ) -> Vec<Polynomial> {
        let (uniforms, threads) =
            (&mut self.conditions.uniforms, |axis: usize| &block[axis] * &grid[axis]);
        let is_short = -&threads(0) + MAX_THREADS;
        match (walk.owner, walk.axes) {
            (Owner::Thread, 1) => {
                let len = sizes.iter().fold(Polynomial::from(1), |len, size| len * size);
                let chunk = Polynomial::from(i128::from(walk.chunk.max(1)));
                let parts = [uniforms.quotient(&len, &chunk), uniforms.remainder(&len, &chunk)];
                parts.into_iter().map(|parts| threads(0) - parts).chain([is_short]).collect()
            }
            (Owner::Thread, _) => {
                sizes.iter().enumerate().map(|(axis, size)| threads(axis) - size).collect()
            }
            (Owner::Warp, _) => {
                let spare_lanes = uniforms.remainder(&block[0], &WARP.into());
                vec![-&spare_lanes, threads(0) - &sizes[1] * WARP, is_short]
            }
            (Owner::Block, _) => vec![&grid[0] - &sizes[1]],
        }
    }
}
