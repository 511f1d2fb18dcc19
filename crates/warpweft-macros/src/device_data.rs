//! `#[derive(DeviceData)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Field, Result, parse_quote};

pub fn expand(item: DeriveInput) -> Result<TokenStream> {
    if let Some(lifetime) = item.generics.lifetimes().next() {
        let message = "a type that borrows cannot be stored in device memory: to pass it to a kernel, \
                       hold `DeviceSlice`s in it and derive `KernelArg`";
        return Err(Error::new_spanned(lifetime, message));
    }
    let fields: Vec<&Field> = match &item.data {
        Data::Struct(data) => data.fields.iter().collect(),
        Data::Enum(data) => data.variants.iter().flat_map(|variant| &variant.fields).collect(),
        Data::Union(data) => data.fields.named.iter().collect(),
    };
    let mutable = fields.iter().map(|Field { ty, .. }| {
        quote_spanned!(ty.span()=> <#ty as ::warpweft::DeviceData>::INTERIOR_MUTABLE)
    });
    let layouts = fields.iter().map(|Field { ty, .. }| {
        let data = quote_spanned!(ty.span()=> <#ty as ::warpweft::DeviceData>);
        quote_spanned!(ty.span()=> ::warpweft::__private::layout::with::<#ty>(#data::PARTS, #data::PRIMITIVE))
    });

    // Bound the fields' types instead of the generic parameters, so that a marker type in a
    // `PhantomData` needs no bound.
    let mut generics = item.generics.clone();
    if !generics.params.is_empty() {
        let predicates = &mut generics.make_where_clause().predicates;
        predicates.push(parse_quote!(Self: ::core::marker::Send + ::core::marker::Sync + 'static));
        for Field { ty, .. } in &fields {
            predicates.push(parse_quote!(#ty: ::warpweft::DeviceData));
        }
    }
    let (name, no_drop) = (&item.ident, forbid_drop(&item, "DeviceData"));
    let (parameters, arguments, bounds) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::warpweft::DeviceData for #name #arguments #bounds {
            const INTERIOR_MUTABLE: bool = false #(| #mutable)*;
            const PARTS: u64 = ::warpweft::__private::layout::mix(&[#(#layouts),*]);
        }

        #no_drop
    })
}

/// Makes it an error for the type to implement `Drop`, with a message that names the derived trait.
pub fn forbid_drop(item: &DeriveInput, derived: &str) -> TokenStream {
    let (name, check) = (&item.ident, format_ident!("{derived}MustNotImplementDrop"));
    let (parameters, arguments, bounds) = item.generics.split_for_impl();
    // The two impls overlap exactly if the type implements `Drop`.
    quote! {
        const _: () = {
            #[allow(dead_code)]
            trait #check {}
            #[allow(drop_bounds)]
            impl<T: ::core::ops::Drop> #check for T {}
            impl #parameters #check for #name #arguments #bounds {}
        };
    }
}
