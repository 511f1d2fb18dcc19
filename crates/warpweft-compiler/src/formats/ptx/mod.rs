//! Reads the declarations of a PTX module.

mod statements;
mod symbols;

use std::collections::HashMap;
use std::iter::Peekable;

use warpweft_image::MemorySpace;

use self::statements::is_name;
pub(crate) use self::statements::{
    Edits, Statement, apply, edit, functions, names, offset, statements, tokens,
};
pub(crate) use self::symbols::{DRIVER_FUNCTIONS, KEYWORDS, identifier};
use super::{Binding, Class, Item, Signature, Slot, Sm, Symbol};

const TRUNCATED: &str = "the PTX is truncated: it ends inside a declaration";

/// A parsed PTX file: its version, target, symbols, function bodies and source files.
pub(crate) struct Ptx<'a> {
    pub(crate) version: &'a str,
    pub(crate) target: Sm,
    pub(crate) symbols: Vec<Symbol>,
    /// Each function's name and the text between its braces.
    pub(crate) bodies: Vec<(&'a str, &'a str)>,
    /// The source files that `.loc` refers to, by number.
    pub(crate) files: Vec<(&'a str, &'a str)>,
}

pub(crate) fn read(text: &str) -> Result<Ptx<'_>, String> {
    let mut tokens = tokens(text).peekable();
    let (Some(".version"), Some(version)) = (tokens.next(), tokens.next()) else {
        return Err("the PTX does not start with `.version`".into());
    };
    let (Some(".target"), Some(target)) = (tokens.next(), tokens.next()) else {
        return Err("the PTX is truncated, or has no `.target` after its `.version`".into());
    };
    let target = Sm::parse(target).ok_or_else(|| format!("unknown architecture `{target}`"))?;
    let mut ptx =
        Ptx { version, target, symbols: Vec::new(), bodies: Vec::new(), files: Vec::new() };
    let mut binding = None;
    while let Some(token) = tokens.next() {
        match token {
            ".visible" => binding = Some(Binding::Strong),
            ".weak" | ".common" => binding = Some(Binding::Weak),
            ".extern" => binding = Some(Binding::Undefined),
            ".entry" | ".func" => {
                let binding = binding.take().unwrap_or(Binding::Local);
                ptx.function(text, &mut tokens, token == ".entry", binding).ok_or(TRUNCATED)?;
            }
            ".global" | ".const" | ".shared" => {
                let binding = binding.take().unwrap_or(Binding::Local);
                ptx.variable(&mut tokens, token, binding).ok_or(TRUNCATED)?;
            }
            ".file" => {
                let (number, name) = tokens.next().zip(tokens.next()).ok_or(TRUNCATED)?;
                ptx.files.push((number, name.trim_matches('"')));
            }
            "{" => _ = close(&mut tokens).ok_or(TRUNCATED)?,
            _ => {}
        }
    }
    ptx.drop_unused_declarations(text);
    if binding.is_some() { Err(TRUNCATED.into()) } else { Ok(ptx) }
}

impl<'a> Ptx<'a> {
    /// A declaration needs nothing from outside if it is a forward one, or if nothing mentions it.
    fn drop_unused_declarations(&mut self, text: &str) {
        let undefined = self.symbols.iter().filter(|symbol| symbol.is_undefined());
        let mut mentions: HashMap<_, _> =
            undefined.map(|symbol| (symbol.name.clone(), 0)).collect();
        self.symbols
            .iter()
            .filter(|symbol| !symbol.is_undefined())
            .for_each(|symbol| _ = mentions.remove(&symbol.name));
        for token in tokens(text) {
            mentions.get_mut(token).into_iter().for_each(|count| *count += 1);
        }
        self.symbols
            .retain(|symbol| !symbol.is_undefined() || mentions.get(&symbol.name) > Some(&1));
    }

    fn function(
        &mut self,
        text: &'a str,
        tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
        is_kernel: bool,
        binding: Binding,
    ) -> Option<()> {
        if tokens.next_if_eq(&".attribute").is_some() {
            tokens.find(|&token| token == ")")?;
            tokens.next_if_eq(&")");
        }
        let result = slots(tokens)?.pop();
        let name = tokens.next()?;
        let params = slots(tokens)?;
        let end = tokens.find(|&token| token == "{" || token == ";")?;
        if end == "{" {
            self.bodies.push((name, &text[offset(text, end) + 1..offset(text, close(tokens)?)]));
        }
        let item = match is_kernel {
            true => Item::Kernel(params),
            false => Item::Function(Some(Signature { params, result })),
        };
        let binding = if end == "{" { binding } else { Binding::Undefined };
        self.symbols.push(Symbol { name: name.into(), binding, item });
        Some(())
    }

    fn variable(
        &mut self,
        tokens: &mut impl Iterator<Item = &'a str>,
        space: &str,
        binding: Binding,
    ) -> Option<()> {
        let mut head = Vec::new();
        loop {
            match tokens.next()? {
                "=" => break tokens.find(|&token| token == ";").map(drop)?,
                ";" => break,
                token => head.push(token),
            }
        }
        let space = match space {
            ".shared" => return Some(()),
            ".const" => MemorySpace::Constant,
            _ if head.contains(&".managed") => MemorySpace::Managed,
            _ => MemorySpace::Global,
        };
        let (name, Slot { size, align, .. }) = declaration(&head)?;
        let item = Item::Variable { space, size, align };
        self.symbols.push(Symbol { name: name.into(), binding, item });
        Some(())
    }
}

/// The brace that closes one that was just read.
fn close<'a>(tokens: &mut impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut depth = 1;
    tokens.find(|&token| {
        depth += i32::from(token == "{") - i32::from(token == "}");
        depth == 0
    })
}

/// A list of parameters in parentheses, if one comes next.
fn slots<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Option<Vec<Slot>> {
    if tokens.next_if_eq(&"(").is_none() {
        return Some(Vec::new());
    }
    let list: Vec<_> = tokens.by_ref().take_while(|&token| token != ")").collect();
    let params = list.split(|&token| token == ",").filter(|words| !words.is_empty());
    params.map(|words| Some(declaration(words)?.1)).collect()
}

/// The name and layout in such words as `.align 4 .b8 table [ 16 ]`.
pub(crate) fn declaration<'a>(words: &[&'a str]) -> Option<(&'a str, Slot)> {
    let (before, after) = words.split_at(words.iter().position(|word| is_name(word))?);
    let parts = || before.iter().flat_map(|word| word.split('.'));
    let bits = |part: &str| part.strip_prefix(['b', 's', 'u', 'f'])?.parse::<u64>().ok();
    let lanes = parts().find_map(|part| part.strip_prefix('v')?.parse().ok()).unwrap_or(1);
    let element = (parts().find_map(bits).unwrap_or(64) / 8).saturating_mul(lanes);
    let lengths =
        after.windows(2).filter(|pair| pair[0] == "[").map(|pair| pair[1].parse().unwrap_or(0));
    let size = lengths.fold(element, u64::saturating_mul);
    // After `.ptr`, an alignment is that of what the parameter points at.
    let stated =
        parts().take_while(|&part| part != "ptr").skip_while(|&part| part != "align").nth(1);
    let align = Some(stated.and_then(|align| align.parse().ok()).unwrap_or(element));
    let class = if after.contains(&"[") { Class::Aggregate } else { Class::Bits };
    Some((after[0], Slot { class, size, align }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = r#"// .entry commented(
        .version 8.0 .target sm_90a, debug .address_size 64
        .extern .func (.param .b32 r) sine(.param .b32 x);
        .extern .func unused();
        .visible .func later(.param .align 4 .b8 s[12]);
        .visible .global .attribute(.managed) .align 8 .u32 grid[2][3] = {{1,2,3},{4,5,6}};
        .extern .shared .b8 dynamic[];
        .weak .entry k(.param .u64 .ptr .global .align 4 p, .param .u8 c) .maxntid 32, 1, 1 { { } ret; }
        .visible .func later(.param .align 4 .b8 s[12]) { /* } */ call sine; }"#;

    #[test]
    fn every_form_of_declaration_is_read() {
        let ptx = read(TEXT).unwrap();
        let show =
            |symbol: &Symbol| format!("{:?} {}: {}", symbol.binding, symbol.name, symbol.item);
        assert_eq!((ptx.version, ptx.target.to_string().as_str()), ("8.0", "sm_90a"));
        assert_eq!(
            ptx.symbols.iter().map(show).collect::<Vec<_>>(),
            [
                "Undefined sine: fn(b32) -> b32",
                "Strong grid: 24 bytes of managed memory",
                "Weak k: kernel(b64, b8)",
                "Strong later: fn(struct of 12 bytes aligned to 4)",
            ]
        );
    }

    #[test]
    fn a_cut_inside_a_declaration_is_found() {
        let start = TEXT.find(".weak").unwrap() + ".weak".len();
        for len in start..TEXT.find("ret; }").unwrap() + "ret; ".len() {
            assert!(read(&TEXT[..len]).is_err(), "cut at {len}");
        }
    }
}
