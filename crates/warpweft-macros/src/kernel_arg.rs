//! `#[derive(KernelArg)]`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    Data, DeriveInput, Error, Fields, GenericArgument, GenericParam, Generics, Lifetime,
    PathArguments, Result, Type, parse_quote,
};

use crate::device_data::forbid_drop;

pub fn expand(item: DeriveInput) -> Result<TokenStream> {
    let variants: Vec<(TokenStream, &Fields)> = match &item.data {
        Data::Struct(data) => vec![(quote!(Self), &data.fields)],
        Data::Enum(data) => {
            let variants = data.variants.iter().map(|variant| (&variant.ident, &variant.fields));
            variants.map(|(name, fields)| (quote!(Self::#name), fields)).collect()
        }
        Data::Union(data) => {
            let message = "a launch could not tell which field of a union to look in for handles";
            return Err(Error::new_spanned(data.union_token, message));
        }
    };
    let mut types = Vec::new();
    let arms = variants.iter().map(|(path, fields)| {
        let names = Vec::from_iter((0..fields.len()).map(|index| format_ident!("field{index}")));
        let visits = fields.iter().zip(&names).map(|(field, name)| {
            let (ty, visit) = visit(&field.ty, quote!(#name));
            types.push(ty);
            visit
        });
        let (members, visits) = (fields.members(), Vec::from_iter(visits));
        quote!(#path { #(#members: ref #names),* } => { #(#visits)* })
    });
    let arms = Vec::from_iter(arms);
    let layouts =
        types.iter().map(|ty| quote_spanned!(ty.span()=> <#ty as ::warpweft::KernelArg>::__LAYOUT));

    // A bound on a field's type that mentions only lifetimes would make those ambiguous.
    let mut generics = item.generics.clone();
    if item.generics.type_params().next().is_some() {
        let names = Vec::from_iter(item.generics.type_params().map(|param| &param.ident));
        let predicates = &mut generics.make_where_clause().predicates;
        predicates.push(parse_quote!(Self: ::core::marker::Sync));
        for ty in types.iter().filter(|ty| crate::mentions(quote!(#ty), &names)) {
            predicates.push(parse_quote!(#ty: ::warpweft::KernelArg));
        }
    }
    let (name, private) = (&item.ident, quote!(::warpweft::__private));
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let (borrowing, no_drop) = (borrowing(&item), forbid_drop(&item, "KernelArg"));
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::warpweft::KernelArg for #name #arguments #bounds {
            const __MAY_BORROW: bool = true;
            const __LAYOUT: u64 =
                #private::layout::mix(&[#private::layout::of_bytes::<Self>(), #(#layouts),*]);

            #[inline]
            fn __visit(&self, visitor: &mut impl #private::Visitor) {
                match *self { #(#arms)* }
            }
        }

        #borrowing
        #no_drop
    })
}

/// The type that a field holds, inside any arrays and `Option`s, and the statement that visits each such value.
fn visit(ty: &Type, value: TokenStream) -> (&Type, TokenStream) {
    let element = match ty {
        Type::Group(group) => return visit(&group.elem, value),
        Type::Array(array) => Some(&*array.elem),
        Type::Path(ty) => {
            ty.path.segments.last().filter(|last| last.ident == "Option").and_then(|last| {
                match &last.arguments {
                    PathArguments::AngleBracketed(all) => match all.args.first() {
                        Some(GenericArgument::Type(element)) => Some(element),
                        _ => None,
                    },
                    _ => None,
                }
            })
        }
        _ => None,
    };
    let Some(element) = element else {
        return (ty, quote_spanned!(ty.span()=> ::warpweft::KernelArg::__visit(#value, visitor);));
    };
    // The paths make sure that another type called `Option` is not taken for the real one.
    let (held, each) = visit(element, quote!(element));
    let elements = match ty {
        Type::Array(_) => quote!(<[_]>::iter(#value)),
        _ => quote!(::core::option::Option::iter(#value)),
    };
    (held, quote!(for element in #elements { #each }))
}

/// `#[kernel]` takes a type that is written with a lifetime for one that borrows device memory, as `Out<'_, T>` does.
/// These impls let the type be such a parameter, and its argument.
fn borrowing(item: &DeriveInput) -> Option<TokenStream> {
    item.generics.lifetimes().next()?;
    let name = &item.ident;
    let lifetime = |name| Lifetime::new(name, Span::call_site());
    let with = |to: &Lifetime| {
        let (_, arguments, _) = item.generics.split_for_impl();
        let mut ty: Type = parse_quote!(#name #arguments);
        Relabel { generics: &item.generics, to }.visit_type_mut(&mut ty);
        ty
    };
    let (own, erased) = (lifetime("'__launch"), lifetime("'static"));
    let (borrowed, named) = (with(&own), with(&erased));

    let mut generics = item.generics.clone();
    let params = item.generics.params.iter().cloned();
    generics.params = params.filter(|param| !matches!(param, GenericParam::Lifetime(_))).collect();
    Relabel { generics: &item.generics, to: &erased }.visit_generics_mut(&mut generics);
    let predicates = &mut generics.make_where_clause().predicates;
    for param in item.generics.type_params().map(|param| &param.ident) {
        predicates.push(parse_quote!(#param: 'static));
    }
    let mut for_argument = generics.clone();
    for_argument.params.insert(0, parse_quote!(#own));
    if item.generics.type_params().next().is_some() {
        generics.make_where_clause().predicates.push(parse_quote!(Self: ::warpweft::KernelArg));
        for_argument
            .make_where_clause()
            .predicates
            .push(parse_quote!(#borrowed: ::warpweft::KernelArg));
    }
    let private = quote!(::warpweft::__private);
    let (parameters, _, bounds) = generics.split_for_impl();
    let (argument_parameters, _, argument_bounds) = for_argument.split_for_impl();
    let arguments = [quote!(#borrowed), quote!(&#own #borrowed)].map(|argument| {
        quote! {
            #[automatically_derived]
            unsafe impl #argument_parameters ::warpweft::Arg<#own, #named> for #argument #argument_bounds {
                #[inline]
                fn __bind(self, arguments: &mut #private::Arguments) {
                    #private::Arguments::holder::<#borrowed>(arguments, &self);
                }
            }
        }
    });
    Some(quote! {
        #[automatically_derived]
        unsafe impl #parameters #private::Param for #named #bounds {
            type Borrowed<#own> = #borrowed;

            const SIZE: usize = ::core::mem::size_of::<Self>();
            const ALIGN: usize = ::core::mem::align_of::<Self>();
            const ACCESS: ::core::option::Option<#private::Access> = ::core::option::Option::None;
            const POINTEE_ALIGN: usize = 1;
            const LAYOUT: u64 = <Self as ::warpweft::KernelArg>::__LAYOUT;
            const PRIMITIVE: &'static str = "";
            const WITNESS: ::core::option::Option<fn()> = #private::witness::<Self>();

            #[inline(always)]
            unsafe fn read<#own>(value: *const u8) -> Self::Borrowed<#own> {
                unsafe { ::core::ptr::read(value as *const #borrowed) }
            }
        }

        #(#arguments)*
    })
}

/// Replaces each of the lifetimes that `generics` declares.
struct Relabel<'a> {
    generics: &'a Generics,
    to: &'a Lifetime,
}

impl VisitMut for Relabel<'_> {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        if self.generics.lifetimes().any(|param| param.lifetime == *lifetime) {
            *lifetime = self.to.clone();
        }
    }
}
