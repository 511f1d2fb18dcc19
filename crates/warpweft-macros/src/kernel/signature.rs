//! Works out, from a kernel's signature, the generics and the types that its expansion needs.

use proc_macro2::Span;
use quote::{ToTokens, format_ident, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Error, GenericArgument, GenericParam, Generics, Ident, Lifetime, PathArguments, Result,
    ReturnType, Type, TypeImplTrait, WherePredicate, parse_quote,
};

use super::param::{Kind, Param, is_view};
use crate::mentions;

/// A kernel's signature without its lifetimes: in types and bounds, `'static` stands for them.
pub struct Signature {
    pub params: Vec<Param>,
    /// The kernel's own type and const parameters, with the bounds that a launch adds.
    pub declared: Generics,
    /// The declared generics, followed by one for each `impl Trait` parameter.
    pub complete: Generics,
    /// The type of each parameter, in terms of `complete`.
    pub types: Vec<Type>,
}

impl Signature {
    pub fn new(source: &syn::Signature) -> Result<Self> {
        check_form(source)?;
        let lifetimes: Vec<_> =
            source.generics.lifetimes().map(|param| param.lifetime.clone()).collect();
        let mut declared = without_lifetimes(&source.generics, &lifetimes);
        let mut params = Vec::new();
        for (index, input) in source.inputs.iter().enumerate() {
            let mut param = Param::new(index, input, &source.generics)?;
            erase_lifetimes(&mut param, &lifetimes)?;
            add_bounds(&mut param, &mut declared);
            params.push(param);
        }

        // A closure or a value may borrow. Any other type parameter is an element, or only chooses code.
        for name in source.generics.type_params().map(|param| &param.ident) {
            let mut copied = params.iter().filter(|param| param.is_copied());
            if !copied.any(|param| mentions(param.ty.to_token_stream(), &[name])) {
                declared.make_where_clause().predicates.push(parse_quote!(#name: 'static));
            }
        }

        let mut complete = declared.clone();
        let types =
            params.iter().enumerate().map(|(index, param)| match (&param.kind, &param.ty) {
                // The launch is checked only against the element type, so another type named `Out` must
                // not be accepted.
                (Kind::Out(element), _) => parse_quote!(::warpweft::Out<'static, #element>),
                (_, Type::ImplTrait(TypeImplTrait { bounds, .. })) => {
                    let name = format_ident!("__Impl{index}");
                    complete.params.push(parse_quote!(#name: #bounds));
                    parse_quote!(#name)
                }
                (_, ty) => ty.clone(),
            });
        Ok(Signature { types: types.collect(), params, declared, complete })
    }

    /// The generics of the function that builds a launch, which lives no longer than what its arguments borrow.
    pub fn launching(&self) -> Generics {
        let mut generics = self.declared.clone();
        for Param { ty, .. } in self.params.iter().filter(|param| param.is_copied()) {
            let is_named = !matches!(ty, Type::ImplTrait(_));
            if is_named && mentions(ty.to_token_stream(), &names(&self.declared)) {
                generics.make_where_clause().predicates.push(parse_quote!(#ty: '__launch));
            }
        }
        generics
    }
}

/// The names of the type and const parameters.
pub fn names(generics: &Generics) -> Vec<&Ident> {
    let names = generics.params.iter().filter_map(|param| match param {
        GenericParam::Type(param) => Some(&param.ident),
        GenericParam::Const(param) => Some(&param.ident),
        GenericParam::Lifetime(_) => None,
    });
    names.collect()
}

fn check_form(source: &syn::Signature) -> Result<()> {
    let refuse = |tokens: &dyn ToTokens, message| Err(Error::new_spanned(tokens, message));
    let is_unit = |ty: &Type| matches!(ty, Type::Tuple(tuple) if tuple.elems.is_empty());
    match source {
        syn::Signature { constness: Some(token), .. } => {
            refuse(token, "a kernel cannot be `const`")
        }
        syn::Signature { asyncness: Some(token), .. } => {
            refuse(token, "a kernel cannot be `async`")
        }
        syn::Signature { variadic: Some(dots), .. } => refuse(dots, "a kernel cannot be variadic"),
        syn::Signature { abi: Some(abi), .. } => {
            refuse(abi, "a kernel needs no `extern`: its entry has CUDA's ABI and its plain name")
        }
        syn::Signature { output: ReturnType::Type(_, ty), .. } if !is_unit(ty) => {
            refuse(ty, "a kernel returns nothing: write its results to an `Out<T>` parameter")
        }
        _ => Ok(()),
    }
}

fn without_lifetimes(source: &Generics, lifetimes: &[Lifetime]) -> Generics {
    let mut generics = source.clone();
    let params = source.params.iter().filter(|param| !matches!(param, GenericParam::Lifetime(_)));
    generics.params = params.cloned().collect();
    let predicates = source.where_clause.iter().flat_map(|clause| &clause.predicates);
    let predicates = predicates.filter(|predicate| matches!(predicate, WherePredicate::Type(_)));
    generics.make_where_clause().predicates = predicates.cloned().collect();
    Erase { lifetimes, elided: false, problem: None }.visit_generics_mut(&mut generics);
    generics
}

fn erase_lifetimes(param: &mut Param, lifetimes: &[Lifetime]) -> Result<()> {
    let borrows = matches!(param.kind, Kind::Borrowed(_) | Kind::Out(_));
    if borrows {
        name_lifetime(&mut param.ty)?;
    }
    let mut erase = Erase { lifetimes, elided: true, problem: None };
    match &mut param.ty {
        Type::ImplTrait(ty) => erase.visit_type_impl_trait_mut(ty),
        ty => erase.visit_type_mut(ty),
    }
    if let Kind::Borrowed(Some(element)) | Kind::Out(element) = &mut param.kind {
        erase.visit_type_mut(element);
    }
    erase.problem.map_or(Ok(()), Err)
}

/// Writes out the lifetime of a path that borrows, and refuses `'static`.
fn name_lifetime(ty: &mut Type) -> Result<()> {
    let lifetime = match ty {
        Type::Reference(reference) => {
            if let Type::Slice(slice) = &mut *reference.elem
                && is_view(&slice.elem)
            {
                name_lifetime(&mut slice.elem)?;
            }
            reference.lifetime.as_ref()
        }
        Type::Path(ty) => match ty.path.segments.last_mut().map(|last| &mut last.arguments) {
            Some(PathArguments::AngleBracketed(arguments)) => {
                if !matches!(arguments.args.first(), Some(GenericArgument::Lifetime(_))) {
                    arguments.args.insert(0, parse_quote!('_));
                }
                match &arguments.args[0] {
                    GenericArgument::Lifetime(lifetime) => Some(lifetime),
                    _ => None,
                }
            }
            _ => None,
        },
        _ => None,
    };
    match lifetime {
        Some(lifetime) if lifetime.ident == "static" => Err(Error::new_spanned(
            lifetime,
            "a kernel borrows memory only until its launch ends: leave out `'static`",
        )),
        _ => Ok(()),
    }
}

/// Adds the bounds that the parameter needs to cross to a device, so that a generic kernel need not
/// state them.
fn add_bounds(param: &mut Param, generics: &mut Generics) {
    let (bounded, bounds) = match &param.kind {
        Kind::Value => (&param.ty, quote!(::warpweft::KernelArg)),
        Kind::Closure => {
            (&param.ty, quote!(::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync))
        }
        Kind::Borrowed(Some(element)) | Kind::Out(element) => {
            (element, quote!(::warpweft::DeviceData))
        }
        Kind::Borrowed(None) => return,
    };
    if let Type::ImplTrait(TypeImplTrait { bounds: own, .. }) = bounded {
        let own = own.iter();
        param.ty = parse_quote!(impl #(#own +)* #bounds);
    } else if mentions(bounded.to_token_stream(), &names(generics)) {
        generics.make_where_clause().predicates.push(parse_quote!(#bounded: #bounds));
    }
}

/// Replaces lifetimes with `'static`.
struct Erase<'a> {
    lifetimes: &'a [Lifetime],
    /// Whether elided lifetimes are replaced too. Those in the arguments of a function type never are.
    elided: bool,
    problem: Option<Error>,
}

impl Erase<'_> {
    fn keeping_elided(&mut self, visit: impl FnOnce(&mut Self)) {
        let elided = std::mem::replace(&mut self.elided, false);
        visit(self);
        self.elided = elided;
    }
}

impl VisitMut for Erase<'_> {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        if self.lifetimes.contains(lifetime) || (self.elided && lifetime.ident == "_") {
            *lifetime = Lifetime::new("'static", Span::call_site());
        }
    }

    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            Type::Reference(reference) if self.elided => {
                reference.lifetime.get_or_insert_with(|| parse_quote!('_));
            }
            Type::ImplTrait(_) => {
                let message = "in a kernel, `impl Trait` must be a parameter's whole type: \
                               give this one a name, as a generic parameter";
                self.problem = Some(Error::new_spanned(&ty, message));
            }
            Type::FnPtr(_) => {
                return self.keeping_elided(|this| visit_mut::visit_type_mut(this, ty));
            }
            _ => {}
        }
        visit_mut::visit_type_mut(self, ty);
    }

    fn visit_parenthesized_generic_arguments_mut(
        &mut self,
        arguments: &mut syn::ParenthesizedGenericArguments,
    ) {
        self.keeping_elided(|this| {
            visit_mut::visit_parenthesized_generic_arguments_mut(this, arguments)
        });
    }
}
