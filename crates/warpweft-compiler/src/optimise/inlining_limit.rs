//! Stops inlining before a function grows so large that ptxas takes minutes over it.
//!
//! LLVM's inliner weighs the callee alone, so a function that calls a large one a hundred times gets a hundred
//! copies. This works out how large each function would become. Where that is too large, it keeps the calls
//! whose copies would add the most.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::llvm::{Module, Value};
use crate::{log, path};

/// The most instructions that inlining may give a function.
pub(super) const LARGEST: usize = 20_000;

/// The limit for code that has not been simplified yet, most of which will vanish.
pub(super) const LARGEST_UNSIMPLIFIED: usize = 3 * LARGEST;

/// A function of fewer instructions is always worth inlining.
const SMALL: usize = 100;

/// Marks calls as not to be inlined, until no function would have more than `largest` instructions.
pub(super) fn apply(module: &Module, largest: usize) {
    let mut sizes = HashMap::new();
    module.definitions().for_each(|function| _ = inlined_size(function, largest, &mut sizes));
}

fn inlined_size(function: Value, largest: usize, sizes: &mut HashMap<Value, usize>) -> usize {
    if let Some(&size) = sizes.get(&function) {
        return size;
    }
    // A recursive call adds nothing.
    sizes.insert(function, 0);
    let instructions = function.instructions();
    let (mut size, mut callees) = (instructions.len(), Vec::<(Value, Vec<Value>)>::new());
    for call in instructions {
        let Some(callee) = inlinable_callee(call) else { continue };
        size += inlined_size(callee, largest, sizes);
        match callees.iter_mut().find(|(known, _)| *known == callee) {
            Some((_, calls)) => calls.push(call),
            None => callees.push((callee, vec![call])),
        }
    }
    callees.retain(|(callee, calls)| {
        calls.len() > 1 && sizes[callee] >= SMALL && !callee.is_marked("alwaysinline")
    });
    callees.sort_by_key(|(callee, calls)| Reverse((calls.len() - 1) * sizes[callee]));
    for (callee, calls) in callees {
        if size > largest {
            log!(
                "`{}` keeps its {} calls of `{}`, since inlining would give it {size} instructions, and the \
                 limit is {largest}",
                path::source_name(&function.name()),
                calls.len(),
                path::source_name(&callee.name()),
            );
            size -= calls.len() * sizes[&callee];
            calls.into_iter().for_each(|call| call.mark("noinline"));
        }
    }
    sizes.insert(function, size);
    size
}

fn inlinable_callee(call: Value) -> Option<Value> {
    let callee = call.callee().filter(|callee| callee.is_function() && !callee.is_declaration())?;
    (!callee.is_marked("noinline") && !call.is_marked("noinline")).then_some(callee)
}

#[cfg(test)]
mod tests {
    use crate::testing;

    #[test]
    fn only_the_calls_that_would_add_the_most_are_kept() {
        let stores = |count| "store volatile i8 0, ptr null\n".repeat(count);
        let calls = |name, count| format!("call void @{name}()\n").repeat(count);
        let ir = format!(
            "define void @large() {{ {} ret void }}
             define void @medium() {{ {} ret void }}
             define void @modest() {{ {} ret void }}
             define void @huge() {{ {} {} ret void }}",
            stores(300),
            stores(150),
            calls("large", 3),
            calls("large", 10),
            calls("medium", 2),
        );
        let device = testing::device_module(&ir, "sm_75");
        super::apply(&device.module, 1000);
        device.run("test", "cgscc(inline)").unwrap();
        let left = ["large", "medium"].map(|name| device.module.calls_of(name));
        assert_eq!(left.each_ref().map(Vec::len), [10, 0]);
        assert!(left[0].iter().all(|call| call.function().name() == "huge"));
    }
}
