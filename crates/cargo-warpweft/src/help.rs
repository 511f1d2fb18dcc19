//! The examples at the end of `--help`.

/// A section with these command lines, each of which follows `cargo warpweft`.
pub fn examples(lines: &[&str]) -> String {
    let lines = lines.iter().map(|line| format!("\n  cargo warpweft {line}"));
    format!("Examples:{}", String::from_iter(lines))
}
