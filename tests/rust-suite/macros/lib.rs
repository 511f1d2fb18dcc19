//! A `#[test]` attribute that makes a kernel of its function.

use proc_macro::TokenStream;
use quote::{format_ident, quote};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Ident, LitStr, Meta, Token};

/// Leaves the function as it is, and registers a `Case` that launches it.
///
/// The crate's root must define `REFUSED`, the paths of the tests that must not become kernels.
#[proc_macro_attribute]
pub fn test(_: TokenStream, item: TokenStream) -> TokenStream {
    expand.parse(item).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// The body is not parsed, since these tests use syntax that is not stable.
fn expand(input: ParseStream) -> syn::Result<proc_macro2::TokenStream> {
    let mut attributes = Attribute::parse_outer(input)?;
    let mut take = |name: &str| {
        let place = attributes.iter().position(|attribute| attribute.path().is_ident(name));
        place.map(|place| attributes.remove(place))
    };
    let is_ignored = take("ignore").is_some();
    let panics_with = match take("should_panic").map(|attribute| attribute.meta) {
        None => quote!(None),
        Some(Meta::Path(_)) => quote!(Some("")),
        Some(Meta::NameValue(pair)) => {
            let text = pair.value;
            quote!(Some(#text))
        }
        Some(Meta::List(list)) => {
            let expected = |input: ParseStream| {
                input.parse::<Ident>()?;
                input.parse::<Token![=]>()?;
                input.parse::<LitStr>()
            };
            let text = list.parse_args_with(expected)?;
            quote!(Some(#text))
        }
    };
    let function: proc_macro2::TokenStream = input.parse()?;
    let mut from_keyword =
        function.clone().into_iter().skip_while(|token| token.to_string() != "fn");
    let name = from_keyword.nth(1).ok_or_else(|| input.error("expected a function"))?;
    let name: Ident = syn::parse2(name.into())?;
    let unwinds = function.to_string().contains("catch_unwind");
    let case = format_ident!("{}_as_kernel", name);
    Ok(quote! {
        #(#attributes)* #function

        #[test_case]
        const #case: ::warpweft_rust_suite::Case = {
            use ::core::option::Option::{None, Some};
            const PATH: &str = ::core::concat!(::core::module_path!(), "::", ::core::stringify!(#name));
            ::warpweft_rust_suite::Case {
                path: PATH,
                is_ignored: #is_ignored,
                unwinds: #unwinds,
                panics_with: #panics_with,
                launch: match #is_ignored || #unwinds || ::warpweft_rust_suite::is_among(PATH, crate::REFUSED) {
                    true => None,
                    false => Some(|device| ::warpweft_rust_suite::launch(device, #name)),
                },
            }
        };
    })
}
