//! PTX and SASS as text: the instruction mix, and listings with the source's lines.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::process::Command;

use crate::emit::original_path;
use crate::formats::ptx;
use crate::toolkit::Tools;

/// A cubin's SASS, from the toolkit's nvdisasm.
pub(super) fn disassemble(cubin: &[u8], tools: &Tools) -> Result<String, String> {
    let toolkit = tools.toolkit("nvdisasm").map_err(|error| error.to_string())?;
    let missing = "the CUDA toolkit has no nvdisasm; run `cargo warpweft setup`";
    let program = toolkit.program("nvdisasm").ok_or(missing)?;
    let run = || {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(cubin)?;
        Command::new(program).args(["--print-code", "--print-line-info"]).arg(file.path()).output()
    };
    let output = run().map_err(|error| format!("cannot run nvdisasm: {error}"))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => {
            Err(format!("nvdisasm failed: {}", String::from_utf8_lossy(&output.stderr).trim()))
        }
    }
}

/// Each function's name and text in some SASS.
pub(super) fn functions(sass: &str) -> Vec<(&str, &str)> {
    let bodies = sass.split("\n.text.").skip(1).filter_map(|rest| rest.split_once(":\n"));
    bodies.map(|(name, body)| (name, body.split("\n//-----").next().unwrap_or(body))).collect()
}

fn count<'a>(names: impl Iterator<Item = &'a str>) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for name in names.filter_map(|name| name.split(['.', ';']).next()) {
        *counts.entry(name.into()).or_default() += 1;
    }
    counts
}

pub(super) fn sass_mix(body: &str) -> BTreeMap<String, u64> {
    let instructions =
        body.lines().filter_map(|line| line.trim().strip_prefix("/*")?.split_once("*/"));
    let names = instructions
        .filter_map(|(_, text)| text.split_whitespace().find(|word| !word.starts_with('@')));
    count(names.filter(|name| !name.starts_with("NOP")))
}

/// The bytes moved by the `STL` or `LDL` instructions that nvdisasm marks as spills.
pub(super) fn spilled(body: &str, instruction: &str) -> u64 {
    let words =
        body.lines().filter(|line| line.contains("SpillRefill")).flat_map(str::split_whitespace);
    let size = |name: &str| name.split('.').find_map(|bits| bits.parse().ok()).unwrap_or(32u64) / 8;
    words.filter(|word| word.starts_with(instruction)).map(size).sum()
}

pub(super) fn ptx_mix(body: &str) -> BTreeMap<String, u64> {
    let instructions = ptx::statements(body).filter(|statement| !statement.is_directive());
    count(instructions.map(|instruction| instruction.name()))
}

/// The file's number and the line of a `.loc`.
fn location(line: &str) -> Option<(&str, &str)> {
    let mut words = line.split_whitespace();
    words.next().filter(|&word| word == ".loc").and(words.next().zip(words.next()))
}

/// Each function of some PTX, with the source's lines.
pub(super) fn ptx(text: &str) -> Vec<(String, String)> {
    let Ok(ptx) = ptx::read(text) else { return Vec::new() };
    let place = |line| {
        let (number, line) = location(line)?;
        Some((ptx.files.iter().find(|file| file.0 == number)?.1, line))
    };
    annotate(&ptx.bodies, place)
}

/// Each function of some SASS, with the source's lines.
pub(super) fn sass(text: &str) -> Vec<(String, String)> {
    annotate(&functions(text), |line| {
        let (file, rest) = line.trim().strip_prefix("//## File \"")?.split_once("\", line ")?;
        Some((file, rest.split_whitespace().next()?))
    })
}

/// Decodes a file's name from PTX, which writes each non-ASCII byte as a backslash and three octal digits.
fn unescaped(name: &str) -> String {
    let mut parts = name.split('\\');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(part[3..].bytes())),
            None => bytes.extend(b"\\".iter().chain(part.as_bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into()
}

/// Replaces each line that `place` reads as a file and a line number by a comment that quotes it.
fn annotate<'a>(
    bodies: &[(&str, &'a str)],
    place: impl Fn(&'a str) -> Option<(&'a str, &'a str)>,
) -> Vec<(String, String)> {
    let mut sources = HashMap::new();
    let mut quote = |file: &str, number: &str| {
        let file = unescaped(file);
        let file = &if std::path::Path::new(&file).exists() { file } else { original_path(&file) };
        let read = || std::path::Path::new(file).is_file().then(|| std::fs::read(file).ok())?;
        let source = sources
            .entry(file.clone())
            .or_insert_with(|| String::from_utf8_lossy(&read().unwrap_or_default()).into_owned());
        let line = number
            .parse::<usize>()
            .ok()
            .and_then(|number| source.lines().nth(number.checked_sub(1)?));
        format!("// {file}:{number}  {}", line.unwrap_or_default().trim())
    };
    let listing = |&(name, body): &(&str, &'a str)| {
        let (mut last, mut lines) = (None, Vec::new());
        for line in body.lines().filter(|line| !line.trim().is_empty()) {
            match place(line) {
                None => lines.push(line.trim_end().to_owned()),
                Some(at) if at.1 == "0" || last.replace(at) == Some(at) => {}
                Some((file, number)) => lines.push(quote(file, number).trim_end().to_owned()),
            }
        }
        (name.to_owned(), lines.join("\n"))
    };
    bodies.iter().map(listing).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_instructions_are_counted() {
        let body = ".reg .b32 %r<2>;\n.loc 1 2 3\nld.param.b32 %r1, [p]; $L0: @!%p1 bra $L0;\n\
                    { mov.b64 {%r1, %r2}, %rd1; } // add.s32;\n@%p2 ld.global.nc.b32 %r1, [%rd1];";
        let mix: Vec<_> = ptx_mix(body).into_iter().collect();
        assert_eq!(mix, [("bra".into(), 1), ("ld".into(), 2), ("mov".into(), 1)]);
    }
}
