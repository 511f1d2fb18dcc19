//! The names that a symbol can have in PTX.

/// The names that ptxas refuses as symbols. PTX's other keywords start with a dot or a percent sign, or are
/// instructions, whose names are not reserved.
pub(crate) const KEYWORDS: [&str; 6] =
    ["_", "A7", "WARP_SZ", "__cuda_dummy_entry__", "function_name", "inlined_at"];

/// The functions that the driver defines when it loads the code.
pub(crate) const DRIVER_FUNCTIONS: [&str; 4] = ["malloc", "free", "vprintf", "__assertfail"];

/// Joins the words of `text` into a PTX identifier. A non-ASCII letter becomes its code point.
pub(crate) fn identifier(text: &str) -> String {
    let letter =
        |c: char| if c.is_ascii() { c.to_string() } else { format!("u{:04x}", u32::from(c)) };
    let words = text.split(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_');
    let words =
        words.filter(|word| !word.is_empty()).map(|word| word.chars().map(letter).collect());
    words.collect::<Vec<String>>().join("_")
}
