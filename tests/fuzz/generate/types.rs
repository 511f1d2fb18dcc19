//! Types, their definitions and their literals.

use std::fmt;

use fastrand::Rng;

use super::Generator;

#[derive(Clone, PartialEq)]
pub enum Type {
    Integer(&'static str),
    Float(&'static str),
    Bool,
    Array(Box<Type>, usize),
    Tuple(Vec<Type>),
    Option(Box<Type>),
    /// These two are indices into [`Definitions`].
    Struct(usize),
    Enum(usize),
}

/// The fields of each struct, and of each variant of each enum.
#[derive(Default)]
pub struct Definitions {
    pub structs: Vec<Vec<Type>>,
    pub enums: Vec<Vec<Vec<Type>>>,
}

impl Type {
    pub const USIZE: Type = Type::Integer("usize");
    pub const U32: Type = Type::Integer("u32");

    pub fn integer(rng: &mut Rng) -> Type {
        let usual = ["u8", "i8", "u16", "i16", "u32", "i32", "u32", "i32", "u64", "i64"];
        let rare = ["u128", "i128", "usize", "isize"];
        let names = if rng.u32(..7) == 0 { &rare[..] } else { &usual };
        Type::Integer(names[rng.usize(..names.len())])
    }

    pub fn float(rng: &mut Rng) -> Type {
        Type::Float(if rng.u32(..3) == 0 { "f64" } else { "f32" })
    }

    pub fn number(rng: &mut Rng) -> Type {
        if rng.u32(..5) == 0 { Type::float(rng) } else { Type::integer(rng) }
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Type::Integer(_) | Type::Float(_))
    }

    pub fn is_signed(&self) -> bool {
        matches!(self, Type::Integer(name) if name.starts_with('i'))
    }

    /// The width of a number.
    pub fn bits(&self) -> u32 {
        self.to_string()[1..].parse().unwrap_or(64)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Integer(name) | Type::Float(name) => f.write_str(name),
            Type::Bool => f.write_str("bool"),
            Type::Array(element, len) => write!(f, "[{element}; {len}]"),
            Type::Tuple(fields) => write!(f, "({})", list(fields)),
            Type::Option(inner) => write!(f, "Option<{inner}>"),
            Type::Struct(index) => write!(f, "S{index}"),
            Type::Enum(index) => write!(f, "E{index}"),
        }
    }
}

/// Each item, and a comma after it.
pub fn list<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| format!("{item}, ")).collect()
}

impl Generator {
    /// A type with at most `depth` levels of fields.
    pub fn any_type(&mut self, depth: u32) -> Type {
        match self.rng.u32(..if depth == 0 { 12 } else { 21 }) {
            0..11 => Type::number(&mut self.rng),
            11 => Type::Bool,
            12..15 => {
                let element = self.any_type(depth - 1);
                let longest = if element.is_number() { 8 } else { 3 };
                Type::Array(element.into(), [1, 2, 3, 4, 4, 5, 8, 13][self.rng.usize(..longest)])
            }
            15 => Type::Tuple(self.fields(2, depth)),
            16 => Type::Option(self.any_type(depth - 1).into()),
            17 | 18 => self.any_struct(depth),
            _ => self.any_enum(depth),
        }
    }

    fn fields(&mut self, least: usize, depth: u32) -> Vec<Type> {
        (0..self.rng.usize(least..least + 3)).map(|_| self.any_type(depth - 1)).collect()
    }

    fn any_struct(&mut self, depth: u32) -> Type {
        if !self.definitions.structs.is_empty() && self.chance(50) {
            return Type::Struct(self.rng.usize(..self.definitions.structs.len()));
        }
        let fields = self.fields(1, depth);
        let ty = Type::Struct(self.definitions.structs.len());
        let repr = self.pick(&["Rust", "Rust", "C", "C, packed", "C, packed(2)"]);
        let mixes: String =
            (0..fields.len()).map(|at| format!("let h = self.{at}.mix(h); ")).collect();
        self.define(
            &ty,
            &format!("#[repr({repr})] struct {ty}({});", list(&fields)),
            &(mixes + "h"),
        );
        self.definitions.structs.push(fields);
        ty
    }

    pub fn any_enum(&mut self, depth: u32) -> Type {
        if !self.definitions.enums.is_empty() && self.chance(50) {
            return Type::Enum(self.rng.usize(..self.definitions.enums.len()));
        }
        let variants: Vec<_> = (0..self.rng.usize(2..5)).map(|_| self.fields(0, depth)).collect();
        let ty = Type::Enum(self.definitions.enums.len());
        let (mut text, mut arms) = (String::new(), String::new());
        for (at, fields) in variants.iter().enumerate() {
            let names = list((0..fields.len()).map(|field| format!("f{field}")));
            text += &format!("V{at}({}), ", list(fields));
            arms += &format!("Self::V{at}({names}) => ({at}u8, {names}).mix(h), ");
        }
        let repr = self.pick(&["Rust", "Rust", "u8", "u32"]);
        let definition = format!("#[repr({repr})] enum {ty} {{ {text}}}");
        self.define(&ty, &definition, &format!("match self {{ {arms}}}"));
        self.definitions.enums.push(variants);
        ty
    }

    fn define(&mut self, ty: &Type, definition: &str, mix: &str) {
        self.items += &format!(
            "#[derive(Clone, Copy)] {definition}\n\
             impl Mix for {ty} {{ fn mix(self, h: u64) -> u64 {{ {mix} }} }}\n"
        );
    }

    /// A value of a compound type, with a `part` for each field.
    pub fn construct(&mut self, ty: &Type, part: &dyn Fn(&mut Self, &Type) -> String) -> String {
        let (head, fields) = match ty {
            Type::Array(element, len) if *len > 4 && self.chance(40) => {
                return format!("[{}; {len}]", part(self, element));
            }
            Type::Array(element, len) => {
                return format!("[{}]", list((0..*len).map(|_| part(self, element))));
            }
            Type::Option(inner) if self.chance(25) => return format!("None::<{inner}>"),
            Type::Option(inner) => ("Some".into(), vec![(**inner).clone()]),
            Type::Tuple(fields) => (String::new(), fields.clone()),
            Type::Struct(index) => (ty.to_string(), self.definitions.structs[*index].clone()),
            Type::Enum(index) => {
                let variants = &self.definitions.enums[*index];
                let at = self.rng.usize(..variants.len());
                (format!("{ty}::V{at}"), variants[at].clone())
            }
            _ => return part(self, ty),
        };
        format!("{head}({})", list(fields.iter().map(|field| part(self, field))))
    }

    /// A constant, which is often at some edge.
    pub fn literal(&mut self, ty: &Type) -> String {
        match ty {
            Type::Integer(_) => {
                let (shift, step) = (self.rng.u32(..ty.bits()), self.rng.i128(-1..=1));
                let value = match self.rng.u32(..6) {
                    0 => step,
                    1 | 2 => self.rng.i128(-8..40),
                    3 => (1i128 << shift).wrapping_add(step),
                    4 => (1i128 << (ty.bits() - 1)).wrapping_add(step),
                    _ => self.rng.i128(..),
                };
                let spare = 128 - ty.bits();
                match ty.is_signed() {
                    true => format!("({}{ty})", value << spare >> spare),
                    false => format!("{}{ty}", (value as u128) << spare >> spare),
                }
            }
            Type::Float(_) => match self.rng.u32(..8) {
                0 => {
                    let names = ["INFINITY", "NEG_INFINITY", "NAN", "MAX", "MIN_POSITIVE"];
                    format!("{ty}::{}", self.pick(&names))
                }
                1..5 => {
                    format!("({}{ty})", self.pick(&["0.0", "-0.0", "1.0", "-1.0", "0.5", "2.0"]))
                }
                _ => format!("({:?}{ty})", (self.rng.f32() - 0.3) * self.pick(&[1.0, 10.0, 1e6])),
            },
            Type::Bool => self.rng.bool().to_string(),
            _ => self.construct(ty, &Self::literal),
        }
    }
}
