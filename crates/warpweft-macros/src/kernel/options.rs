//! Parses the options of `#[kernel(..)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::Parser;
use syn::{Error, Expr, LitStr, Result};

#[derive(Default)]
pub struct Options {
    /// The block's size along one to three axes.
    threads: Option<Vec<Expr>>,
    max_threads: Option<Expr>,
    min_blocks: Option<Expr>,
    /// The variant of `FpMode`.
    fp: Option<TokenStream>,
}

impl Options {
    pub fn parse(tokens: TokenStream) -> Result<Self> {
        let mut options = Options::default();
        let parser = syn::meta::parser(|meta| {
            let repeated = if meta.path.is_ident("threads") {
                options.threads.replace(axes(meta.value()?.parse()?)?).is_some()
            } else if meta.path.is_ident("max_threads") {
                options.max_threads.replace(meta.value()?.parse()?).is_some()
            } else if meta.path.is_ident("min_blocks") {
                options.min_blocks.replace(meta.value()?.parse()?).is_some()
            } else if meta.path.is_ident("fp") {
                options.fp.replace(fp_mode(&meta.value()?.parse()?)?).is_some()
            } else {
                return Err(meta.error(
                    "a kernel's options are `threads`, `max_threads`, `min_blocks` and `fp`",
                ));
            };
            if repeated {
                Err(Error::new_spanned(meta.path, "this option is given twice"))
            } else {
                Ok(())
            }
        });
        parser.parse2(tokens)?;
        let (wrong, message) = match (&options.threads, &options.max_threads, &options.min_blocks) {
            (Some(_), Some(bound), _) => (bound, "`threads` implies `max_threads`: give only one"),
            (None, None, Some(blocks)) => {
                (blocks, "`min_blocks` needs `threads` or `max_threads`, to know the blocks' size")
            }
            _ => return Ok(options),
        };
        Err(Error::new_spanned(wrong, message))
    }

    /// The fields of a `KernelRecord` that the options decide.
    pub fn record_fields(&self) -> TokenStream {
        let bound = |check: TokenStream, value: &Option<Expr>| match value {
            None => quote!(0),
            Some(value) => quote!(::warpweft::__private::describe::#check((#value) as i128)),
        };
        let (threads, max_threads) = match &self.threads {
            None => (quote!([0; 3]), bound(quote!(max_threads), &self.max_threads)),
            Some(axes) => {
                let ones = (axes.len()..3).map(|_| quote!(1));
                let block = quote!(::warpweft::__private::describe::threads([
                    #((#axes) as i128,)* #(#ones,)*
                ]));
                (block.clone(), quote!(#block[0] * #block[1] * #block[2]))
            }
        };
        let min_blocks = bound(quote!(min_blocks), &self.min_blocks);
        let fp = self.fp.clone().unwrap_or(quote!(Exact));
        quote! {
            max_threads: #max_threads,
            threads: #threads,
            min_blocks: #min_blocks,
            fp: ::warpweft::__private::FpMode::#fp,
        }
    }
}

/// The sizes in a value of `threads`: one, or an array or a tuple of up to three.
fn axes(size: Expr) -> Result<Vec<Expr>> {
    let axes = match &size {
        Expr::Array(array) => &array.elems,
        Expr::Tuple(tuple) => &tuple.elems,
        _ => return Ok(vec![size]),
    };
    match axes.len() {
        1..=3 => Ok(axes.iter().cloned().collect()),
        _ => Err(Error::new_spanned(size, "a block has one to three axes")),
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
