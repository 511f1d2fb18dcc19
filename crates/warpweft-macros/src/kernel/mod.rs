//! `#[kernel]`.
//!
//! The function becomes one that builds a launch. Inside that are the original body, under its own
//! name; an entry, which reads one thread's arguments and calls the body; and the record that describes
//! the kernel to the compiler and the runtime.
//!
//! The expansion calls methods by their full paths, since a user's trait could intercept a call with a
//! dot.

mod fingerprint;
mod options;
mod param;
mod signature;

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{AttrStyle, Attribute, Error, Ident, ItemFn, Result, Safety, Type, Visibility};

use options::Options;
use param::{Kind, Param};
use signature::{Signature, names};

pub fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let fingerprint = fingerprint::of(&options, &item);
    let mut body: ItemFn = syn::parse2(item)
        .map_err(|error| Error::new(error.span(), format!("a kernel is a function: {error}")))?;
    let options = Options::parse(options)?;
    let signature = Signature::new(&body.sig)?;
    let attributes = take_outer_attributes(&mut body)?;
    let visibility = std::mem::replace(&mut body.vis, Visibility::Inherited);

    let syn::Signature { safety, fn_token, ident: name, .. } = &body.sig;
    let syn::Generics { params: generics, where_clause: bounds, .. } = signature.launching();
    let (inputs, adders): (Vec<_>, Vec<_>) = signature.params.iter().map(launch_argument).unzip();
    let arguments = signature.params.iter().map(|param| &param.name);
    let entry = entry(name, &signature);
    let record = record(name, &signature, &options, fingerprint);

    let declared = names(&signature.declared);
    let unnamed = signature.params.iter().filter(|param| matches!(param.ty, Type::ImplTrait(_)));
    let unnamed: Vec<_> = unnamed.map(|param| &param.name).collect();
    let inferred = unnamed.iter().map(|_| quote!(_));
    let [describe, launch] =
        ["describe", "launch"].map(|name| Ident::new(name, Span::mixed_site()));
    // The items have a block of their own, where they cannot shadow a parameter. The braces keep the
    // user's span, so that lints and error messages treat the function as the user's code.
    let statements = quote! {
        let #describe = {
            #body
            #entry
            #record
            __warpweft_record::<#(#declared,)* #(#inferred),*>
        };
        #[allow(unused_mut)]
        let mut #launch = unsafe { ::warpweft::Launch::__new(#describe(#(&#unnamed),*)) };
        #(::warpweft::Launch::#adders(&mut #launch, #arguments);)*
        #launch
    };
    let block = quote_spanned!(body.block.span()=> { #statements });
    Ok(quote! {
        #(#attributes)*
        #[inline]
        #[allow(clippy::multiple_bound_locations, clippy::undocumented_unsafe_blocks)]
        #visibility #safety #fn_token #name<'__launch, #generics>(#(#inputs),*)
            -> ::warpweft::Launch<'__launch> #bounds #block
    })
}

/// Takes the attributes that belong on the launching function, and leaves those about code generation.
/// Lint levels reach the body from there.
fn take_outer_attributes(body: &mut ItemFn) -> Result<Vec<Attribute>> {
    let is = |attribute: &Attribute, names: &[&str]| {
        names.iter().any(|name| attribute.path().is_ident(name))
    };
    let names_symbol =
        |attribute: &&Attribute| is(attribute, &["no_mangle", "export_name", "unsafe"]);
    if let Some(attribute) = body.attrs.iter().find(names_symbol) {
        let message = "a kernel needs no such attribute: its entry already has its plain name";
        return Err(Error::new_spanned(attribute, message));
    }
    if let Some(attribute) = body.attrs.iter().find(|attribute| is(attribute, &["target_feature"]))
        && !matches!(body.sig.safety, Safety::Unsafe(_))
    {
        let message = "a kernel with `target_feature` must be `unsafe`, since a CPU that lacks the \
                       feature could run it";
        return Err(Error::new_spanned(attribute, message));
    }
    let (inner, mut outer): (_, Vec<_>) = body
        .attrs
        .drain(..)
        .partition(|attribute| is(attribute, &["inline", "cold", "target_feature"]));
    outer.iter_mut().for_each(|attribute| attribute.style = AttrStyle::Outer);
    body.attrs = inner;
    Ok(outer)
}

/// A parameter of the launching function, and the method that adds it to the launch.
fn launch_argument(Param { name, ty, kind }: &Param) -> (TokenStream, TokenStream) {
    let outlives = matches!(ty, Type::ImplTrait(_)).then(|| quote!(+ '__launch));
    match kind {
        Kind::Value => (quote!(#name: #ty #outlives), quote!(__value)),
        Kind::Closure => (quote!(#name: #ty #outlives), quote!(__closure)),
        Kind::Borrowed(_) => {
            (quote!(#name: impl ::warpweft::Arg<'__launch, #ty>), quote!(__arg::<#ty>))
        }
        Kind::Out(element) => (
            quote!(#name: &'__launch mut impl ::warpweft::Writable<#element>),
            quote!(__out::<#element>),
        ),
    }
}

/// The function that runs one thread. It lends the body its parameters from a local, so the body has
/// to accept any lifetime, and no borrow can outlive the launch.
fn entry(name: &Ident, signature: &Signature) -> TokenStream {
    let launch = Ident::new("launch", Span::mixed_site());
    let reader = quote!(::warpweft::__private::describe::Arguments);
    let params = signature.params.iter().zip(&signature.types).enumerate();
    let arguments = params.map(|(index, (param, ty))| match param.kind {
        Kind::Value | Kind::Closure => quote!(#reader::value::<#ty>(&#launch, #index)),
        Kind::Borrowed(_) | Kind::Out(_) => quote!(#reader::borrowed::<#ty>(&#launch, #index)),
    });
    let (generics, bounds) = (&signature.complete.params, &signature.complete.where_clause);
    let declared = names(&signature.declared);
    quote! {
        #[inline(never)]
        unsafe fn __warpweft_entry<#generics>(#launch: *const *const u8) #bounds {
            let #launch = #reader(#launch);
            unsafe { #name::<#(#declared),*>(#(#arguments),*) }
        }
    }
}

/// The function that gives an instance's record, and for a non-generic kernel a static copy of it.
fn record(name: &Ident, signature: &Signature, options: &Options, fingerprint: u64) -> TokenStream {
    let private = quote!(::warpweft::__private);
    let Signature { params, complete, types, .. } = signature;
    let (generics, bounds, arguments) = (&complete.params, &complete.where_clause, names(complete));

    let marker_types: Vec<_> = complete.type_params().map(|param| &param.ident).collect();
    let marker_params = complete.params.iter().zip(&arguments).map(|(param, name)| match param {
        syn::GenericParam::Const(syn::ConstParam { ty, .. }) => quote!(const #name: #ty),
        _ => quote!(#name: ?::core::marker::Sized),
    });
    let marker = quote!(__WarpweftInstance<#(#arguments),*>);
    let instance = if arguments.is_empty() {
        quote!(::core::option::Option::None)
    } else {
        quote!(::core::option::Option::Some(::core::any::type_name::<#marker>))
    };
    let param_records = params.iter().zip(types).map(|(param, ty)| {
        let describe = match param.kind {
            Kind::Value => quote!(value),
            Kind::Closure => quote!(closure),
            Kind::Borrowed(_) | Kind::Out(_) => quote!(borrowed),
        };
        let name = param.name.unraw().to_string();
        quote!(#private::describe::#describe::<#ty>(#name))
    });
    let (text, site, options) =
        (name.unraw().to_string(), crate::site(name.span()), options.record_fields());
    let build_settings = &*fingerprint::BUILD_SETTINGS;
    let fields = quote! {
        id: #private::describe::site_id(&|| ()),
        entry: __warpweft_entry::<#(#arguments),*>,
        instance: #instance,
        name: #private::record::Text::new(#text),
        module: #private::record::Text::new(::core::module_path!()),
        site: #site,
        fingerprint: #fingerprint,
        build_settings: #private::record::Text::new(#build_settings),
        params: #private::record::List::new(const { &[#(#param_records),*] }),
        #options
    };

    let record = quote!(#private::record::KernelRecord);
    let declaration = arguments.is_empty().then(|| {
        quote! {
            #[allow(non_upper_case_globals)]
            static __warpweft_declared: #record =
                #record { magic: #private::record::DECLARED, ..__warpweft_describe() };
        }
    });
    let unnamed = &arguments[signature.declared.params.len()..];
    quote! {
        struct __WarpweftInstance<#(#marker_params),*>(#(::core::marker::PhantomData<#marker_types>),*);

        const fn __warpweft_describe<#generics>() -> #record #bounds {
            #record { magic: #private::record::LAUNCHED, #fields }
        }

        #[inline(always)]
        fn __warpweft_record<#generics>(#(_: &#unnamed),*) -> &'static #record #bounds {
            const { &__warpweft_describe::<#(#arguments),*>() }
        }

        #declaration
    }
}
