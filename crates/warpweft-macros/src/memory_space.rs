//! `#[constant]`, `#[device]` and `#[managed]`: attach a record to a static's initial value.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Ident, ItemStatic, StaticMutability, parse_quote};

/// Expands the attribute for `space`, which is a variant of `MemorySpace`.
pub fn expand(space: &str, options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    if !options.is_empty() {
        return Err(Error::new_spanned(options, "this attribute takes no options"));
    }
    let mut item: ItemStatic = syn::parse2(item)
        .map_err(|error| Error::new(error.span(), "this attribute can only tag a `static`"))?;
    if let StaticMutability::Mut(token) = &item.mutability {
        return Err(Error::new_spanned(token, "remove `mut`: the host changes it with `write`"));
    }

    let ItemStatic { ident, ty, expr, .. } = &item;
    let (name, site) = (ident.unraw().to_string(), crate::site(ident.span()));
    let private = quote!(::warpweft::__private);
    let space = Ident::new(space, Span::call_site());
    let space = quote!(#private::MemorySpace::#space);
    let taggable = quote_spanned!(ty.span()=> <#ty as #private::Taggable<{ #space as u32 }>>);
    let [writable, is_data, is_copy] =
        [quote!(WRITABLE), quote!(IS_DATA), quote!(IS_COPY)].map(|question| {
            quote!({
                #[allow(unused_imports)]
                use #private::Otherwise as _;
                #private::Probe::<#ty>::#question
            })
        });
    let value = Ident::new("value", Span::mixed_site());
    item.expr = parse_quote!({
        struct __WarpweftIdentity;
        #[allow(non_upper_case_globals)]
        static __warpweft_variable: #private::record::VariableRecord =
            #private::record::VariableRecord {
                magic: #private::record::VARIABLE,
                id: ::core::any::TypeId::of::<__WarpweftIdentity>(),
                address: (&raw const #ident).cast(),
                name: #private::record::Text::new(#name),
                module: #private::record::Text::new(::core::module_path!()),
                site: #site,
                size: #taggable::SIZE as u64,
                align: #taggable::ALIGN as u64,
                layout: #taggable::LAYOUT,
                writable: #writable as u64,
                space: #space,
                is_opaque: !(#is_data || #is_copy),
            };
        let #value: #ty = #expr;
        // SAFETY: the record describes this static.
        unsafe { #private::tag::<{ #space as u32 }, #ty>(#value, &__warpweft_variable) }
    });
    Ok(quote!(#item))
}
