//! Decides whether an address that the alias analysis has stopped following could still be used by another thread.
//!
//! That takes three things, which few kernels have:
//!
//! - The object's frame can wait until another thread has finished with it.
//! - The address survives the [`Gap`]. It does when it is split, encoded, nested deeply or given to foreign code, and not when
//!   only its alignment or a distance is taken.
//! - A thread uses as an address what another could have given it.

use std::cell::OnceCell;
use std::collections::HashSet;

use super::reach::{Reach, is_shared_memory, is_static};
use crate::analysis::graph;
use crate::analysis::origins::{is_foreign, is_shuffle};
use crate::analysis::spins::may_await_release;
use crate::flow::{Code, Effect, Event, Flow, Gap, Linked, Scope};
use crate::llvm::{Opcode, Value};
use crate::path;

/// A mask or a modulus below this leaves too little of an address to rebuild it.
pub(super) const SMALL: i64 = 1 << 12;

/// The parts of the paths of the functions that format an address.
const ADDRESS_FORMATTERS: [&str; 2] = ["core::fmt::Pointer", "core::fmt::num"];

/// Judges the lost addresses of one entry.
pub(super) struct Losses<'a> {
    reach: Reach<'a>,
    /// The functions that can wait until another thread has finished with their locals.
    lenders: HashSet<Value>,
    receives_addresses: OnceCell<bool>,
}

impl<'a> Losses<'a> {
    pub(super) fn new(reach: Reach<'a>) -> Self {
        let lenders = reach.waiting_functions(may_await_release);
        Losses { reach, lenders, receives_addresses: OnceCell::new() }
    }

    /// Returns the function or variable by way of which another thread could reach `object`, which `flow` has followed.
    pub(super) fn find(
        &self,
        object: Value,
        flow: &Flow<impl Code>,
        gaps: &[Gap],
    ) -> Option<Value> {
        let can_be_lent = match object.is_global() {
            true => self.reach.globals.contains(&object) && !self.lenders.is_empty(),
            false => self.lenders.contains(&object.function()),
        };
        if !can_be_lent {
            return None;
        }
        let lost = gaps.iter().find_map(|&gap| self.way_out(flow, gap))?;
        self.receives_addresses.get_or_init(|| self.receives()).then_some(lost)
    }

    /// The function or variable that has a gap, if the address survives that.
    fn way_out(&self, flow: &Flow<impl Code>, gap: Gap) -> Option<Value> {
        match gap {
            Gap::Limit(function) => Some(function),
            Gap::Piece(load) => Some(load.function()),
            Gap::Holder(holder) if holder.is_global() => is_shared_memory(holder).then_some(holder),
            Gap::Holder(param) => param.parameter_of().filter(|function| function.is_kernel()),
            Gap::Call { call, callee, .. } if is_foreign(callee) => Some(call.function()),
            // The other gaps leave only a number, which is of no use unless it can become a pointer again.
            _ if !self.reach.rebuilds_addresses => None,
            Gap::Computation(instruction) => {
                (!only_measures(flow, instruction)).then(|| instruction.function())
            }
            Gap::Call { call, callee, is_direct: true } => {
                let result = call.ty();
                let is_number =
                    !result.is_void() && !result.is_pointer() && result.int_bits() != Some(1);
                (callee.is_intrinsic() && is_number).then(|| call.function())
            }
            Gap::Call { call, callee, is_direct: false } => {
                let path = path::path(&callee.name());
                ADDRESS_FORMATTERS.iter().any(|part| path.contains(part)).then(|| call.function())
            }
        }
    }

    /// Whether a thread may use as an address what it has got from another.
    fn receives(&self) -> bool {
        let Reach { device, ref code, rebuilds_addresses, .. } = self.reach;
        let relays = |call: Value| {
            call.callee().is_some_and(|callee| is_shuffle(callee) || is_foreign(callee))
                && (rebuilds_addresses || call.ty().is_pointer())
        };
        if graph::instructions(code).any(relays) {
            return true;
        }

        // If the analysis loses the data too, it is an address only in code that has a way to load or to rebuild one.
        let holds_pointer =
            |&global: &Value| is_static(global) && device.module.size_of(global.value_type()) >= 8;
        let trusts_losses = rebuilds_addresses || code.iter().any(holds_pointer);
        let is_used = |events: Vec<Event>| {
            events.into_iter().any(|event| match event.effect {
                Effect::Reads(_) | Effect::Writes(_) => true,
                effect => effect == Effect::Lost && trusts_losses,
            })
        };
        let linked = &mut Linked::new(code);
        let mut flow = Flow::new(&device.module, linked, Scope::Data).within_launch();
        code.iter().any(|&global| {
            if global.is_function() && global.is_kernel() {
                let mut buffers =
                    global.params().into_iter().filter(|param| param.ty().is_pointer());
                return buffers.any(|buffer| is_used(flow.follow_data(global, buffer)));
            }
            (is_static(global) || is_shared_memory(global)) && is_used(flow.follow_contents(global))
        })
    }
}

/// Whether an instruction takes only the alignment of an address, or its distance from another in the same object.
fn only_measures(flow: &Flow<impl Code>, instruction: Value) -> bool {
    let constant = || instruction.operand(1).as_int();
    match instruction.opcode() {
        Some(Opcode::AND | Opcode::UREM) => {
            constant().is_some_and(|mask| (0..=SMALL).contains(&mask))
        }
        Some(Opcode::TRUNC) => instruction.ty().int_bits() <= Some(SMALL.ilog2()),
        Some(Opcode::SUB | Opcode::XOR)
            if instruction.operands().into_iter().all(|side| flow.is_tracked(side)) =>
        {
            true
        }
        // LLVM writes some distances as `a + !b`, and the distance to the next boundary as `-a & mask`.
        Some(Opcode::SUB | Opcode::XOR)
            if instruction.operands().into_iter().any(Value::is_constant) =>
        {
            instruction.users().into_iter().all(|user| match user.is(Opcode::ADD) {
                true => user.operands().into_iter().any(|side| flow.is_tracked(side)),
                false => user.is(Opcode::AND) && only_measures(flow, user),
            })
        }
        _ => false,
    }
}
