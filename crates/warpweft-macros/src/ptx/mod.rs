//! `ptx!`.
//!
//! On a GPU the operands go into an array of slots, which an intrinsic takes along with a record of the
//! text. The compiler turns that call into inline assembly, and the array into registers.

mod parse;
mod template;

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::{Error, Expr, ExprLit, Ident, Lit, Result, Type};

pub use parse::Ptx;
use parse::{Kind, Operand};

const OPTIONS: [&str; 5] = ["pure", "nomem", "readonly", "nowait", "nohang"];

pub fn expand(ptx: Ptx) -> Result<TokenStream> {
    check_options(&ptx)?;
    let template = template(&ptx)?;
    let private = quote!(::warpweft::__private);
    let record = record(&ptx, &template);

    let slots = Ident::new("slots", Span::mixed_site());
    let carried =
        ptx.operands.iter().enumerate().map(|(index, operand)| carry(operand, &slots, index));
    let (copies, inputs, outputs): (Vec<_>, Vec<_>, Vec<_>) = carried.collect();
    let count = ptx.operands.len();
    let cpu = ptx.cpu.as_ref().map_or_else(
        || quote!({ ::core::panic!("this `ptx!` needs a GPU: it has no `cpu` body") }),
        |body| quote!(#body),
    );
    // There is no `unsafe` block here: the caller writes it.
    Ok(quote! {
        if #private::intrinsics::target() > 1 {
            #(#copies)*
            let mut #slots: [#private::operand::Slot; #count] = [#(#inputs),*];
            #private::intrinsics::ptx(const { &#record }, (&raw mut #slots).cast());
            #(#outputs)*
        } else #cpu
    })
}

/// The code for one operand: a statement before the slots, its slot, and a statement after the call. The
/// slot of an array holds its address.
fn carry(
    operand: &Operand,
    slots: &Ident,
    index: usize,
) -> (TokenStream, TokenStream, TokenStream) {
    let (slot, nothing) = (quote!(::warpweft::__private::operand::Slot), TokenStream::new);
    let Kind::Register { ty, input, output, in_place } = &operand.kind else {
        return (nothing(), quote!(#slot::EMPTY), nothing());
    };
    let assign = |value| output.as_ref().map_or_else(nothing, |place| quote!(#place = #value;));
    if !is_array(ty) {
        let filled =
            input.as_ref().map_or(quote!(#slot::EMPTY), |value| quote!(#slot::new::<#ty>(#value)));
        return (nothing(), filled, assign(quote!(#slot::get::<#ty>(&#slots[#index]))));
    }
    if *in_place {
        return (nothing(), quote!(#slot::new::<*mut #ty>(&raw mut #output)), nothing());
    }
    let copy = format_ident!("array{index}", span = Span::mixed_site());
    let start = input.as_ref().map_or(quote!(uninit()), |input| quote!(new(#input)));
    (
        quote!(let mut #copy = ::core::mem::MaybeUninit::<#ty>::#start;),
        quote!(#slot::new(&raw mut #copy)),
        assign(quote!(::core::mem::MaybeUninit::assume_init(#copy))),
    )
}

fn is_array(ty: &Type) -> bool {
    match ty {
        Type::Group(group) => is_array(&group.elem),
        _ => matches!(ty, Type::Array(_)),
    }
}

fn check_options(ptx: &Ptx) -> Result<()> {
    if let Some(unknown) =
        ptx.options.iter().find(|option| !OPTIONS.iter().any(|known| option == known))
    {
        let message = "the options are `pure`, `nomem`, `readonly`, `nowait` and `nohang`";
        return Err(Error::new(unknown.span(), message));
    }
    let find = |name| ptx.options.iter().find(|option| *option == name);
    let has_output = ptx
        .operands
        .iter()
        .any(|operand| matches!(operand.kind, Kind::Register { output: Some(_), .. }));
    let (option, message) = match (find("pure"), find("nomem"), find("readonly")) {
        (_, Some(_), Some(option)) => (option, "`nomem` and `readonly` exclude each other"),
        (Some(option), None, None) => (option, "`pure` needs `nomem` or `readonly`"),
        (Some(option), ..) if !has_output => (option, "`pure` needs an output, or it does nothing"),
        _ => return Ok(()),
    };
    Err(Error::new(option.span(), message))
}

/// The template as one expression. A literal one is checked here, and any other by the compiler.
fn template(ptx: &Ptx) -> Result<TokenStream> {
    let lines = &ptx.template;
    let Some(literals) = lines.iter().map(literal).collect::<Option<Vec<_>>>() else {
        return Ok(match lines.as_slice() {
            [expression] => quote!(#expression),
            _ => quote!(::core::concat!(#(#lines, "\n"),*)),
        });
    };
    let text = literals.join("\n");
    let used = template::used_operands(&text, &ptx.operands)
        .map_err(|message| Error::new_spanned(quote!(#(#lines)*), message))?;
    match ptx.operands.iter().zip(used).find(|(_, used)| !used) {
        Some((unused, _)) => Err(Error::new(unused.span, "the template does not use this operand")),
        None => Ok(quote!(#text)),
    }
}

fn literal(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        Expr::Group(group) => literal(&group.expr),
        _ => None,
    }
}

fn record(ptx: &Ptx, template: &TokenStream) -> TokenStream {
    let record = quote!(::warpweft::__private::record);
    let operands = ptx.operands.iter().map(operand_record);
    let arch = ptx.arch.as_ref().map_or(quote!(""), |arch| quote!(#arch));
    let isa = ptx.isa.as_ref().map_or(quote!(0), |isa| quote!(#isa));
    let options = ptx
        .options
        .iter()
        .map(|option| Ident::new(&option.to_string().to_uppercase(), Span::call_site()));
    let site = crate::site(Span::call_site());
    quote! {
        #record::PtxRecord {
            template: #record::Text::new(#template),
            operands: #record::List::new(const { &[#(#operands),*] }),
            arch: #record::Text::new(#arch),
            isa: #isa,
            options: 0 #(| #record::PtxRecord::#options)*,
            site: #site,
        }
    }
}

fn operand_record(operand: &Operand) -> TokenStream {
    let private = quote!(::warpweft::__private);
    let name = operand.name.as_ref().map(Ident::to_string).unwrap_or_default();
    match &operand.kind {
        Kind::Const(value) => quote!(#private::operand::constant(#name, (#value) as i64)),
        Kind::Text(text) => quote!(#private::operand::text(#name, #text)),
        Kind::Register { ty, input, output, .. } => {
            let describe = if is_array(ty) { quote!(registers) } else { quote!(register) };
            let role = match (input, output) {
                (_, None) => quote!(In),
                (None, _) => quote!(Out),
                _ => quote!(InOut),
            };
            quote!(#private::operand::#describe::<#ty>(#name, #private::record::Role::#role))
        }
    }
}
