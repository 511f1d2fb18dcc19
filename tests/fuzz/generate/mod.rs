//! Generates a safe kernel from a seed.
//!
//! Every value is `Copy`, and expressions change no variable, so the borrow checker accepts whatever
//! comes out. Results are defined too: threads write only their own cells, and nothing looks at a
//! NaN's bits or at the zero that `min` picks. Each body folds its values into a digest, `h`.

mod expressions;
mod functions;
pub mod indexing;
mod iterators;
mod operations;
mod statements;
mod types;

use fastrand::Rng;

use self::functions::Callable;
use self::types::{Definitions, Type};

/// Calls through pointers and recursion change how a whole program is loaded, so only every fourth
/// run of this many seeds has them.
const RUN: u64 = 250;

#[derive(Clone)]
struct Variable {
    name: String,
    ty: Type,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Fixed,
    Mutable,
    /// A `usize` that is small enough to build an index from.
    Counter,
}

/// What the code at some place can use.
#[derive(Clone, Default)]
struct Scope {
    variables: Vec<Variable>,
    closures: Vec<Callable>,
    /// The labels of the loops that it may leave.
    loops: Vec<String>,
    /// The type that it may return.
    result: Option<Type>,
    /// Whether it is in the kernel's own body, with the cells and atomics.
    is_in_kernel: bool,
    /// Whether every thread of the block gets here, as often as the others.
    is_uniform: bool,
    /// How many blocks are around it.
    nesting: u32,
}

struct Generator {
    rng: Rng,
    scope: Scope,
    definitions: Definitions,
    functions: Vec<Callable>,
    /// The types, statics and functions so far.
    items: String,
    /// The element types of the slices `a` and `b`, which every function takes.
    slices: [Type; 2],
    /// The types in the thread's own cells, and in shared memory.
    cell: Type,
    shared: Type,
    /// The one atomic operation, whose order does not matter.
    atomic: &'static str,
    /// In how many operations of a hundred a panic is likely.
    risk: u32,
    is_indirect: bool,
    /// How many more operations there is room for.
    fuel: u32,
    names: u32,
}

/// A module with the kernel and its launch.
pub fn module(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let waits = rng.u32(..4) == 0;
    let [a, b, x, y, cell, shared] = [(); 6].map(|()| Type::number(&mut rng));
    let mut generator = Generator {
        scope: Scope { is_in_kernel: true, is_uniform: waits, ..Scope::default() },
        definitions: Definitions::default(),
        functions: Vec::new(),
        items: String::new(),
        slices: [a.clone(), b.clone()],
        cell: cell.clone(),
        shared: shared.clone(),
        atomic: ["add", "xor", "max"][rng.usize(..3)],
        risk: if waits { 0 } else { [0, 0, 2, 6][rng.usize(..4)] },
        is_indirect: seed / RUN % 4 == 3 || seed % RUN < 4,
        fuel: rng.u32(30..90),
        names: 0,
        rng,
    };
    generator.declare("x", &x, Role::Fixed);
    generator.declare("y", &y, Role::Fixed);
    generator.declare("i", &Type::USIZE, Role::Counter);
    let mut body = String::from("let mut h = 0u64;\nlet own = &cells[i * CELLS..][..CELLS];\n");
    body += &generator.block(usize::MAX);
    let body = match waits {
        true => format!(
            "let (i, tile) = (thread::global_rank(), shared!([{shared}; MOST_THREADS]));\n{body}\
             for (_, slot) in out {{ *slot = h; }}"
        ),
        false => format!(
            "if is_left_out(only) {{ return; }}\nfor (i, slot) in out {{\n{body}*slot = h;\n}}"
        ),
    };
    format!(
        "pub mod seed_{seed} {{\nuse crate::support::*;\n{items}\
         #[kernel]\nfn kernel_{seed}(only: u32, n: usize, m: usize, x: {x}, y: {y}, a: &[{a}], \
         b: &[{b}], cells: &[DeviceCell<{cell}>], sums: &[AtomicU32], out: Out<u64>) {{\n{body}\n}}\n\
         case!({seed}, kernel_{seed}, waits = {waits}, {x}, {y}, {a}, {b}, {cell});\n}}\n",
        items = generator.items,
    )
}

impl Generator {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// Takes room for one operation, if there is any.
    fn spend(&mut self) -> bool {
        self.fuel.checked_sub(1).inspect(|&left| self.fuel = left).is_some()
    }

    fn declare(&mut self, name: &str, ty: &Type, role: Role) {
        self.scope.variables.push(Variable { name: name.into(), ty: ty.clone(), role });
    }

    /// Declares a variable with a new name.
    fn fresh(&mut self, ty: &Type, role: Role) -> String {
        let name = self.name("v");
        self.declare(&name, ty, role);
        name
    }

    /// One of the variables that pass the test, more likely a recent one.
    fn variable(&mut self, test: impl Fn(&Variable) -> bool) -> Option<Variable> {
        let found: Vec<_> = self.scope.variables.iter().filter(|variable| test(variable)).collect();
        let last = found.len().checked_sub(1)?;
        Some(found[self.rng.usize(..=last).max(self.rng.usize(..=last))].clone())
    }

    /// Generates the inside of a `move` closure. That has its own copies, which it may not change,
    /// and must not take a `&mut` along.
    fn within_closure<T>(&mut self, generate: impl FnOnce(&mut Self) -> T) -> T {
        self.within(|this| {
            this.scope.variables.retain(|variable| !variable.name.starts_with("(*"));
            for variable in
                this.scope.variables.iter_mut().filter(|variable| variable.role == Role::Mutable)
            {
                variable.role = Role::Fixed;
            }
            this.scope.loops.clear();
            this.scope.is_uniform = false;
            generate(this)
        })
    }

    /// Generates in an inner scope.
    fn within<T>(&mut self, generate: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        self.scope.nesting += 1;
        let result = generate(self);
        self.scope = outer;
        result
    }
}
