//! Prints types, and the attributes that belong to a signature.

use super::{Dialect, Printer};
use crate::llvm::{Place, Type, Value};

impl Printer {
    pub(super) fn is_typed(&self) -> bool {
        self.dialect == Dialect::TypedPointers
    }

    /// Prints a type. A struct is spelled out, so that it matches a struct of any name in another module.
    pub(super) fn ty(&self, ty: Type) -> String {
        if ty.is_pointer() {
            self.pointer_to("i8", ty)
        } else if ty.is_struct() {
            aggregate(ty, (0..ty.len()).map(|index| self.ty(ty.element(index))).collect())
        } else if ty.is_vector() {
            format!("<{} x {}>", ty.len(), self.ty(ty.element(0)))
        } else if ty.is_array() {
            format!("[{} x {}]", ty.len(), self.ty(ty.element(0)))
        } else {
            ty.to_string()
        }
    }

    /// A pointer to `pointee`, in the address space of the type `pointer`.
    pub(super) fn pointer_to(&self, pointee: &str, pointer: Type) -> String {
        let space = match pointer.address_space().number() {
            0 => String::new(),
            space => format!(" addrspace({space})"),
        };
        if self.is_typed() { format!("{pointee}{space}*") } else { format!("ptr{space}") }
    }

    /// The type of a pointer to a global.
    pub(super) fn own_type(&self, global: Value) -> String {
        let pointee = match global.is_function() {
            true => self.signature(&[global], global.value_type()),
            false => self.ty(global.value_type()),
        };
        self.pointer_to(&pointee, global.ty())
    }

    /// A function type. Here and below, `holders` are the call and function that have its attributes.
    pub(super) fn signature(&self, holders: &[Value], ty: Type) -> String {
        let params = ty.params().into_iter().enumerate();
        let params = params.map(|(index, ty)| self.param_type(holders, index, ty));
        let params: Vec<_> = params.chain(ty.is_variadic().then(|| "...".into())).collect();
        format!("{} ({})", self.ty(ty.result()), params.join(", "))
    }

    /// Prints a parameter's type. With typed pointers, a `byval` parameter must point at the type that is
    /// copied.
    pub(super) fn param_type(&self, holders: &[Value], index: usize, ty: Type) -> String {
        match copied_type(holders, index) {
            Some(copied) => self.pointer_to(&self.ty(copied), ty),
            None => self.ty(ty),
        }
    }

    /// A parameter's type and attributes.
    pub(super) fn param(&self, holders: &[Value], index: usize, ty: Type) -> String {
        let (mut text, place) = (self.param_type(holders, index, ty), Place::Param(index));
        match copied_type(holders, index) {
            Some(_) if self.is_typed() => text += " byval",
            Some(copied) => text += &format!(" byval({})", self.ty(copied)),
            None => text += &flags(holders, place, &["signext", "zeroext", "noalias", "readonly"]),
        }
        match holders.iter().find_map(|holder| holder.attribute_value(place, "align")) {
            Some(align) => format!("{text} align {align}"),
            None => text,
        }
    }

    /// A result's attributes and type.
    pub(super) fn result(&self, holders: &[Value], ty: Type) -> String {
        format!("{} {}", extension(holders), self.ty(ty)).trim_start().into()
    }
}

pub(super) fn extension(holders: &[Value]) -> String {
    flags(holders, Place::Result, &["signext", "zeroext"])
}

fn flags(holders: &[Value], place: Place, names: &[&str]) -> String {
    let is_set =
        |name: &&&str| holders.iter().any(|holder| holder.attribute_value(place, name).is_some());
    names.iter().filter(is_set).map(|name| format!(" {name}")).collect()
}

pub(super) fn copied_type(holders: &[Value], index: usize) -> Option<Type> {
    holders.iter().find_map(|holder| holder.copied_type(index))
}

/// Fields or elements in the brackets of their aggregate type.
pub(super) fn aggregate(ty: Type, items: Vec<String>) -> String {
    let (open, close) = match ty {
        _ if ty.is_vector() => ("<", ">"),
        _ if ty.is_array() => ("[", "]"),
        _ if ty.is_packed() => ("<{", "}>"),
        _ => ("{", "}"),
    };
    [open, &items.join(", "), close].concat()
}
