//! Classifies a kernel's parameters, by their syntax, according to how they reach the device.
//!
//! Syntax can mislead, as with a type alias. That is never unsound: each kind is then checked by a
//! trait bound.

use quote::format_ident;
use syn::{
    Error, FnArg, GenericArgument, Generics, Ident, Pat, PathArguments, PathSegment, Result, Type,
    TypeParamBound, WherePredicate,
};

/// Types that borrow, though they may be written without a lifetime.
const BORROWING_TYPES: [&str; 14] = [
    "DeviceLists",
    "DeviceSlice",
    "Out",
    "Out2d",
    "Out3d",
    "OutChunks",
    "WarpRows",
    "BlockRows",
    "BlockChunks",
    "View",
    "OutView",
    "DynamicShared",
    "TensorMap",
    "OutTensorMap",
];

pub struct Param {
    /// The parameter's own name, or one made up where it has a pattern.
    pub name: Ident,
    pub ty: Type,
    pub kind: Kind,
}

pub enum Kind {
    /// Copied, and a `KernelArg`.
    Value,
    /// Copied, and checked by the compiler.
    Closure,
    /// Borrowed through an `Arg`. The element type is given if the syntax shows it.
    Borrowed(Option<Type>),
    /// An `Out` of these elements, borrowed through a `Writable`.
    Out(Type),
}

impl Param {
    pub fn new(index: usize, input: &FnArg, generics: &Generics) -> Result<Self> {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(
                input,
                "a kernel is a free function, and takes no `self`",
            ));
        };
        if let Some(cfg) = input.attrs.iter().find(|attribute| attribute.path().is_ident("cfg")) {
            return Err(Error::new_spanned(
                cfg,
                "put `cfg` on the whole kernel, not on a parameter",
            ));
        }
        let name = match &*input.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("arg{index}", span = proc_macro2::Span::mixed_site()),
        };
        let ty = unwrap(&input.ty).clone();
        Ok(Param { name, kind: Kind::of(&ty, generics)?, ty })
    }

    pub fn is_copied(&self) -> bool {
        matches!(self.kind, Kind::Value | Kind::Closure)
    }
}

impl Kind {
    fn of(ty: &Type, generics: &Generics) -> Result<Self> {
        Ok(match ty {
            Type::Reference(reference) if reference.mutability.is_some() => {
                let message = "every thread would hold the same `&mut`: take `Out<T>`, which gives \
                               each thread its own elements, or a slice of `DeviceCell<T>` or of atomics";
                return Err(Error::new_spanned(ty, message));
            }
            Type::Reference(reference) => match unwrap(&reference.elem) {
                Type::Slice(slice) if is_view(&slice.elem) => {
                    Kind::of(unwrap(&slice.elem), generics)?
                }
                Type::Slice(slice) => Kind::Borrowed(Some((*slice.elem).clone())),
                pointee => Kind::Borrowed(Some(pointee.clone())),
            },
            Type::Ptr(pointer) => Kind::Borrowed(Some((*pointer.elem).clone())),
            Type::ImplTrait(ty) if ty.bounds.iter().any(is_fn) => Kind::Closure,
            Type::Path(ty)
                if ty.path.get_ident().is_some_and(|name| has_fn_bound(name, generics)) =>
            {
                Kind::Closure
            }
            Type::Path(ty) => ty.path.segments.last().map_or(Kind::Value, Kind::of_path),
            _ => Kind::Value,
        })
    }

    fn of_path(last: &PathSegment) -> Self {
        let PathArguments::AngleBracketed(arguments) = &last.arguments else { return Kind::Value };
        let element = arguments.args.iter().find_map(|argument| match argument {
            GenericArgument::Type(ty) => Some(ty.clone()),
            _ => None,
        });
        let has_lifetime = matches!(arguments.args.first(), Some(GenericArgument::Lifetime(_)));
        match element {
            Some(element) if last.ident == "Out" => Kind::Out(element),
            _ if has_lifetime || BORROWING_TYPES.iter().any(|name| last.ident == name) => {
                Kind::Borrowed(element)
            }
            _ => Kind::Value,
        }
    }
}

/// Whether `ty` is a `View`, the one borrowing type of which a kernel can take a slice.
pub fn is_view(ty: &Type) -> bool {
    let Type::Path(ty) = unwrap(ty) else { return false };
    ty.path.segments.last().is_some_and(|last| last.ident == "View" && !last.arguments.is_empty())
}

/// Whether `ty` is written as a number or a `bool`.
pub fn is_primitive(ty: &Type) -> bool {
    const NAMES: [&str; 13] = [
        "bool", "f32", "f64", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64",
        "usize",
    ];
    matches!(ty, Type::Path(ty) if NAMES.iter().any(|name| ty.path.is_ident(name)))
}

/// Strips parentheses, including the invisible groups of `macro_rules!`.
fn unwrap(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => unwrap(&group.elem),
        Type::Paren(paren) => unwrap(&paren.elem),
        _ => ty,
    }
}

fn is_fn(bound: &TypeParamBound) -> bool {
    let TypeParamBound::Trait(bound) = bound else { return false };
    let last = bound.path.segments.last();
    last.is_some_and(|last| matches!(last.arguments, PathArguments::Parenthesized(_)))
}

fn has_fn_bound(name: &Ident, generics: &Generics) -> bool {
    let is_named = |ty| matches!(unwrap(ty), Type::Path(ty) if ty.path.is_ident(name));
    let mut predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    generics.type_params().any(|param| param.ident == *name && param.bounds.iter().any(is_fn))
        || predicates.any(|predicate| {
            matches!(predicate, WherePredicate::Type(predicate)
                if is_named(&predicate.bounded_ty) && predicate.bounds.iter().any(is_fn))
        })
}
