//! The examples at the end of `--help`.

/// Formats the section. Each line is shown after `cargo warpweft`.
pub fn examples(lines: &[&str]) -> String {
    let lines = lines.iter().map(|line| format!("\n  cargo warpweft {line}"));
    format!("Examples:{}", String::from_iter(lines))
}
