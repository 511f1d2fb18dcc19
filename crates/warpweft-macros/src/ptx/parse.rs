//! The syntax of `ptx!`.

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Block, Error, Expr, Ident, Result, Token, Type, parenthesized, token};

pub struct Ptx {
    /// The lines of the template.
    pub template: Vec<Expr>,
    pub operands: Vec<Operand>,
    pub options: Vec<Ident>,
    pub arch: Option<Expr>,
    pub isa: Option<Expr>,
    pub cpu: Option<Block>,
}

pub struct Operand {
    pub name: Option<Ident>,
    pub span: Span,
    pub kind: Kind,
}

pub enum Kind {
    /// `in`, `out` or `inout`.
    Register {
        ty: Box<Type>,
        input: Option<Box<Expr>>,
        output: Option<Box<Expr>>,
        /// Whether the operand is an `inout` with one place.
        in_place: bool,
    },
    Const(Box<Expr>),
    Text(Box<Expr>),
}

impl Parse for Ptx {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut ptx = Ptx {
            template: vec![input.parse()?],
            operands: Vec::new(),
            options: Vec::new(),
            arch: None,
            isa: None,
            cpu: None,
        };
        while !input.is_empty() {
            input.parse::<Token![,]>()?;
            if !input.is_empty() {
                ptx.parse_argument(input)?;
            }
        }
        Ok(ptx)
    }
}

impl Ptx {
    fn parse_argument(&mut self, input: ParseStream) -> Result<()> {
        if input.peek(syn::LitStr) && self.operands.is_empty() {
            self.template.push(input.parse()?);
            return Ok(());
        }
        let word = input.call(Ident::parse_any).map_err(|error| expected_operand(error.span()))?;
        if input.parse::<Option<Token![=]>>()?.is_none() {
            if word == "options" {
                let list;
                parenthesized!(list in input);
                self.options.extend(Punctuated::<Ident, Token![,]>::parse_terminated(&list)?);
                return Ok(());
            }
            if self.operands.iter().any(|operand| operand.name.is_some()) {
                return Err(Error::new(word.span(), "positional operands come before named ones"));
            }
            self.operands.push(Operand {
                name: None,
                span: word.span(),
                kind: kind(&word, input)?,
            });
            return Ok(());
        }
        let repeated = match word.to_string().as_str() {
            "arch" => self.arch.replace(input.parse()?).is_some(),
            "isa" => self.isa.replace(input.parse()?).is_some(),
            "cpu" => self.cpu.replace(input.parse()?).is_some(),
            _ => {
                let repeated =
                    self.operands.iter().any(|operand| operand.name.as_ref() == Some(&word));
                let role =
                    input.call(Ident::parse_any).map_err(|error| expected_operand(error.span()))?;
                let kind = kind(&role, input)?;
                self.operands.push(Operand { name: Some(word.clone()), span: word.span(), kind });
                repeated
            }
        };
        if repeated {
            Err(Error::new(word.span(), format!("`{word}` is given twice")))
        } else {
            Ok(())
        }
    }
}

/// Parses what follows an operand's `role`.
fn kind(role: &Ident, input: ParseStream) -> Result<Kind> {
    let (reads, writes) = match role.to_string().as_str() {
        "const" => return Ok(Kind::Const(input.parse()?)),
        "text" => return Ok(Kind::Text(input.parse()?)),
        "in" => (true, false),
        "out" => (false, true),
        "inout" => (true, true),
        _ => return Err(expected_operand(role.span())),
    };
    if !input.peek(token::Paren) {
        return Err(Error::new(
            role.span(),
            format!("give the operand's type, as in `{role}(u32)`"),
        ));
    }
    let ty;
    parenthesized!(ty in input);
    let (ty, first) = (ty.parse()?, input.parse::<Box<Expr>>()?);
    let is_split = reads && writes && input.parse::<Option<Token![=>]>>()?.is_some();
    let place = if is_split { input.parse()? } else { first.clone() };
    let (input, output) = (reads.then_some(first), writes.then_some(place));
    Ok(Kind::Register { ty, input, output, in_place: reads && writes && !is_split })
}

fn expected_operand(span: Span) -> Error {
    let message = "expected an operand (`in(T) value`, `out(T) place`, `inout(T) place`, `const value`, \
                   `text value`), `options(..)`, `arch = ..`, `isa = ..` or `cpu = { .. }`";
    Error::new(span, message)
}
