//! Makes each thread of a fast entry do the work of several, which are its *lanes*.
//!
//! The lanes run in step. What does not depend on the position is computed once, loops with such trip counts are shared,
//! and every other instruction is repeated for each lane. So the lanes' loads are in flight together, and those of
//! neighbours become wide ones. Where the lanes may branch differently, they run a [region](super::regions) in turn.
//! Any of that is a valid schedule, because the kernel's threads never wait for each other.
//!
//! The lanes are not expected to take a [rare path](super::restarts). If one does, nothing has been stored yet, so the
//! thread starts again in a *fallback*: a loop that runs the original code for each lane. Only that can panic.

use warpweft_image::Coarsening;

use super::positions::{self, read};
use super::regions::{Body, Divergence, Region};
use super::restarts;
use crate::Error;
use crate::analysis::checks::{is_convergent, panicking_blocks};
use crate::analysis::graph::closure;
use crate::analysis::loops;
use crate::analysis::values::register;
use crate::llvm::{AddressSpace, Block, Builder, Copies, Module, Opcode, Predicate, Value};
use crate::optimise::unroll::is_plain_global;
use crate::optimise::{Passes, TIDY};

/// Why a kernel is not coarsened. Its function is then left in no usable state.
pub(in crate::optimise) type Refusal = &'static str;

pub(in crate::optimise) fn rewrite(
    passes: &Passes,
    how: Coarsening,
) -> Result<Result<(), Refusal>, Error> {
    passes.run("simplifycfg")?;
    passes.loops()?;
    let outcome = coarsen(passes.module(), passes.function, how);
    if outcome.is_ok() {
        passes.run(&format!("{TIDY},loop-mssa(licm)"))?;
    }
    Ok(outcome)
}

fn coarsen(module: &Module, entry: Value, how: Coarsening) -> Result<(), Refusal> {
    let word = module.context().int(32);
    let (front, start) = (entry.blocks()[0].insert_before(), entry.blocks()[1]);
    Builder::at_end(front).jump(start);
    for slot in entry.instructions().into_iter().filter(|slot| slot.is(Opcode::ALLOCA)) {
        slot.move_before(front.terminator());
    }
    // The lanes' positions later replace this placeholder.
    let position = Builder::before(start.instructions()[0]).freeze(word.poison());
    if !positions::replace(module, entry, position, how.axis.into()) {
        return Err("it asks for the index of its block, or in its block");
    }
    let end = join_returns(entry);
    let panicking = panicking_blocks(entry);
    let hot =
        entry.blocks().into_iter().filter(|block| *block != front && !panicking.contains(block));
    let hot = Vec::from_iter(hot);
    hot.iter().flat_map(|block| block.instructions()).try_for_each(is_independent)?;
    for block in hot {
        block.split_at(block.terminator());
    }
    let (start, end) = (front.successors()[0], end.predecessors()[0]);

    let lanes = Lanes::new(module, front, how);
    position.set_operand(0, lanes.first);
    let fallback = lanes.fallback(front, position);
    let (builder, last) =
        (Builder::before(front.terminator()), word.constant(u64::from(how.factor) - 1));
    let all_exist = builder.compare(Predicate::BELOW, lanes.position(&builder, last), lanes.total);
    builder.branch(all_exist, start, fallback);
    front.terminator().erase();

    let exits = restarts::divert_rare_paths(start, position, &panicking, fallback);
    let inside = closure(&[start], |block| {
        if block == fallback || block == end { Vec::new() } else { block.successors() }
    });
    let mut blocks = loops::reverse_postorder(entry);
    blocks.retain(|block| *block != fallback && inside.contains(block));
    let body = Body { blocks: &blocks, end };
    let divergence = body.divergence(position).filter(|_| blocks.contains(&end));
    let divergence = divergence.ok_or("its branches are too tangled")?;
    restarts::require_no_earlier_store(&blocks, &exits, &divergence)?;
    let is_shared =
        |block: &&Block| divergence.regions.iter().all(|region| !region.blocks.contains(block));
    let mut shared = blocks.iter().filter(is_shared).flat_map(|block| block.instructions());
    if !shared.any(|load| is_plain_global(load) && divergence.varying.contains(&load)) {
        return Err("its threads branch apart before they access memory");
    }
    interleave(&body, divergence, &lanes, position, fallback);
    Ok(())
}

/// Gives the function one block that does nothing but return.
fn join_returns(entry: Value) -> Block {
    let returns =
        Vec::from_iter(entry.instructions().into_iter().filter(|end| end.is(Opcode::RET)));
    let end = entry.append_block();
    Builder::at_end(end).ret_void();
    for ret in returns {
        Builder::before(ret).jump(end);
        ret.erase();
    }
    end
}

/// Fails if an instruction involves other threads, or if the lanes could not each have their own copy of it.
fn is_independent(instruction: Value) -> Result<(), Refusal> {
    let is_own = |operand: &Value| {
        operand.is(Opcode::ALLOCA)
            || operand
                .globals_within()
                .into_iter()
                .any(|global| global.is_variable() && global.is_thread_local())
            || operand.ty().is_pointer() && operand.ty().address_space() == AddressSpace::SHARED
    };
    let is_plain = |callee: Value| match callee.is_function() {
        true => {
            callee.is_intrinsic()
                && (register(instruction).is_some() || !callee.name().contains(".sreg."))
        }
        false => {
            callee.is_assembly()
                && !callee.has_side_effects()
                && !reads_position(&callee.assembly_text())
        }
    };
    let accesses_memory = instruction.address_operand().is_some();
    if is_convergent(instruction)
        || instruction.is(Opcode::FENCE)
        || accesses_memory && (instruction.ordering().is_some() || instruction.is_volatile())
    {
        Err("it has a barrier, a warp operation, an atomic or a volatile access")
    } else if instruction.operands().iter().any(is_own) {
        Err("it uses shared memory, local memory or a thread-local")
    } else if instruction.callee().is_some_and(|callee| !is_plain(callee)) {
        Err("it has inline PTX, or calls a function such as `sin` that is not inlined")
    } else {
        Ok(())
    }
}

/// Whether inline PTX reads a special register that may tell where its thread is.
fn reads_position(ptx: &str) -> bool {
    ptx.split('%').skip(1).any(|register| !register.starts_with("dynamic_smem_size"))
}

/// The positions of a thread's lanes.
struct Lanes {
    count: u32,
    first: Value,
    step: Value,
    /// The number of threads that the launch has asked for along the axis.
    total: Value,
}

impl Lanes {
    /// Computes them in `front`. The finish stage makes `nctaid` the number of blocks that the launch has asked for.
    fn new(module: &Module, front: Block, how: Coarsening) -> Lanes {
        let (builder, word) = (Builder::before(front.terminator()), module.context().int(32));
        let [block, size, thread, blocks] = ["ctaid", "ntid", "tid", "nctaid"]
            .map(|name| read(module, &builder, name, how.axis.into()));
        let (factor, offset) = (word.constant(how.factor.into()), small(builder.mul(block, size)));
        let (first, step) = match how.is_strided {
            true => (builder.add(small(builder.mul(offset, factor)), thread), size),
            false => (builder.mul(small(builder.add(offset, thread)), factor), word.constant(1)),
        };
        Lanes {
            count: how.factor,
            first: small(first),
            step,
            total: small(builder.mul(blocks, size)),
        }
    }

    fn position(&self, builder: &Builder, lane: Value) -> Value {
        small(builder.add(self.first, small(builder.mul(lane, self.step))))
    }

    /// Copies all the code after `front` into a loop over the lanes that exist, and returns the block that starts it.
    fn fallback(&self, front: Block, position: Value) -> Block {
        let (entry, word) = (front.function(), position.ty());
        let originals = Vec::from_iter(
            loops::reverse_postorder(entry).into_iter().filter(|&block| block != front),
        );
        let [preheader, header, latch, end] = [(); 4].map(|()| entry.append_block());
        Builder::at_end(preheader).jump(header);
        Builder::at_end(end).ret_void();

        let builder = Builder::at_end(header);
        let (lane, mut copies) = (builder.phi(word), Copies::default());
        let own = self.position(&builder, lane);
        copies.substitute(position, own);
        copies.copy(&originals, latch);
        builder.branch(
            builder.compare(Predicate::BELOW, own, self.total),
            copies.block(originals[0]),
            end,
        );
        for last in originals.iter().map(|&block| copies.block(block).terminator()) {
            if last.is(Opcode::RET) {
                Builder::before(last).jump(latch);
                last.erase();
            }
        }

        let builder = Builder::at_end(latch);
        let next = small(builder.add(lane, word.constant(1)));
        builder.branch(
            builder.compare(Predicate::BELOW, next, word.constant(self.count.into())),
            header,
            end,
        );
        lane.add_incoming(word.zero(), preheader);
        lane.add_incoming(next, latch);
        // The fallback seldom runs, so none of its loops is worth unrolling.
        latch.terminator().set_loop_property("llvm.loop.unroll.disable", None);
        for original in loops::find(entry).iter().flat_map(|loop_| &loop_.latches) {
            copies
                .block(*original)
                .terminator()
                .set_loop_property("llvm.loop.unroll.disable", None);
        }
        preheader
    }
}

/// Marks a sum or a product of positions as one that does not wrap, which [`Coarsening::MAX_THREADS`] ensures.
fn small(value: Value) -> Value {
    if value.is_instruction() {
        value.mark_no_signed_wrap();
        value.mark_no_unsigned_wrap();
    }
    value
}

/// Adds the code of each further lane to that of the first.
fn interleave(
    body: &Body,
    divergence: Divergence,
    lanes: &Lanes,
    position: Value,
    fallback: Block,
) {
    let Divergence { mut varying, regions } = divergence;
    let builder = Builder::after(position);
    let lane = |index: u32| {
        let mut copies = Copies::default();
        copies.substitute(position, lanes.position(&builder, position.ty().constant(index.into())));
        copies
    };
    let (mut others, mut phis) = (Vec::from_iter((1..lanes.count).map(lane)), Vec::new());
    // Closing a region replaces the phis that follow it, so those are known only by their blocks.
    let exits = Vec::from_iter(regions.iter().map(|region| region.exit));
    exits.iter().flat_map(|exit| exit.phis()).for_each(|phi| _ = varying.remove(&phi));
    let regions = Vec::from_iter(regions.into_iter().map(close));
    varying.extend(closure(&Vec::from_iter(exits.into_iter().flat_map(Block::phis)), Value::users));
    varying.remove(&position);

    for &block in body.blocks {
        if let Some(region) = regions.iter().find(|region| region.blocks.contains(&block)) {
            if block == region.blocks[0] {
                repeat(region, &mut others);
            }
            continue;
        }
        for original in block.instructions().into_iter().filter(|each| varying.contains(each)) {
            if original == block.terminator() {
                require_all(original, &others, fallback);
                continue;
            }
            let builder = Builder::before(original.next().expect("it is not the terminator"));
            for lane in &mut others {
                let copy = match original.is(Opcode::PHI) {
                    true => builder.phi(original.ty()),
                    false => builder.copy(
                        original,
                        &Vec::from_iter(original.operands().into_iter().map(|own| lane.of(own))),
                    ),
                };
                lane.substitute(original, copy);
            }
            phis.extend(original.is(Opcode::PHI).then_some(original));
        }
    }
    for (phi, lane) in phis.into_iter().flat_map(|phi| others.iter().map(move |lane| (phi, lane))) {
        phi.incoming()
            .into_iter()
            .for_each(|(value, from)| lane.of(phi).add_incoming(lane.of(value), from));
    }
    position.replace(lanes.first);
}

/// Ends a region with a block of its own, which has the phis for its results, and follows it with an empty one.
fn close(Region { mut blocks, exit }: Region) -> Region {
    let (last, after) = (exit.insert_before(), exit.insert_before());
    for mut phi in exit.phis() {
        let result = Builder::at_end(last).phi(phi.ty());
        for (value, from) in phi.incoming().into_iter().filter(|(_, from)| blocks.contains(from)) {
            result.add_incoming(value, from);
            let shorter = phi.with_incoming(from, None);
            std::mem::replace(&mut phi, shorter).replace(shorter);
        }
        phi.add_incoming(result, after);
    }
    blocks.iter().for_each(|block| block.terminator().retarget(exit, last));
    Builder::at_end(last).jump(after);
    Builder::at_end(after).jump(exit);
    blocks.push(last);
    Region { blocks, exit: after }
}

/// Makes the lanes run a closed region one after another.
fn repeat(Region { blocks, exit }: &Region, others: &mut [Copies]) {
    others.iter_mut().for_each(|lane| lane.copy(blocks, *exit));
    let (first, last) = (blocks[0], blocks[blocks.len() - 1]);
    let mut previous = last;
    for lane in others {
        previous.terminator().retarget(*exit, lane.block(first));
        previous = lane.block(last);
    }
}

/// Makes a branch go to the fallback if it would for any lane.
fn require_all(branch: Value, others: &[Copies], fallback: Block) {
    let (condition, targets) =
        branch.as_branch().expect("any other varying terminator is in a region");
    let opcode = if targets[0] == fallback { Opcode::OR } else { Opcode::AND };
    let builder = Builder::before(branch);
    let all =
        others.iter().fold(condition, |all, lane| builder.binary(opcode, all, lane.of(condition)));
    branch.set_condition(all);
}
