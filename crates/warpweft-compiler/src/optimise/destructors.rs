//! Drops a thread's thread-locals when it returns from its kernel.
//!
//! The standard library registers a thread-local's destructor when a thread first uses it. Each such call becomes a push
//! onto a stack, which is thread-local itself. An entry that can reach one ends with a loop that empties the stack, so the
//! newest is dropped first, as on the host. This runs once dead code is gone, and leaves every other entry as it is.
//!
//! The stack holds a destructor's number, and not its address. A call through a pointer would cost the kernel stack checks,
//! and a copy of every function whose address is taken.

use crate::analysis::graph::Graph;
use crate::llvm::{AddressSpace, Builder, Linkage, Module, Predicate, Value};
use crate::model::markers::AT_THREAD_END;
use crate::{log, path};

/// The bytes of one registration: the destructor's argument, and then its number.
const ITEM_SIZE: u64 = 16;

pub(super) fn rewrite(module: &Module) {
    let registrations = module.calls_of(AT_THREAD_END);
    if registrations.is_empty() {
        return;
    }
    let (graph, stack) = (Graph::new(module), Stack::new(module, &registrations));
    for entry in module.entries() {
        let usable = graph.usable(entry);
        let mut own = registrations.clone();
        own.retain(|call| usable.contains(&call.function()));
        if !own.is_empty() {
            log!("`{}` drops thread-locals when a thread ends", path::path(&entry.name()));
            let drop_all = stack.define_drop_all(&own);
            entry
                .returns()
                .into_iter()
                .for_each(|end| _ = Builder::before(end).call(drop_all, &[]));
            entry.unmark("memory");
        }
    }
    registrations.into_iter().for_each(|call| stack.push(call));
}

/// The destructors that a thread has registered.
struct Stack<'a> {
    module: &'a Module,
    /// The known destructors, in the order of their numbers.
    destructors: Vec<Value>,
    items: Value,
    len: Value,
    /// Whether the thread has registered [its handle](is_for_handle).
    has_handle: Value,
}

/// Whether a registration is for the thread's handle, which it marks with a null argument. Any other destructor may use the
/// handle, so that is dropped after them all.
fn is_for_handle(registration: Value) -> bool {
    registration.operand(0).is_constant() && registration.operand(0).is_zero()
}

impl<'a> Stack<'a> {
    fn new(module: &'a Module, registrations: &[Value]) -> Self {
        let mut destructors = Vec::new();
        for destructor in registrations.iter().map(|call| call.operand(1)) {
            if destructor.is_function() && !destructors.contains(&destructor) {
                destructors.push(destructor);
            }
        }
        // A thread registers each variable at most once.
        let capacity =
            module.variables().iter().filter(|variable| variable.is_thread_local()).count();
        let define = |name: &str, initial: Value| {
            let name = format!("destructors.{name}");
            let variable = module.define(&name, initial, AddressSpace::GENERIC, 8);
            variable.set_thread_local(true);
            variable
        };
        let context = module.context();
        Stack {
            module,
            destructors,
            items: define("items", context.bytes(capacity as u64 * ITEM_SIZE).poison()),
            len: define("len", context.int(64).zero()),
            has_handle: define("has_handle", context.int(64).zero()),
        }
    }

    /// Replaces a registration. A destructor that is chosen at run time has its address for a number.
    fn push(&self, registration: Value) {
        let (builder, word) = (Builder::before(registration), self.module.context().int(64));
        if is_for_handle(registration) {
            builder.store(word.constant(1), self.has_handle);
        } else {
            let (len, destructor) = (builder.load(word, self.len), registration.operand(1));
            let item = builder.step(self.items, ITEM_SIZE, len);
            builder.store(registration.operand(0), item);
            builder.store(self.number(destructor).unwrap_or(destructor), builder.offset(item, 8));
            builder.store(builder.add(len, word.constant(1)), self.len);
        }
        registration.erase();
    }

    fn number(&self, destructor: Value) -> Option<Value> {
        let index = self.destructors.iter().position(|&known| known == destructor)?;
        Some(self.module.context().int(64).constant(index as u64))
    }

    /// Defines a function that runs what these calls have registered. A destructor may register another.
    fn define_drop_all(&self, registrations: &[Value]) -> Value {
        let context = self.module.context();
        let (word, pointer) = (context.int(64), context.pointer());
        let function = self.module.add_function("drop_thread_locals", context.void().function(&[]));
        function.set_linkage(Linkage::INTERNAL);
        ["nounwind", "convergent"].into_iter().for_each(|mark| function.mark(mark));
        let [start, test, pop, emptied] = [(); 4].map(|()| function.append_block());
        Builder::at_end(start).jump(test);
        let builder = Builder::at_end(test);
        let len = builder.load(word, self.len);
        builder.branch(builder.compare(Predicate::EQUAL, len, word.zero()), emptied, pop);

        let mut builder = Builder::at_end(pop);
        let len = builder.sub(len, word.constant(1));
        builder.store(len, self.len);
        let item = builder.step(self.items, ITEM_SIZE, len);
        let (argument, code) = (builder.load(pointer, item), builder.offset(item, 8));
        let number = builder.load(word, code);
        let (handles, others): (Vec<Value>, Vec<Value>) =
            registrations.iter().partition(|&&call| is_for_handle(call));
        let others = Vec::from_iter(others.into_iter().map(|call| call.operand(1)));
        for &destructor in self.destructors.iter().filter(|known| others.contains(known)) {
            let own_number = self.number(destructor).expect("it is known");
            builder = call_if(
                &builder,
                builder.compare(Predicate::EQUAL, number, own_number),
                destructor,
                argument,
            );
        }
        if others.iter().any(|destructor| !destructor.is_function()) {
            let known = word.constant(self.destructors.len() as u64);
            let is_address = builder.compare(Predicate::AT_LEAST, number, known);
            builder = call_if(&builder, is_address, builder.load(pointer, code), argument);
        }
        builder.jump(test);

        let mut builder = Builder::at_end(emptied);
        if let Some(handle) = handles.first() {
            let is_set = builder.compare(
                Predicate::UNEQUAL,
                builder.load(word, self.has_handle),
                word.zero(),
            );
            builder = call_if(&builder, is_set, handle.operand(1), pointer.zero());
        }
        builder.ret_void();
        function
    }
}

/// Ends a block with a call that is made if `condition` holds, and returns a builder for what follows.
fn call_if(builder: &Builder, condition: Value, destructor: Value, argument: Value) -> Builder {
    let [then, after] = [(); 2].map(|()| condition.function().append_block());
    builder.branch(condition, then, after);
    let (builder, context) = (Builder::at_end(then), argument.ty().context());
    builder.call_as(context.void().function(&[argument.ty()]), destructor, &[argument]);
    builder.jump(after);
    Builder::at_end(after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_calls_only_the_destructors_that_it_can_register() {
        let ir = format!(
            "@own = thread_local global i64 0
             declare void @{AT_THREAD_END}(ptr, ptr)
             define void @first(ptr %value) {{ ret void }}
             define void @second(ptr %value) {{ ret void }}
             define ptx_kernel void @plain() {{ store i64 1, ptr @own  ret void }}
             define ptx_kernel void @fixed() {{ call void @{AT_THREAD_END}(ptr @own, ptr @first)  ret void }}
             define ptx_kernel void @chosen(i1 %which) {{
               %destructor = select i1 %which, ptr @first, ptr @second
               call void @{AT_THREAD_END}(ptr @own, ptr %destructor)
               ret void
             }}"
        );
        let module = crate::testing::device_module(&ir, "sm_75").module;
        let plain = module.get("plain").unwrap().to_string();
        rewrite(&module);
        module.verify().unwrap();
        assert_eq!(module.get("plain").unwrap().to_string(), plain);

        let graph = Graph::new(&module);
        let calls = |entry: &str| {
            let reach = graph.reach(&[module.get(entry).unwrap()]);
            let is_called = |name: &str| {
                module.calls_of(name).iter().any(|call| reach.contains(&call.function()))
            };
            let is_indirect = reach.iter().any(|global| graph.call_indirectly.contains(global));
            (is_called("first"), is_called("second"), is_indirect)
        };
        assert_eq!(calls("fixed"), (true, false, false));
        assert_eq!(calls("chosen"), (false, false, true));
    }
}
