//! Symbols, in one form for every kind of device code.

use std::fmt;

use warpweft_image::MemorySpace;

/// A kernel, function or variable that device code defines or refers to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Symbol {
    pub(crate) name: String,
    pub(crate) binding: Binding,
    pub(crate) item: Item,
}

/// A symbol's linkage: where it is defined, and whether other code can see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binding {
    Local,
    Strong,
    /// A definition that other code may also have.
    Weak,
    Undefined,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    Kernel(Vec<Slot>),
    /// A device function, with its signature if the code records it.
    Function(Option<Signature>),
    Variable {
        space: MemorySpace,
        size: u64,
        align: Option<u64>,
    },
}

impl Symbol {
    /// Whether other code can refer to this definition.
    pub(crate) fn is_offered(&self) -> bool {
        matches!(self.binding, Binding::Strong | Binding::Weak)
    }

    pub(crate) fn is_undefined(&self) -> bool {
        self.binding == Binding::Undefined
    }

    pub(crate) fn is_function(&self) -> bool {
        matches!(self.item, Item::Function(_))
    }

    /// Whether the host may ask for it by name.
    pub(crate) fn is_host_visible(&self) -> bool {
        self.is_offered() && !self.is_function()
    }
}

/// The parameter and result types of a device function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Signature {
    pub(crate) params: Vec<Slot>,
    pub(crate) result: Option<Slot>,
}

/// A parameter or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub(crate) class: Class,
    pub(crate) size: u64,
    pub(crate) align: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Integer,
    Float,
    Pointer,
    /// An integer, a float or a pointer. PTX and cubins do not record which, and widen it to at least four
    /// bytes.
    Bits,
    /// A type that PTX passes as an array of bytes: a struct, an array, a vector or a 128-bit integer.
    Aggregate,
}

impl Slot {
    fn agrees_with(self, other: Slot) -> bool {
        match (self.class, other.class) {
            (Class::Aggregate, Class::Aggregate) => {
                self.size == other.size && self.align.zip(other.align).is_none_or(|(a, b)| a == b)
            }
            (Class::Aggregate, _) | (_, Class::Aggregate) => false,
            (Class::Bits, _) | (_, Class::Bits) => self.size.max(4) == other.size.max(4),
            (a, b) => a == b && self.size == other.size,
        }
    }
}

impl Signature {
    /// Whether the two signatures match in everything that both of them record.
    pub(crate) fn agrees_with(&self, other: &Signature) -> bool {
        let agree = |a: &[Slot], b: &[Slot]| {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.agrees_with(*b))
        };
        agree(&self.params, &other.params) && agree(self.result.as_slice(), other.result.as_slice())
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = self.size.saturating_mul(8);
        match (self.class, self.align) {
            (Class::Integer, _) => write!(f, "i{bits}"),
            (Class::Float, _) => write!(f, "f{bits}"),
            (Class::Pointer, _) => f.write_str("pointer"),
            (Class::Bits, _) => write!(f, "b{bits}"),
            (Class::Aggregate, None) => write!(f, "struct of {} bytes", self.size),
            (Class::Aggregate, Some(align)) => {
                write!(f, "struct of {} bytes aligned to {align}", self.size)
            }
        }
    }
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list =
            |slots: &[Slot]| slots.iter().map(Slot::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Item::Kernel(params) => write!(f, "kernel({})", list(params)),
            Item::Function(None) => f.write_str("a function"),
            Item::Function(Some(Signature { params, result })) => {
                write!(f, "fn({})", list(params))?;
                result.iter().try_for_each(|result| write!(f, " -> {result}"))
            }
            Item::Variable { space, size, .. } => {
                write!(f, "{size} bytes of {} memory", format!("{space:?}").to_lowercase())
            }
        }
    }
}
