//! `#[foreign]` and `#[export]`.
//!
//! For both, the Rust side deals only in the addresses of the arguments and the result, and a record
//! gives the compiler their layouts.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::visit_mut::VisitMut;
use syn::{
    Error, FnArg, ForeignItem, ForeignItemFn, Ident, ItemFn, ItemForeignMod, Lifetime, LitStr,
    Path, Result, ReturnType, Safety, Signature, Type, parse_quote,
};

pub fn import(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !options.is_empty() {
        return Err(Error::new_spanned(options, "this attribute takes no options"));
    }
    let block: ItemForeignMod = syn::parse2(item).map_err(|error| {
        Error::new(
            error.span(),
            "this attribute is for an `unsafe extern \"C\"` block of functions",
        )
    })?;
    let function = |item| match item {
        ForeignItem::Fn(function) => imported(function),
        other => Err(Error::new_spanned(other, "only functions can be declared here")),
    };
    block.items.into_iter().map(function).collect()
}

fn imported(ForeignItemFn { attrs, vis, mut sig, .. }: ForeignItemFn) -> Result<TokenStream> {
    if let Safety::Safe(token) = &sig.safety {
        return Err(Error::new_spanned(token, "a call of foreign device code is always `unsafe`"));
    }
    let (mut symbol, mut cpu, mut kept) = (plain_name(&sig), None, Vec::new());
    for attribute in attrs {
        if attribute.path().is_ident("link_name") {
            let value = &attribute.meta.require_name_value()?.value;
            symbol = syn::parse2(quote!(#value))?;
        } else if attribute.path().is_ident("cpu") {
            cpu = Some(attribute.parse_args::<Path>()?);
        } else {
            kept.push(attribute);
        }
    }
    let (types, result) = types(&sig)?;
    let record =
        record(&symbol, &types, &result, quote!([0; 16]), quote!(::core::option::Option::None))?;

    let mut names = Vec::new();
    for (index, input) in sig.inputs.iter_mut().enumerate() {
        let FnArg::Typed(input) = input else { continue };
        let name = match &*input.pat {
            syn::Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("argument{index}", span = Span::mixed_site()),
        };
        *input.pat = parse_quote!(#name);
        names.push(name);
    }
    sig.safety = Safety::Unsafe(Default::default());
    let on_cpu = cpu.map_or_else(
        || quote!(::core::panic!("`{}` is foreign device code, and needs a GPU", #symbol)),
        |path| quote!(#path(#(#names),*)),
    );
    let intrinsics = quote!(::warpweft::__private::intrinsics);
    let [out, values] = ["result", "values"].map(|name| Ident::new(name, Span::mixed_site()));
    Ok(quote! {
        #(#kept)*
        #[inline]
        #[allow(unused_unsafe, clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]
        #vis #sig {
            if #intrinsics::target() <= 1 {
                unsafe { #on_cpu }
            } else {
                let mut #out = ::core::mem::MaybeUninit::uninit();
                let #values = [#((&raw const #names).cast::<u8>(),)* (&raw mut #out).cast_const().cast()];
                unsafe {
                    #intrinsics::foreign(const { &#record }, (&raw const #values).cast());
                    #out.assume_init()
                }
            }
        }
    })
}

pub fn export(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let function: ItemFn = syn::parse2(item)
        .map_err(|error| Error::new(error.span(), "this attribute is for a function"))?;
    let mut symbol = plain_name(&function.sig);
    let option = |option: syn::meta::ParseNestedMeta| match option.path.is_ident("name") {
        true => option.value()?.parse().map(|name| symbol = name),
        false => Err(option.error("the only option is `name = \"..\"`")),
    };
    syn::meta::parser(option).parse2(options)?;

    let (types, result) = types(&function.sig)?;
    let private = quote!(::warpweft::__private);
    let entry = quote!(::core::option::Option::Some(__warpweft_entry));
    let record = record(&symbol, &types, &result, quote!(#private::record::EXPORTED), entry)?;
    let (name, indices, last) = (&function.sig.ident, 0..types.len(), types.len());
    let values = Ident::new("values", Span::mixed_site());
    Ok(quote! {
        #function
        // Only device code calls the function. An `allow(dead_code)` on the record keeps rustc from
        // reporting the function as unused.
        #[allow(dead_code, non_upper_case_globals, clippy::undocumented_unsafe_blocks)]
        const _: () = {
            #[inline(never)]
            unsafe fn __warpweft_entry(#values: *const *const u8) {
                unsafe {
                    #values.add(#last).read().cast_mut().cast::<#result>().write(
                        #name(#(#values.add(#indices).read().cast::<#types>().read()),*)
                    )
                }
            }
            static __warpweft_exported: #private::record::FunctionRecord = #record;
        };
    })
}

fn plain_name(signature: &Signature) -> LitStr {
    LitStr::new(&signature.ident.unraw().to_string(), signature.ident.span())
}

/// The types of the parameters and of the result, with their lifetimes left to inference.
fn types(signature: &Signature) -> Result<(Vec<Type>, Type)> {
    struct Elide;
    impl VisitMut for Elide {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            *lifetime = Lifetime::new("'_", lifetime.span());
        }
    }
    let refuse = |what| {
        Err(Error::new_spanned(
            signature,
            format!("a device function that crosses to other code cannot {what}"),
        ))
    };
    if signature.generics.params.len() > signature.generics.lifetimes().count() {
        return refuse("be generic");
    } else if signature.variadic.is_some() || signature.asyncness.is_some() {
        return refuse("be variadic or `async`");
    }
    let mut types = Vec::new();
    for input in &signature.inputs {
        let FnArg::Typed(input) = input else { return refuse("take `self`") };
        types.push((*input.ty).clone());
    }
    let mut result = match &signature.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, ty) => (**ty).clone(),
    };
    types.iter_mut().chain([&mut result]).for_each(|ty| Elide.visit_type_mut(ty));
    Ok((types, result))
}

fn record(
    symbol: &LitStr,
    types: &[Type],
    result: &Type,
    magic: TokenStream,
    entry: TokenStream,
) -> Result<TokenStream> {
    let text = symbol.value();
    let is_letter = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if !text.chars().all(is_letter) || text.chars().next().is_none_or(|c| c.is_ascii_digit()) {
        return Err(Error::new_spanned(
            symbol,
            "a device function's symbol must be a C identifier",
        ));
    }
    let private = quote!(::warpweft::__private);
    Ok(quote! {
        #private::record::FunctionRecord {
            magic: #magic,
            name: #private::record::Text::new(#symbol),
            values: #private::record::List::new(const {
                #[allow(unused_imports)]
                use #private::foreign::Other as _;
                &[
                    #(#private::foreign::param::<#types>(#private::foreign::Value::<#types>::PASSING),)*
                    #private::foreign::result::<#result>(#private::foreign::Value::<#result>::PASSING),
                ]
            }),
            entry: #entry,
        }
    })
}
