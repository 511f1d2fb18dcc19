//! Finds the stack slots and thread-locals whose addresses a thread gives to other threads.
//!
//! An object is *shared* if the alias analysis finds a way for its address into a static, or into a buffer or shared memory
//! from which the program takes addresses. Where the analysis loses track, the object is not shared, so that ordinary code
//! keeps its stack.
//!
//! A thread-local that holds nothing, and whose address only becomes an integer, exists to tell threads apart. It counts as
//! shared wherever that integer goes.
//!
//! A frame cannot safely end while another thread may use it. So only the slots of a function that can wait are examined.

use std::collections::HashSet;

use warpweft_image::paths;

use crate::analysis::graph::{self, Graph};
use crate::analysis::origins::follow_outside_addresses;
use crate::analysis::spins::may_wait;
use crate::flow::{Code, Flow, Linked, Scope};
use crate::llvm::{AddressSpace, Opcode, Place, Value};
use crate::model::DeviceModule;
use crate::path;

/// A mask below this leaves too little of an address to rebuild it.
const SMALL: i64 = 1 << 12;

/// The crate whose static holds what rayon's queues have discarded. That garbage has stale addresses of jobs, and may be
/// destroyed at any later time, so nothing follows them.
const GARBAGE_COLLECTOR: &str = "crossbeam_epoch";

/// A stack slot or a thread-local that other threads can reach.
pub(super) struct Shared {
    pub(super) object: Value,
    /// The variable or the kernel's parameter through which they reach it, unless its address only identifies the thread.
    pub(super) holder: Option<Value>,
}

pub(super) fn find(device: &DeviceModule) -> Vec<Shared> {
    let (module, graph) = (&device.module, Graph::new(&device.module));
    let mut roots = module.retained();
    roots.extend(module.definitions().filter(|function| function.is_kernel()));
    let reach = graph.reach(&roots);
    // Formatting and the stand-ins keep none of the addresses that they are given.
    let keeps_nothing =
        |global: Value| global.is_function() && path::is_formatting(&path::path(&global.name()));
    let code = Vec::from_iter(reach.iter().copied().filter(|&global| !keeps_nothing(global)));

    let mut holders: HashSet<_> =
        code.iter().copied().filter(|&global| is_static(global)).collect();
    if follow_outside_addresses(&code) {
        let is_shared_memory = |global: &&Value| {
            global.is_variable() && global.ty().address_space() == AddressSpace::SHARED
        };
        holders.extend(code.iter().filter(is_shared_memory));
        let kernels = code.iter().filter(|global| global.is_function() && global.is_kernel());
        holders.extend(kernels.flat_map(|kernel| kernel.params()));
    }
    if holders.is_empty() {
        return Vec::new();
    }

    let waiting = waiting_functions(device, &graph, &reach);
    let frames = Vec::from_iter(code.iter().copied().filter(|global| waiting.contains(global)));
    let slots =
        graph::instructions(&frames).filter(|&slot| is_fixed_slot(slot) && is_captured(slot));
    let thread_locals =
        reach.iter().copied().filter(|global| global.is_variable() && global.is_thread_local());
    let view = &mut View { linked: Linked::new(&code), holders };
    let shared = |object| {
        let holder = Flow::new(module, view, Scope::Pointer).shared_holder(object);
        (holder.is_some() || identifies_thread(object)).then_some(Shared { object, holder })
    };
    thread_locals.chain(slots).filter_map(shared).collect()
}

/// Whether a global is a static through which threads could share an object.
fn is_static(global: Value) -> bool {
    global.is_variable()
        && !global.name().contains(GARBAGE_COLLECTOR)
        && !global.is_read_only()
        && !global.is_thread_local()
        && global.ty().address_space() != AddressSpace::SHARED
}

fn identifies_thread(object: Value) -> bool {
    let is_lookup = |user: Value| {
        user.callee_name().is_some_and(|name| name.starts_with("llvm.threadlocal.address"))
    };
    let uses = |user: Value| if is_lookup(user) { user.users() } else { vec![user] };
    object.is_global()
        && object.users().into_iter().flat_map(uses).all(|user| user.is(Opcode::PTR_TO_INT))
}

/// The functions among `reach` that may wait for another thread, or call one that may, and then return.
fn waiting_functions(device: &DeviceModule, graph: &Graph, reach: &[Value]) -> HashSet<Value> {
    let waits = |function: &Value| {
        function.is_function()
            && function.instructions().into_iter().any(|instruction| may_wait(device, instruction))
            && !path::symbol_is_within(&function.name(), &[paths::PRINT])
    };
    let callers = |function: Value| {
        let mut callers = Vec::from_iter(function.calls().into_iter().map(Value::function));
        if graph.address_taken.contains(&function) {
            callers.extend(&graph.call_indirectly);
        }
        callers.retain(|caller| !caller.is_marked("noreturn"));
        callers
    };
    let own = Vec::from_iter(reach.iter().copied().filter(waits));
    graph::closure(&own, callers).into_iter().collect()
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

    /// The names of the shared objects in a kernel with this body.
    fn shared_in(body: &str) -> Vec<String> {
        let ir = format!(
            "@head = global ptr null
             @own = thread_local global ptr null
             declare ptr @malloc(i64)
             declare void @unknown(ptr)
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
    fn an_address_that_stays_in_its_thread_or_is_lost_is_not_shared() {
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
}
