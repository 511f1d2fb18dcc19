//! The start of a source that can be precompiled: its first `#include <...>` lines.

use crate::Source;

pub(super) struct Preamble {
    /// The preamble's lines alone, so that sources which start with the same includes share a precompiled header.
    pub includes: Vec<u8>,
    /// The source with the preamble's lines blanked out.
    pub rest: Vec<u8>,
}

impl Preamble {
    /// Finds the preamble. It ends at the first line that is neither a comment nor the inclusion of a
    /// system header. The user's headers change too often to precompile.
    pub fn of(source: &Source) -> Preamble {
        let is_users = |name: &str| {
            source.headers.contains_key(name)
                || source.include_dirs.iter().any(|dir| dir.join(name).exists())
        };
        let (text, mut at) = (&source.text, 0);
        let mut preamble = Preamble { includes: Vec::new(), rest: text.clone() };
        loop {
            at = text.len() - text[at..].trim_ascii_start().len();
            let here = &text[at..];
            let line = here.split(|&byte| byte == b'\n').next().unwrap_or(here);
            at += match included(line) {
                _ if line.trim_ascii_end().ends_with(b"\\") => break,
                Some(name) if !is_users(name) => {
                    preamble.includes.extend(format!("#include <{name}>\n").bytes());
                    preamble.rest[at..][..line.len()].fill(b' ');
                    line.len()
                }
                _ if here.starts_with(b"//") => line.len(),
                _ if here.starts_with(b"/*") => {
                    match here[2..].windows(2).position(|pair| pair == b"*/") {
                        Some(end) => end + 4,
                        None => break,
                    }
                }
                _ => break,
            };
        }
        preamble
    }
}

/// The header name in a line that is `#include <name>`, optionally followed by a comment.
fn included(line: &[u8]) -> Option<&str> {
    let rest = line.strip_prefix(b"#")?.trim_ascii_start().strip_prefix(b"include")?;
    let rest = rest.trim_ascii_start().strip_prefix(b"<")?;
    let (name, after) = rest.split_at(rest.iter().position(|&byte| byte == b'>')?);
    let after = after[1..].trim_ascii();
    str::from_utf8(name).ok().filter(|_| after.is_empty() || after.starts_with(b"//"))
}

/// Prefixes `text` with a `#line` directive that sets its name in diagnostics and in `__FILE__`.
pub(super) fn named(name: &str, text: &[u8]) -> Vec<u8> {
    let escaped = name.replace('\\', "\\\\").replace('"', "\\\"").replace('?', "\\?");
    [format!("#line 1 \"{escaped}\"\n").as_bytes(), text].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_preamble_ends_at_whatever_could_change_a_header() {
        let includes = |text: &str| {
            let preamble = Preamble::of(&Source::new("a.cu", text).header("mine.h", ""));
            assert_eq!(preamble.rest.len(), text.len());
            String::from_utf8(preamble.includes).unwrap().replace("#include ", "").replace('\n', "")
        };
        assert_eq!(
            includes("/* #include <x>\n */ // y\n # include<a> // z\n\n#include <b>"),
            "<a><b>"
        );
        for end in
            ["#define X", "#include \"c\"", "#include <mine.h>", "// \\", "/*/", "#include <c> /*"]
        {
            assert_eq!(includes(&format!("#include <a>\n{end}\n#include <b>\n")), "<a>", "{end}");
        }
    }
}
