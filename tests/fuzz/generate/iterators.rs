//! Iterators of a few items, and what is computed from them.

use super::types::Type;
use super::{Generator, Role};

/// An iterator, which borrows no variable.
pub struct Items {
    pub text: String,
    pub ty: Type,
    pub role: Role,
}

impl Generator {
    pub fn iterator(&mut self, depth: u32) -> Items {
        let mut items = self.source();
        while self.chance(25) && self.spend() {
            items = self.adapt(items, depth);
        }
        items
    }

    fn source(&mut self) -> Items {
        let (start, count) = (self.counter(), self.count());
        let (slice, element) = self.slice();
        let (text, ty, role) = match self.rng.u32(..12) {
            0..4 => (format!("(0..{count})"), Type::USIZE, Role::Counter),
            4 => (format!("(1..={count})"), Type::USIZE, Role::Counter),
            5 => (format!("({start}..{start} + {count})"), Type::USIZE, Role::Counter),
            6 => {
                let ty = Type::integer(&mut self.rng);
                let first = self.expression(&ty, 0);
                let range = self.pick(&["..", "..="]);
                let text =
                    format!("({{ let v = {first}; v{range}v.saturating_add({count} as {ty}) }})");
                (text, ty, Role::Fixed)
            }
            7 => {
                let len = self.rng.usize(1..5);
                let method = self.pick(&["windows", "chunks_exact"]);
                let item = format!("|chunk| from_fn::<_, {len}, _>(|at| chunk[at])");
                let text = format!("{slice}[{start}..][..{count}].{method}({len}).map({item})");
                (text, Type::Array(element.into(), len), Role::Fixed)
            }
            8 | 9
                if let Some(array) =
                    self.variable(|variable| matches!(variable.ty, Type::Array(..)))
                    && let Type::Array(element, _) = array.ty =>
            {
                (format!("{}.into_iter()", array.name), *element, Role::Fixed)
            }
            _ => {
                let text = format!("{slice}[{}..][..{count}].iter().copied()", self.index());
                (text, element, Role::Fixed)
            }
        };
        Items { text: if self.chance(20) { text + ".rev()" } else { text }, ty, role }
    }

    fn adapt(&mut self, Items { text, ty, role }: Items, depth: u32) -> Items {
        let (call, ty, role) = match self.rng.u32(..8) {
            0 => (format!("step_by({} + 1)", self.count()), ty, role),
            1 => (format!("{}({})", self.pick(&["skip", "take"]), self.count()), ty, role),
            2 => ("enumerate()".into(), Type::Tuple(vec![Type::USIZE, ty]), Role::Fixed),
            3 => {
                let other = self.source();
                (format!("zip({})", other.text), Type::Tuple(vec![ty, other.ty]), Role::Fixed)
            }
            4 | 5 => {
                let method = self.pick(&["filter", "take_while", "skip_while"]);
                let test = self.within_closure(|this| {
                    let item = this.fresh(&ty, role);
                    format!("move |&{item}| {}", this.expression(&Type::Bool, depth.max(1)))
                });
                (format!("{method}({test})"), ty, role)
            }
            _ => {
                let result = self.any_type(1);
                let change = self.within_closure(|this| {
                    let item = this.fresh(&ty, role);
                    format!("move |{item}| {}", this.expression(&result, depth))
                });
                (format!("map({change})"), result, Role::Fixed)
            }
        };
        Items { text: format!("{text}.{call}"), ty, role }
    }

    /// An expression that consumes an iterator.
    pub fn reduction(&mut self, ty: &Type, depth: u32) -> String {
        let (items, first) = (self.iterator(depth), self.expression(ty, 0));
        self.within(|this| {
            let (item, text) = (this.fresh(&items.ty, items.role), items.text);
            let text = format!("({{ {text} }})");
            match this.rng.u32(..4) {
                0 if *ty == Type::Bool => {
                    format!(
                        "{text}.{}(|{item}| {})",
                        this.pick(&["any", "all"]),
                        this.expression(ty, 1)
                    )
                }
                1 => {
                    let found = this.fill("#B.then(|| #T)", ty, depth.max(1));
                    format!("{text}.find_map(|{item}| {found}).unwrap_or({first})")
                }
                _ => {
                    let so_far = this.fresh(ty, Role::Fixed);
                    let next = this.expression(ty, depth.max(1));
                    format!("{text}.fold({first}, |{so_far}, {item}| {next})")
                }
            }
        })
    }
}
