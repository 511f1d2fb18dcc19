//! Expands `warpweft_python`'s `#[function]`.
//!
//! The function stays as it is, with a lifetime for its tensors. Beside it goes a type of the same name, which
//! describes each instance of the function and can run it on a call's arguments.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Error, Expr, FnArg, GenericArgument, GenericParam, Ident, ItemFn, Lifetime, Lit, Meta, Pat,
    PatType, PathArguments, PathSegment, Result, ReturnType, Token, Type, TypeReference, UnOp,
    parse_quote,
};

/// The types that borrow from a call, though they may be written without a lifetime.
const BORROWING_TYPES: [&str; 3] = ["Caller", "Tensor", "TensorMut"];

/// `T = [f32, bf16]`: the arguments that a generic parameter is exported for.
struct Choices {
    name: Ident,
    arguments: Punctuated<GenericArgument, Token![,]>,
}

impl Parse for Choices {
    fn parse(input: ParseStream) -> Result<Self> {
        let name = input.parse()?;
        let list;
        input.parse::<Token![=]>()?;
        syn::bracketed!(list in input);
        Ok(Choices { name, arguments: Punctuated::parse_separated_nonempty(&list)? })
    }
}

/// A parameter that Python passes.
struct Parameter {
    name: String,
    ty: Type,
    /// As a Python literal.
    default: Option<String>,
}

pub fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let choices = Punctuated::<Choices, Token![,]>::parse_terminated.parse2(options)?;
    let mut function: ItemFn = syn::parse2(item)?;
    let instances = instances(&function, &Vec::from_iter(choices))?;
    let lifetime = name_lifetime(&mut function)?;

    let takes_caller = function.sig.inputs.first().is_some_and(is_caller);
    let inputs = function.sig.inputs.iter_mut().skip(takes_caller.into());
    let parameters = inputs.map(Parameter::take).collect::<Result<Vec<_>>>()?;
    if let Some(pair) =
        parameters.windows(2).find(|pair| pair[0].default.is_some() && !pair[1].may_be_omitted())
    {
        let message = format!(
            "`{}` needs a default, since `{}` before it has one",
            pair[1].name, pair[0].name
        );
        return Err(Error::new_spanned(&pair[1].ty, message));
    }

    let (vis, ident, generics) = (&function.vis, &function.sig.ident, &function.sig.generics);
    let (name, doc, where_clause) =
        (ident.unraw().to_string(), doc(&function), &generics.where_clause);
    let own = Vec::from_iter(generics.params.iter().filter_map(generic_name));
    let result = match &function.sig.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, ty) => ty.to_token_stream(),
    };
    let library = quote!(::warpweft_python);
    let [caller, values] = ["caller", "values"].map(|name| Ident::new(name, Span::mixed_site()));
    let as_parameter =
        |ty: &Type| quote_spanned!(ty.span()=> <#ty as #library::Parameter<#lifetime>>);
    let as_returned = quote_spanned!(result.span()=> <#result as #library::Returned>);
    let types = parameters.iter().map(|parameter| as_parameter(&parameter.ty));
    let arguments = parameters.iter().enumerate().map(|(index, Parameter { name, ty, .. })| {
        let ty = as_parameter(ty);
        quote!(unsafe { #ty::from_value(&#values[#index], #name, #caller) }?)
    });
    let first = takes_caller.then(|| quote!(#caller,));
    let names = parameters.iter().map(|parameter| &parameter.name);
    let defaults = parameters.iter().map(|parameter| match &parameter.default {
        Some(literal) => quote!(::core::option::Option::Some(#literal)),
        None => quote!(::core::option::Option::None),
    });

    Ok(quote! {
        #function

        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code)]
        #vis struct #ident {}

        const _: () = {
            // SAFETY of each `unsafe` block: `Overload::run` is given the arguments of the caller's call.
            unsafe fn __run #generics(
                #caller: &#library::Caller<#lifetime>,
                #values: &#lifetime [#library::__private::Value],
            ) -> #library::Result<#library::__private::Value> #where_clause {
                #as_returned::into_value(#ident::<#(#own),*>(#first #(#arguments),*), #caller)
            }

            #[allow(clippy::extra_unused_lifetimes)]
            const fn __overload #generics() -> #library::__private::Overload #where_clause {
                #library::__private::Overload {
                    parameters: const { &[#(#types::TYPE),*] },
                    result: #as_returned::TYPE,
                    run: __run::<#(#own),*>,
                }
            }

            impl #library::__private::Exported for #ident {
                const FUNCTION: #library::__private::Function = #library::__private::Function {
                    name: #name,
                    doc: ::core::concat!(#(#doc, "\n"),*),
                    parameters: &[#(#names),*],
                    defaults: &[#(#defaults),*],
                    overloads: &[#(__overload::<#(#instances),*>()),*],
                };
            }
        };
    })
}

fn generic_name(parameter: &GenericParam) -> Option<&Ident> {
    match parameter {
        GenericParam::Type(parameter) => Some(&parameter.ident),
        GenericParam::Const(parameter) => Some(&parameter.ident),
        GenericParam::Lifetime(_) => None,
    }
}

/// The generic arguments of each instance: every combination of the choices.
fn instances(function: &ItemFn, choices: &[Choices]) -> Result<Vec<Vec<GenericArgument>>> {
    let own = Vec::from_iter(function.sig.generics.params.iter().filter_map(generic_name));
    if let Some(Choices { name, .. }) = choices.iter().find(|choices| !own.contains(&&choices.name))
    {
        return Err(Error::new_spanned(
            name,
            format!("the function has no generic parameter `{name}`"),
        ));
    }
    own.into_iter().try_fold(vec![Vec::new()], |instances, name| {
        let message =
            format!("list the types to export, as in `#[function({name} = [f32, bf16])]`");
        let choices = choices
            .iter()
            .find(|choices| choices.name == *name)
            .ok_or_else(|| Error::new_spanned(name, message))?;
        let extended = |instance: Vec<GenericArgument>| {
            choices
                .arguments
                .iter()
                .map(move |argument| [&instance[..], std::slice::from_ref(argument)].concat())
        };
        Ok(instances.into_iter().flat_map(extended).collect())
    })
}

/// Gives one lifetime to all that the signature borrows from a call, so that a tensor can be returned.
fn name_lifetime(function: &mut ItemFn) -> Result<Lifetime> {
    struct Namer(Lifetime);

    impl VisitMut for Namer {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            if lifetime.ident == "_" {
                *lifetime = self.0.clone();
            }
        }

        fn visit_type_reference_mut(&mut self, reference: &mut TypeReference) {
            if !is_named(&reference.elem, "Caller") {
                reference.lifetime.get_or_insert_with(|| self.0.clone());
            }
            visit_mut::visit_type_reference_mut(self, reference);
        }

        fn visit_path_segment_mut(&mut self, segment: &mut PathSegment) {
            let lifetime = &self.0;
            match &mut segment.arguments {
                _ if !BORROWING_TYPES.iter().any(|name| segment.ident == name) => {}
                PathArguments::AngleBracketed(list)
                    if !matches!(list.args.first(), Some(GenericArgument::Lifetime(_))) =>
                {
                    list.args.insert(0, parse_quote!(#lifetime));
                }
                none @ PathArguments::None => {
                    *none = PathArguments::AngleBracketed(parse_quote!(<#lifetime>))
                }
                _ => {}
            }
            visit_mut::visit_path_segment_mut(self, segment);
        }
    }

    let signature = &mut function.sig;
    if let Some(token) = signature.asyncness {
        return Err(Error::new_spanned(token, "a Python function cannot be `async`"));
    }
    let declared =
        signature.generics.lifetimes().next().map(|parameter| parameter.lifetime.clone());
    let mut namer = Namer(declared.clone().unwrap_or_else(|| parse_quote!('call)));
    signature.inputs.iter_mut().for_each(|input| namer.visit_fn_arg_mut(input));
    namer.visit_return_type_mut(&mut signature.output);
    let Namer(lifetime) = namer;
    if declared.is_none() {
        signature.generics.params.insert(0, parse_quote!(#lifetime));
        function.attrs.push(
            parse_quote!(#[allow(clippy::needless_lifetimes, clippy::extra_unused_lifetimes)]),
        );
    }
    Ok(lifetime)
}

fn is_named(ty: &Type, name: &str) -> bool {
    match ty {
        Type::Group(group) => is_named(&group.elem, name),
        Type::Path(ty) => ty.path.segments.last().is_some_and(|last| last.ident == name),
        _ => false,
    }
}

fn is_caller(input: &FnArg) -> bool {
    matches!(input, FnArg::Typed(PatType { ty, .. })
        if matches!(&**ty, Type::Reference(reference) if is_named(&reference.elem, "Caller")))
}

fn doc(function: &ItemFn) -> Vec<&Expr> {
    let lines = function.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    lines.filter_map(|line| Some(&line.meta.require_name_value().ok()?.value)).collect()
}

impl Parameter {
    /// Reads a parameter, and removes its `#[default]`.
    fn take(input: &mut FnArg) -> Result<Parameter> {
        let FnArg::Typed(PatType { attrs, pat, ty, .. }) = input else {
            return Err(Error::new_spanned(
                input,
                "a Python function is a free function, and takes no `self`",
            ));
        };
        let Pat::Ident(pattern) = &**pat else {
            return Err(Error::new_spanned(
                pat,
                "Python needs a name for each parameter, and not a pattern",
            ));
        };
        let default = attrs.extract_if(.., |attribute| attribute.path().is_ident("default")).next();
        let default = default.map(|attribute| match &attribute.meta {
            Meta::NameValue(pair) => python_literal(&pair.value),
            _ => python_literal(&attribute.parse_args()?),
        });
        Ok(Parameter {
            name: pattern.ident.unraw().to_string(),
            ty: (**ty).clone(),
            default: default.transpose()?,
        })
    }

    fn may_be_omitted(&self) -> bool {
        self.default.is_some() || is_named(&self.ty, "Option")
    }
}

fn python_literal(value: &Expr) -> Result<String> {
    let refusal = || {
        Error::new_spanned(
            value,
            "a default is a literal number, `bool` or string, or an array of numbers",
        )
    };
    Ok(match value {
        Expr::Group(group) => python_literal(&group.expr)?,
        Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
            format!("-{}", python_literal(&unary.expr)?)
        }
        Expr::Array(array) => {
            format!(
                "[{}]",
                array.elems.iter().map(python_literal).collect::<Result<Vec<_>>>()?.join(", ")
            )
        }
        Expr::Lit(literal) => match &literal.lit {
            Lit::Bool(value) => if value.value { "True" } else { "False" }.into(),
            Lit::Int(value) => value.base10_parse::<u128>()?.to_string(),
            Lit::Float(value) => format!("{:?}", value.base10_parse::<f64>()?),
            Lit::Str(text) => {
                let escape = |c: char| match c {
                    ' '..='~' if c != '"' && c != '\\' => c.to_string(),
                    _ => format!("\\U{:08x}", u32::from(c)),
                };
                format!("\"{}\"", String::from_iter(text.value().chars().map(escape)))
            }
            _ => return Err(refusal()),
        },
        _ => return Err(refusal()),
    })
}
