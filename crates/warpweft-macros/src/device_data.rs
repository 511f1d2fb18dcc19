//! `#[derive(DeviceData)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Field, Result, parse_quote};

pub fn expand(item: DeriveInput) -> Result<TokenStream> {
    if let Some(lifetime) = item.generics.lifetimes().next() {
        let message = "a type that borrows cannot cross between the host and a device: \
                       pass the kernel what it borrows as a parameter of its own";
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
    let name = &item.ident;
    let (parameters, arguments, bounds) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::warpweft::DeviceData for #name #arguments #bounds {
            const INTERIOR_MUTABLE: bool = false #(| #mutable)*;
            const PARTS: u64 = ::warpweft::__private::layout::mix(&[#(#layouts),*]);
        }

        // The two impls overlap, which is an error, exactly if the type implements `Drop`.
        const _: () = {
            #[allow(dead_code)]
            trait DeviceDataMustNotImplementDrop {}
            #[allow(drop_bounds)]
            impl<T: ::core::ops::Drop> DeviceDataMustNotImplementDrop for T {}
            impl #parameters DeviceDataMustNotImplementDrop for #name #arguments #bounds {}
        };
    })
}
