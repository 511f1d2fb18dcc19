//! Statements.

use super::types::Type;
use super::{Generator, Role};

/// What passes values between threads. `#T` has the type of the shared memory.
#[rustfmt::skip]
const EXCHANGES: &[&str] = &[
    "{ tile[thread::rank() as usize].set(#T); block::sync();\n\
       let seen = tile[(#U % block::thread_count()) as usize].get(); block::sync(); seen }",
    "{ tile[thread::rank() as usize].set(#T); block::sync();\n\
       let seen = if #B { tile[thread::rank() as usize ^ 1].get() } else { #T }; block::sync(); seen }",
    "{ let vote = #B; if vote { h = h.wrapping_add(1); } block::sync(); if vote { #T } else { #T } }",
    "warp::shuffle(#T, #U % 32)", "warp::shuffle_xor(#T, #X as u32)", "warp::shuffle_up(#T, #X as u32)",
    "warp::shuffle_down(#T, #X as u32)", "(warp::ballot(#B) as #Y)", "(block::sync_count(#B) as #Y)",
    "warp::reduce(#T, |l, r| if l < r { l } else { r })", "block::scan(#T, |l, r| if l > r { l } else { r })",
];

impl Generator {
    /// Up to `most` statements, and then the digest of most of their variables.
    pub fn block(&mut self, most: usize) -> String {
        let (first, mut text) = (self.scope.variables.len(), String::new());
        let count = if most == usize::MAX { most } else { self.rng.usize(1..=most) };
        for _ in 0..count {
            let has_room = self.spend();
            text += &(if has_room { self.statement() } else { self.simple_statement() } + "\n");
            if !has_room {
                break;
            }
        }
        for variable in self.scope.variables.clone().drain(first..) {
            if self.chance(85) {
                text += &format!("h = {}.mix(h);\n", variable.name);
            }
        }
        text
    }

    /// A block that only some threads may enter.
    fn branch(&mut self) -> String {
        self.within(|this| {
            this.scope.is_uniform = false;
            this.block(2)
        })
    }

    fn statement(&mut self) -> String {
        if self.scope.is_uniform && self.chance(40) {
            return self.uniform_statement();
        }
        match self.rng.u32(..if self.scope.nesting < 3 { 100 } else { 55 }) {
            0..45 => self.simple_statement(),
            45..55 => self.exit(),
            55..62 => format!("if {} {{\n{}}}", self.expression(&Type::Bool, 2), self.branch()),
            62..68 => {
                let test = self.expression(&Type::Bool, 2);
                format!("if {test} {{\n{}}} else {{\n{}}}", self.branch(), self.branch())
            }
            68..72 => self.matching(1, &Self::branch),
            72..76 => self.closure(),
            76..80
                if let Some(variable) =
                    self.variable(|variable| variable.role == Role::Mutable) =>
            {
                self.lend(&variable.name, &variable.ty)
            }
            _ => self.repetition(),
        }
    }

    fn simple_statement(&mut self) -> String {
        let variable = self.variable(|variable| variable.role == Role::Mutable);
        match (self.rng.u32(..20), variable) {
            (0..2, Some(variable)) if let Type::Array(_, len) = variable.ty => {
                let (array, [at, other]) = (variable.name, [(); 2].map(|()| self.index_below(len)));
                match self.rng.u32(..4) {
                    0 => format!("{array}.swap({at}, {other});"),
                    1 => format!("{array}[{at}..].reverse();"),
                    2 => format!("{{ let at = {at}; {array}.copy_within(at.., 0); }}"),
                    _ => format!("{{ let at = {at}; {array}.copy_within(..{len} - at, at); }}"),
                }
            }
            (0..8, Some(variable)) => {
                let mut place = (variable.name, variable.ty);
                while let Some(part) = self.chance(80).then(|| self.part(&place)).flatten() {
                    place = part;
                }
                let operator = match place.1 {
                    Type::Integer(_) => self.pick(&["", "", "^", "|"]),
                    Type::Float(_) => self.pick(&["", "+", "*"]),
                    _ => "",
                };
                let store = format!("{} {operator}= {};", place.0, self.expression(&place.1, 3));
                if self.chance(40) { format!("h = {}.mix(h); {store}", place.0) } else { store }
            }
            (10..12, _) if self.scope.is_in_kernel => {
                let value = self.expression(&self.cell.clone(), 2);
                format!("own[{} % CELLS].set({value});", self.index())
            }
            (12, _) if self.scope.is_in_kernel => {
                let call = format!("sums[#X].fetch_{}(#U, Relaxed);", self.atomic);
                self.fill(&call, &Type::U32, 1)
            }
            (12..15, _) => {
                let ty = self.number_at_hand();
                self.fill("h = #T.mix(h);", &ty, 3)
            }
            _ => {
                let ty = self.any_type(2);
                let value = self.expression(&ty, 3);
                format!("let mut {}: {ty} = {value};", self.fresh(&ty, Role::Mutable))
            }
        }
    }

    /// A way out of a loop, a function or the kernel.
    fn exit(&mut self) -> String {
        let leave = match self.scope.result.clone() {
            _ if self.chance(self.risk * 5) => {
                return self.fill("assert!(#B || #B);", &Type::Bool, 1);
            }
            _ if !self.scope.loops.is_empty() => {
                let label = self.pick(&self.scope.loops.clone());
                format!("{} {label}", self.pick(&["break", "continue"]))
            }
            Some(result) => self.fill("return #T", &result, 1),
            None => return self.simple_statement(),
        };
        format!("if {} {{ {leave}; }}", self.expression(&Type::Bool, 2))
    }

    fn repetition(&mut self) -> String {
        let label = self.name("'l");
        self.within(|this| {
            this.scope.is_uniform = false;
            let array = this.variable(|variable| variable.role == Role::Mutable && matches!(variable.ty, Type::Array(..)));
            let head = match (this.rng.u32(..10), array) {
                (0..3, Some(ref array)) if let Type::Array(element, _) = &array.ty => {
                    this.scope.variables.retain(|variable| variable.name != array.name);
                    let (at, item) = (this.fresh(&Type::USIZE, Role::Counter), this.name("v"));
                    this.declare(&format!("(*{item})"), element, Role::Mutable);
                    format!("{label}: for ({at}, {item}) in {}.iter_mut().enumerate() {{", array.name)
                }
                (3 | 4, _) => {
                    let (start, count, step) = (this.counter(), this.count(), this.rng.usize(1..4));
                    let (next, test) = (this.name("v"), this.fill("(#B || #B)", &Type::Bool, 1));
                    let test = if this.chance(40) { test } else { "true".into() };
                    let at = this.fresh(&Type::USIZE, Role::Counter);
                    format!(
                        "let mut {next} = {start};\n{label}: while {next} < {start} + {count} && {test} \
                         {{\nlet {at} = {next}; {next} += {step};"
                    )
                }
                _ => {
                    let items = this.iterator(1);
                    let item = this.fresh(&items.ty, items.role);
                    let head = format!("{label}: for {item} in {} {{", items.text);
                    if this.chance(50) { format!("{head} h = {item}.mix(h);") } else { head }
                }
            };
            this.scope.loops.push(label);
            let hint = this.pick(&["", "", "", "", "", "", "hint::unroll::<2>();", "hint::unroll::<3>();"]);
            format!("{head}{hint}\n{}}}", this.block(3))
        })
    }

    /// A statement in which the threads of a block wait for each other, or may.
    fn uniform_statement(&mut self) -> String {
        let head = match self.rng.u32(..if self.scope.nesting < 2 { 10 } else { 7 }) {
            0..7 => {
                let (ty, exchange) = (self.shared.clone(), self.pick(EXCHANGES));
                let value = self.fill(exchange, &ty, 1);
                return format!("let mut {}: {ty} = {value};", self.fresh(&ty, Role::Mutable));
            }
            7 => self.pick(&["if n > m", "if block::rank() % 2 == 0"]).to_owned(),
            _ => format!("for k in 0..{}", self.pick(&["n", "m % 4", "2usize", "block::rank()"])),
        };
        self.within(|this| {
            let counter = head.starts_with("for").then(|| this.fresh(&Type::USIZE, Role::Counter));
            let head =
                counter.map_or(head.clone(), |name| head.replacen(" k ", &format!(" {name} "), 1));
            format!("{head} {{\n{}\n{}}}", this.uniform_statement(), this.block(3))
        })
    }
}
