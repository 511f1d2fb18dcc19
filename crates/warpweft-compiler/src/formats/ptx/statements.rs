//! Splits PTX into tokens and statements, and edits it statement by statement.
//!
//! Every correction of a back end's text is a rule over these statements. An edit leaves all other text
//! as it is.

use std::iter::{self, Peekable};
use std::ops::Range;

/// The directives that end with their line, and have no semicolon.
const LINE_DIRECTIVES: [&str; 5] = [".version", ".target", ".address_size", ".loc", ".file"];

/// Ranges of a text, in order, each with its replacement.
pub(crate) type Edits = Vec<(Range<usize>, String)>;

/// An instruction or a directive. The head of a function is a directive that ends before the body.
pub(crate) struct Statement<'a> {
    /// Where `text` lies in the parsed text.
    pub(crate) range: Range<usize>,
    /// The statement with its semicolon, but without any label.
    pub(crate) text: &'a str,
    /// Such as `@!%p1`, or empty.
    pub(crate) guard: &'a str,
    /// An instruction's opcode, or a directive's first word.
    pub(crate) opcode: &'a str,
    /// A vector or an address is one operand. A directive has none.
    pub(crate) operands: Vec<&'a str>,
}

/// The words, strings and punctuation of PTX, without its comments.
pub(crate) fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    let is_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$' | '%' | '.' | ':');
    iter::from_fn(move || {
        loop {
            text = text.trim_start();
            let end = match text.as_bytes() {
                [b'/', b'/', ..] => text[2..].split_once('\n'),
                [b'/', b'*', ..] => text[2..].split_once("*/"),
                _ => break,
            };
            text = end.map_or("", |(_, rest)| rest);
        }
        let len = match text.chars().next()? {
            '"' => text[1..].find('"').map_or(text.len(), |at| at + 2),
            first if is_word(first) => text.find(|c| !is_word(c)).unwrap_or(text.len()),
            first => first.len_utf8(),
        };
        let token;
        (token, text) = text.split_at(len);
        Some(token)
    })
}

/// Returns the byte offset in `text` of one of its tokens.
pub(crate) fn offset(text: &str, token: &str) -> usize {
    token.as_ptr().addr() - text.as_ptr().addr()
}

/// The part of `text` from one of its tokens to a later one, both included.
fn span<'a>(text: &'a str, first: &str, last: &str) -> &'a str {
    &text[offset(text, first)..offset(text, last) + last.len()]
}

/// The statements of a module or of any part of one. Labels and the braces of blocks are skipped.
pub(crate) fn statements(text: &str) -> impl Iterator<Item = Statement<'_>> {
    let mut tokens = tokens(text).peekable();
    iter::from_fn(move || {
        loop {
            let first = tokens.next()?;
            let is_label = first.ends_with(':') || tokens.next_if_eq(&":").is_some();
            if first.starts_with('.') {
                return Some(directive(text, first, &mut tokens));
            } else if !is_label && !matches!(first, "{" | "}" | ";") {
                return instruction(text, first, &mut tokens);
            }
        }
    })
}

fn directive<'a>(
    text: &'a str,
    first: &'a str,
    tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
) -> Statement<'a> {
    let start = offset(text, first);
    let newline = LINE_DIRECTIVES.contains(&first).then(|| text[start..].find('\n')).flatten();
    let limit = newline.map_or(text.len(), |len| start + len);
    let (mut last, mut is_initialised) = (first, false);
    while last != ";"
        && let Some(token) = tokens.next_if(|&token| {
            offset(text, token) < limit && (is_initialised || !matches!(token, "{" | "}"))
        })
    {
        is_initialised |= token == "=";
        last = token;
    }
    let text = span(text, first, last);
    Statement { range: start..start + text.len(), text, guard: "", opcode: first, operands: vec![] }
}

/// Reads an instruction, unless the text ends before its semicolon.
fn instruction<'a>(
    text: &'a str,
    first: &'a str,
    tokens: &mut impl Iterator<Item = &'a str>,
) -> Option<Statement<'a>> {
    let (guard, opcode) = match first {
        "@" => (span(text, first, tokens.find(|&token| token != "!")?), tokens.next()?),
        _ => ("", first),
    };
    let (mut operands, mut operand, mut depth) = (Vec::new(), None, 0);
    let semicolon = loop {
        match tokens.next()? {
            token @ ";" => break token,
            "," if depth == 0 => operands.extend(operand.take()),
            token => {
                depth += i32::from(matches!(token, "{" | "[" | "("));
                depth -= i32::from(matches!(token, "}" | "]" | ")"));
                operand = Some(span(text, operand.unwrap_or(token), token));
            }
        }
    };
    operands.extend(operand);
    let (start, text) = (offset(text, first), span(text, first, semicolon));
    Some(Statement { range: start..start + text.len(), text, guard, opcode, operands })
}

impl<'a> Statement<'a> {
    pub(crate) fn is_directive(&self) -> bool {
        self.opcode.starts_with('.')
    }

    /// Whether this is the head of a function that is no kernel.
    pub(crate) fn declares_function(&self) -> bool {
        tokens(self.text).any(|word| word == ".func")
    }

    /// The function or variable that a directive declares or defines.
    pub(crate) fn declared_name(&self) -> Option<&'a str> {
        let mut depth = 0;
        let is_name = |&token: &&str| {
            depth += i32::from(token == "(") - i32::from(token == ")");
            depth == 0 && is_name(token)
        };
        self.is_directive().then(|| tokens(self.text).find(is_name))?
    }

    /// The opcode without its modifiers and types.
    pub(crate) fn name(&self) -> &'a str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    /// The last type in the opcode, which is that of the sources.
    pub(crate) fn ty(&self) -> &'a str {
        self.opcode.rsplit('.').next().unwrap_or_default()
    }

    /// The first operand, unless that is an address.
    pub(crate) fn result(&self) -> Option<&'a str> {
        self.operands.first().copied().filter(|operand| !operand.starts_with('['))
    }

    pub(crate) fn sources(&self) -> &[&'a str] {
        self.operands.get(1..).unwrap_or_default()
    }

    /// Whether the result is one of the sources, unchanged.
    pub(crate) fn is_copy(&self) -> bool {
        matches!(self.name(), "mov" | "selp")
    }
}

/// Whether a token is a symbol or a register.
pub(super) fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || "_$%".contains(c))
}

/// The registers, symbols and numbers in an operand.
pub(crate) fn names(operand: &str) -> impl Iterator<Item = &str> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "%_$".contains(c);
    operand.split(move |c| !is_in_name(c)).filter(|name| !name.is_empty())
}

/// Splits a module's text before the head of each function. Inline PTX can close a block at the start of
/// a line, so a brace does not show where one ends.
pub(crate) fn functions(ptx: &str) -> impl Iterator<Item = &str> {
    let is_head = |&start: &usize| {
        [".func", ".entry", ".visible", ".weak"].iter().any(|head| ptx[start..].starts_with(head))
    };
    let heads = ptx.match_indices("\n.").map(|(newline, _)| newline + 1).filter(is_head);
    let mut start = 0;
    heads.chain([ptx.len()]).map(move |end| &ptx[std::mem::replace(&mut start, end)..end])
}

/// Replaces each statement for which `rule` returns a new text.
pub(crate) fn edit(text: &str, mut rule: impl FnMut(&Statement) -> Option<String>) -> String {
    let edit = |statement: Statement| rule(&statement).map(|new| (statement.range, new));
    apply(text, statements(text).filter_map(edit).collect())
}

pub(crate) fn apply(text: &str, edits: Edits) -> String {
    let (mut edited, mut done) = (String::with_capacity(text.len()), 0);
    for (range, replacement) in edits {
        edited.extend([&text[done..range.start], &replacement]);
        done = range.end;
    }
    edited + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = ".version 8.0 // a;
        .global .attribute(.managed) .u8 table[2] = {1, 2};
        .func (.param .b32 result) f(.param .b32 x) { .loc 1 2 3
        $L0: @!%p1 mov.b64 {%r1, %r2}, [%rd1 + 8]; prototype : .callprototype ()_ ();
        { call.uni /* b; */ g, // c;
            (x, y); } ret; }";

    #[test]
    fn statements_may_share_a_line_or_span_several() {
        let show = |statement: Statement| match statement.is_directive() {
            true => format!("{} {}", statement.opcode, statement.declared_name().unwrap_or("-")),
            false => format!("{} {} {:?}", statement.guard, statement.opcode, statement.operands),
        };
        let expected = [
            ".version -",
            ".global table",
            ".func f",
            ".loc -",
            r#"@!%p1 mov.b64 ["{%r1, %r2}", "[%rd1 + 8]"]"#,
            ".callprototype _",
            r#" call.uni ["g", "(x, y)"]"#,
            " ret []",
        ];
        assert_eq!(Vec::from_iter(statements(TEXT).map(show)), expected);
    }

    #[test]
    fn an_edit_leaves_the_other_text_alone() {
        let edited = edit(TEXT, |statement| (statement.name() == "mov").then(|| "exit;".into()));
        assert_eq!(edited, TEXT.replace("@!%p1 mov.b64 {%r1, %r2}, [%rd1 + 8];", "exit;"));
    }
}
