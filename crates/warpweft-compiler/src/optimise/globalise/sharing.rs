//! Finds the stack slots and thread-locals whose addresses a thread gives to other threads.
//!
//! An object is *shared* if the alias analysis finds a way for its address into a static, or into a buffer or shared memory
//! from which the program takes addresses. It is also shared if the analysis [loses](super::losses) its address in a
//! kernel whose threads pass each other addresses.
//!
//! A thread-local that holds nothing, and whose address only becomes an integer, exists to tell threads apart. It counts as
//! shared wherever that integer goes.
//!
//! A frame cannot safely end while another thread may use it. So only the slots of a function that can wait are examined.

use std::cell::LazyCell;
use std::collections::HashSet;

use super::losses::{Losses, SMALL};
use super::reach::{Reach, is_shared_memory, is_static};
use crate::analysis::graph::{self, Graph};
use crate::analysis::spins::may_wait;
use crate::flow::{Code, Flow, Linked, Scope, Search};
use crate::llvm::{Opcode, Place, Value};
use crate::model::DeviceModule;

/// A stack slot or a thread-local that other threads can reach.
pub(super) struct Shared {
    pub(super) object: Value,
    pub(super) cause: Cause,
}

/// Why an object is shared.
pub(super) enum Cause {
    /// Threads reach it through this variable or this parameter of a kernel.
    Held(Value),
    /// Its address identifies the thread.
    Identity,
    /// Its address may reach another thread by way of this function or variable.
    Lost(Value),
}

pub(super) fn find(device: &DeviceModule) -> Vec<Shared> {
    let (module, graph) = (&device.module, Graph::new(&device.module));
    let mut roots = module.retained();
    roots.extend(module.definitions().filter(|function| function.is_kernel()));
    let reach = Reach::new(device, &graph, &roots);
    let code = &reach.code;

    let mut holders: HashSet<_> =
        code.iter().copied().filter(|&global| is_static(global)).collect();
    if reach.rebuilds_addresses {
        holders.extend(code.iter().filter(|&&global| is_shared_memory(global)));
        let kernels = code.iter().filter(|global| global.is_function() && global.is_kernel());
        holders.extend(kernels.flat_map(|kernel| kernel.params()));
    }
    let has_holders = !holders.is_empty();

    let waiting = reach.waiting_functions(may_wait);
    let frames = Vec::from_iter(code.iter().copied().filter(|global| waiting.contains(global)));
    let slots =
        graph::instructions(&frames).filter(|&slot| is_fixed_slot(slot) && is_captured(slot));
    let thread_locals =
        code.iter().copied().filter(|global| global.is_variable() && global.is_thread_local());
    // Each entry is judged by itself, so that one kernel's locks cost another in the same module nothing.
    let losses = LazyCell::new(|| {
        let of_entry = |entry| Losses::new(Reach::new(device, &graph, &[entry]));
        Vec::from_iter(module.entries().into_iter().map(of_entry))
    });
    let view = &mut View { linked: Linked::new(code), holders };
    let shared = |object| {
        let mut flow = Flow::new(module, view, Scope::Pointer).within_launch();
        let cause = match flow.search(object) {
            Search { holder: Some(holder), .. } => Cause::Held(holder),
            _ if has_holders && identifies_thread(object) => Cause::Identity,
            Search { gaps, .. } => {
                Cause::Lost(losses.iter().find_map(|losses| losses.find(object, &flow, &gaps))?)
            }
        };
        Some(Shared { object, cause })
    };
    thread_locals.chain(slots).filter_map(shared).collect()
}

fn identifies_thread(object: Value) -> bool {
    let is_lookup = |user: Value| {
        user.callee_name().is_some_and(|name| name.starts_with("llvm.threadlocal.address"))
    };
    let uses = |user: Value| if is_lookup(user) { user.users() } else { vec![user] };
    object.is_global()
        && object.users().into_iter().flat_map(uses).all(|user| user.is(Opcode::PTR_TO_INT))
}

/// Whether an instruction makes one value's slot for the whole of a call, as all of rustc's do.
fn is_fixed_slot(instruction: Value) -> bool {
    instruction.is(Opcode::ALLOCA)
        && instruction.operand(0).as_int() == Some(1)
        && instruction.block() == instruction.function().blocks()[0]
}

/// Whether an address may be used for more than accesses. This quick test spares most slots the alias analysis.
fn is_captured(address: Value) -> bool {
    address.users().into_iter().any(|user| match user.opcode() {
        Some(Opcode::LOAD | Opcode::ICMP) => false,
        Some(Opcode::STORE) => user.operand(0) == address,
        Some(Opcode::GEP) => is_captured(user),
        Some(Opcode::CALL) => {
            let callee = user.callee().filter(|callee| callee.is_function());
            let may_keep = |index| {
                let captures =
                    |callee: Value| callee.attribute_value(Place::Param(index), "captures");
                callee.and_then(captures) != Some(0)
            };
            let mut arguments = user.arguments().into_iter().enumerate();
            arguments.any(|(index, argument)| argument == address && may_keep(index))
        }
        _ => true,
    })
}

/// The code through which addresses are followed, and the places that other threads can read.
struct View<'a> {
    linked: Linked<'a>,
    holders: HashSet<Value>,
}

impl Code for View<'_> {
    fn definition(&mut self, global: Value) -> Option<Value> {
        self.linked.definition(global)
    }

    fn aliases(&mut self, global: Value) -> Vec<Value> {
        self.linked.aliases(global)
    }

    fn runs(&mut self, function: Value) -> bool {
        self.linked.runs(function)
    }

    /// Ignores what makes a hash, a distance or a test of alignment from an address.
    fn ignores(&mut self, instruction: Value) -> bool {
        let constant = || instruction.operand(1).as_int();
        match instruction.opcode() {
            Some(Opcode::TRUNC | Opcode::LSHR) => true,
            Some(Opcode::AND) => constant().is_some_and(|mask| (0..SMALL).contains(&mask)),
            Some(Opcode::XOR) => constant().is_none_or(|bits| !(0..SMALL).contains(&bits)),
            _ => false,
        }
    }

    fn is_shared(&mut self, holder: Value) -> bool {
        self.holders.contains(&holder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: &str = "call void @llvm.nvvm.nanosleep(i32 0)";
    const RECEIVE: &str =
        "%got = load i64, ptr %buffer  %to = inttoptr i64 %got to ptr  store i8 0, ptr %to";

    /// The names of the shared objects in a kernel with this body.
    fn shared_in(body: &str) -> Vec<String> {
        let ir = format!(
            "@head = global ptr null
             @own = thread_local global ptr null
             declare ptr @malloc(i64)
             declare void @unknown(ptr)
             declare void @foreign(ptr) \"warpweft-foreign\"
             declare void @llvm.nvvm.nanosleep(i32)
             define ptx_kernel void @kernel(ptr %buffer) {{
               %slot = alloca i64
               %other = alloca ptr
               %block = call ptr @malloc(i64 8)
               %word = ptrtoint ptr %slot to i64
               %old = load ptr, ptr @head
               {body}
               ret void
             }}"
        );
        let device = crate::testing::device_module(&ir, "sm_75");
        find(&device).into_iter().map(|shared| shared.object.name()).collect()
    }

    #[test]
    fn an_address_is_shared_if_loads_from_a_static_lead_to_it() {
        for (body, expected) in [
            ("store ptr %slot, ptr @head", &["slot"][..]),
            ("store ptr %slot, ptr %old", &["slot"]),
            ("%tagged = or i64 %word, 1  store i64 %tagged, ptr @head", &["slot"]),
            ("store ptr %slot, ptr %block  store ptr %block, ptr @head", &["slot"]),
            ("store ptr %slot, ptr %other  store ptr %other, ptr @head", &["slot", "other"]),
            ("store ptr %slot, ptr @own  store ptr @own, ptr @head", &["own", "slot"]),
            ("%id = ptrtoint ptr @own to i64  store i64 %id, ptr %block", &["own"]),
            ("store ptr %slot, ptr %buffer  %read = load ptr, ptr %buffer", &["slot"]),
        ] {
            assert_eq!(shared_in(&format!("{body}  {WAIT}")), expected, "{body}");
        }
    }

    #[test]
    fn an_address_that_no_other_thread_can_use_is_not_shared() {
        for body in [
            "store ptr %slot, ptr %block",
            "store ptr %slot, ptr @own",
            "store ptr %slot, ptr %other  store ptr %block, ptr @head",
            "%low = and i64 %word, 63  store i64 %low, ptr @head",
            "store i64 %word, ptr %buffer",
            "call void @unknown(ptr %slot)",
            "call void %old(ptr %slot)",
        ] {
            assert!(shared_in(&format!("{body}  {WAIT}")).is_empty(), "{body}");
        }
        assert!(shared_in("store ptr %slot, ptr @head").is_empty(), "the frame never waits");
    }

    #[test]
    fn a_lost_address_is_shared_only_if_threads_use_each_others_addresses() {
        for (body, is_lost) in [
            ("%high = lshr i64 %word, 32", true),
            ("%hash = mul i64 %word, 77", true),
            ("%float = uitofp i64 %word to double", true),
            ("%base = ptrtoint ptr %buffer to i64  %offset = sub i64 %word, %base", true),
            ("store ptr %slot, ptr %block  %float = load double, ptr %block", true),
            ("call void @foreign(ptr %slot)", true),
            ("store ptr %slot, ptr %block  call void @foreign(ptr %block)", true),
            ("%low = and i64 %word, 63", false),
            ("%minus = sub i64 0, %word  %padding = and i64 %minus, 15", false),
            ("%end = add i64 %word, 8  %length = sub i64 %end, %word", false),
            ("store ptr %slot, ptr %block", false),
        ] {
            assert_eq!(
                shared_in(&format!("{body}  {WAIT}  {RECEIVE}")) == ["slot"],
                is_lost,
                "{body}"
            );
            assert!(shared_in(&format!("{body}  {WAIT}")).is_empty(), "{body}");
        }
    }

    #[test]
    fn a_lost_address_is_shared_only_if_its_frame_can_learn_that_others_have_finished() {
        for (read, is_lost) in [
            ("%flag = load atomic i8, ptr %buffer acquire, align 1", true),
            ("%flag = load atomic i8, ptr %buffer monotonic, align 1  fence acquire", true),
            ("%flag = load atomic i8, ptr %buffer monotonic, align 1", false),
            (
                "%flag = atomicrmw sub ptr %buffer, i8 1 release  br label %last  last: fence acquire",
                false,
            ),
        ] {
            let body = format!(
                "%high = lshr i64 %word, 32  {RECEIVE}  br label %again
                 again: {read}  %done = icmp eq i8 %flag, 1  br i1 %done, label %end, label %again
                 end:"
            );
            assert_eq!(shared_in(&body) == ["slot"], is_lost, "{read}");
        }
    }
}
