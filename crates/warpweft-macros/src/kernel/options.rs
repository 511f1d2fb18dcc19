//! What stands between the brackets of `#[kernel(..)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::Parser;
use syn::{Error, Expr, LitStr, Result};

#[derive(Default)]
pub struct Options {
    max_threads: Option<Expr>,
    min_blocks: Option<Expr>,
    /// The variant of `FpMode`.
    fp: Option<TokenStream>,
}

impl Options {
    pub fn parse(tokens: TokenStream) -> Result<Self> {
        let mut options = Options::default();
        let parser = syn::meta::parser(|meta| {
            let repeated = if meta.path.is_ident("max_threads") {
                options.max_threads.replace(meta.value()?.parse()?).is_some()
            } else if meta.path.is_ident("min_blocks") {
                options.min_blocks.replace(meta.value()?.parse()?).is_some()
            } else if meta.path.is_ident("fp") {
                options.fp.replace(fp_mode(&meta.value()?.parse()?)?).is_some()
            } else {
                return Err(
                    meta.error("a kernel's options are `max_threads`, `min_blocks` and `fp`")
                );
            };
            if repeated {
                Err(Error::new_spanned(meta.path, "this option is given twice"))
            } else {
                Ok(())
            }
        });
        parser.parse2(tokens)?;
        if let (None, Some(min_blocks)) = (&options.max_threads, &options.min_blocks) {
            let message = "`min_blocks` needs `max_threads`, which says how large those blocks are";
            return Err(Error::new_spanned(min_blocks, message));
        }
        Ok(options)
    }

    /// The fields of a `KernelRecord` that the options decide.
    pub fn record_fields(&self) -> TokenStream {
        let bound = |check: TokenStream, value: &Option<Expr>| match value {
            None => quote!(0),
            Some(value) => quote!(::warpweft::__private::describe::#check((#value) as i128)),
        };
        let max_threads = bound(quote!(max_threads), &self.max_threads);
        let min_blocks = bound(quote!(min_blocks), &self.min_blocks);
        let fp = self.fp.clone().unwrap_or(quote!(Exact));
        quote! {
            max_threads: #max_threads,
            min_blocks: #min_blocks,
            fp: ::warpweft::__private::FpMode::#fp,
        }
    }
}

fn fp_mode(name: &LitStr) -> Result<TokenStream> {
    match name.value().as_str() {
        "exact" => Ok(quote!(Exact)),
        "contract" => Ok(quote!(Contract)),
        "fast" => Ok(quote!(Fast)),
        _ => Err(Error::new(name.span(), r#"`fp` is "exact", "contract" or "fast""#)),
    }
}
