//! Expressions. Each can be the receiver of a method, and has a type that needs no inferring.

use super::types::{Type, list};
use super::{Generator, Role};

impl Generator {
    /// An expression with at most `depth` levels of operations.
    pub fn expression(&mut self, ty: &Type, depth: u32) -> String {
        if depth == 0 || self.chance(12) || !self.spend() {
            return self.leaf(ty);
        }
        let depth = depth - 1;
        match self.rng.u32(..100) {
            0..7 => self.fill("(if #B { #T } else { #T })", ty, depth),
            7..11 => format!("({})", self.matching(depth, &|this| this.expression(ty, depth))),
            11..17 => self.call(ty, depth),
            17..20 => self.reduction(ty, depth),
            20..22 => {
                let (name, len) = (self.name("TABLE"), self.rng.usize(2..9));
                let values = list((0..len).map(|_| self.literal(ty)));
                self.items += &format!("static {name}: [{ty}; {len}] = [{values}];\n");
                format!("{name}[{}]", self.index_below(len))
            }
            22..32 if ty.is_number() => self.element(ty),
            _ => match ty {
                Type::Integer(_) | Type::Float(_) | Type::Bool => self.operation(ty, depth),
                Type::Array(element, len) if self.chance(50) => self.within(|this| {
                    let at = this.fresh(&Type::USIZE, Role::Counter);
                    let value = this.expression(element, depth);
                    format!("from_fn::<{element}, {len}, _>(|{at}| {value})")
                }),
                Type::Option(inner) if self.chance(50) => self.fill("#B.then(|| #T)", inner, depth),
                _ => self.construct(ty, &|this, field| this.expression(field, depth)),
            },
        }
    }

    /// A value that takes no operation but a load or a cast.
    fn leaf(&mut self, ty: &Type) -> String {
        if let Some(place) = self.chance(65).then(|| self.place(ty)).flatten() {
            return place;
        }
        match ty {
            Type::Bool => self.fill("(#I & 1 == 0)", ty, 0),
            _ if !ty.is_number() => self.construct(ty, &Self::leaf),
            _ => match self.variable(|variable| variable.ty.is_number()) {
                _ if self.chance(20) => {
                    format!(
                        "({}[{} + {}] as {ty})",
                        self.slice().0,
                        self.counter(),
                        self.rng.u32(..4)
                    )
                }
                Some(variable) if self.chance(65) => format!("({} as {ty})", variable.name),
                _ if self.chance(30) => format!("(h as {ty})"),
                _ => self.literal(ty),
            },
        }
    }

    /// A variable, or part of one, that has this type.
    fn place(&mut self, ty: &Type) -> Option<String> {
        (0..4).find_map(|_| {
            let variable = self.variable(|_| true)?;
            let mut place = (variable.name, variable.ty);
            while place.1 != *ty {
                place = self.part(&place)?;
            }
            Some(place.0)
        })
    }

    /// A field or element of a place.
    pub fn part(&mut self, (place, ty): &(String, Type)) -> Option<(String, Type)> {
        let fields = match ty {
            Type::Array(element, len) => {
                return Some((format!("{place}[{}]", self.index_below(*len)), (**element).clone()));
            }
            Type::Tuple(fields) => fields,
            Type::Struct(index) => &self.definitions.structs[*index],
            _ => return None,
        };
        let at = self.rng.usize(..fields.len());
        Some((format!("({place}.{at})"), fields[at].clone()))
    }

    /// The name and element type of `a` or `b`.
    pub fn slice(&mut self) -> (&'static str, Type) {
        let which = self.rng.usize(..2);
        (["a", "b"][which], self.slices[which].clone())
    }

    /// Something read from a slice. It panics where the slice is short.
    fn element(&mut self, ty: &Type) -> String {
        let ((slice, element), at) = (self.slice(), self.index());
        let read = match self.rng.u32(..10) {
            0 => format!("{slice}.get({at}).copied().unwrap_or({})", self.literal(&element)),
            1 => format!("{slice}[{slice}.len() - 1 - {at}]"),
            2 => format!("{slice}[{at}..][{}]", self.count()),
            3 => {
                let len = self.pick(&[2, 3, 4, 8]);
                let chunk = format!("{slice}.as_chunks::<{len}>().0[{}]", self.counter());
                return format!("({chunk}.mix(h) as {ty})");
            }
            4 if self.scope.is_in_kernel => {
                return format!("(own[{} % CELLS].get() as {ty})", self.index());
            }
            _ => format!("{slice}[{at}]"),
        };
        format!("({read} as {ty})")
    }

    pub fn counter(&mut self) -> String {
        let found = self.variable(|variable| variable.role == Role::Counter);
        found.map_or_else(|| "n".into(), |variable| variable.name)
    }

    /// A `usize` of at most 12.
    pub fn count(&mut self) -> String {
        match self.rng.u32(..10) {
            0..3 => format!("{}usize", self.rng.usize(..7)),
            3..7 => self.pick(&["n", "m"]).into(),
            7 | 8 => format!("({} % {})", self.counter(), self.rng.usize(2..9)),
            _ => self.fill("(#I as usize & 7)", &Type::USIZE, 0),
        }
    }

    /// An index that a long slice has, unless it is a risky one.
    pub fn index(&mut self) -> String {
        let (first, second, count) = (self.counter(), self.counter(), self.count());
        if self.chance(self.risk * 3) {
            return match self.rng.u32(..3) {
                0 => format!("({first} - {count})"),
                1 => format!("(({first} as i32 - {count} as i32) as usize)"),
                _ => self.fill("(#I as usize)", &Type::USIZE, 1),
            };
        }
        match self.rng.u32(..9) {
            0 | 1 => first,
            2 => format!("({first} + {count})"),
            3 => format!("({first} + {second})"),
            4 | 5 => format!("({first} * {count} + {second})"),
            6 => format!(
                "(({first} as u32 * {count} as u32).wrapping_add({second} as u32) as usize)"
            ),
            7 => format!("({first} ^ {count})"),
            _ => self.fill("(#I as u8 as usize)", &Type::USIZE, 1),
        }
    }

    /// An index into an array of this length, unless it is a risky one.
    pub fn index_below(&mut self, len: usize) -> String {
        match self.rng.u32(..5) {
            _ if self.chance(self.risk * 2) => self.count(),
            0 | 1 => self.rng.usize(..len).to_string(),
            2 => format!("{}.min({})", self.counter(), len - 1),
            3 => format!("{} % {len}", self.counter()),
            _ => format!("h as usize % {len}"),
        }
    }

    /// A `match` on an enum, an `Option` or an integer.
    pub fn matching(&mut self, depth: u32, arm: &dyn Fn(&mut Self) -> String) -> String {
        let ty = match self
            .variable(|variable| matches!(variable.ty, Type::Enum(_) | Type::Option(_)))
        {
            Some(variable) => variable.ty,
            None if self.chance(40) => self.any_enum(1),
            None => Type::integer(&mut self.rng),
        };
        let mut value = self.expression(&ty, depth);
        let patterns: Vec<(String, Option<Vec<Type>>)> = match &ty {
            Type::Option(inner) => {
                vec![("Some".into(), Some(vec![(**inner).clone()])), ("None".into(), None)]
            }
            Type::Enum(index) => (self.definitions.enums[*index].iter().enumerate())
                .map(|(at, fields)| (format!("{ty}::V{at}"), Some(fields.clone())))
                .collect(),
            _ => {
                value += " % 9";
                let some =
                    ["0", "1", "2 | 7", "3..=5", "6"].into_iter().filter(|_| self.rng.bool());
                some.chain(["_"]).map(|pattern| (pattern.into(), None)).collect()
            }
        };
        let arms = patterns.into_iter().map(|(pattern, fields)| {
            self.within(|this| {
                this.scope.is_uniform = false;
                let names =
                    fields.map(|all| list(all.iter().map(|ty| this.fresh(ty, Role::Fixed))));
                let names = names.map(|names| format!("({names})")).unwrap_or_default();
                format!("{pattern}{names} => {{ {} }}", arm(this))
            })
        });
        format!("match ({value}) {{ {}}}", list(arms))
    }
}
