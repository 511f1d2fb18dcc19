//! JSON, for every crate that a user's program links.
//!
//! Those crates must not use `serde_json`. It implements `PartialEq<Value>` for the primitive types, and
//! rustc sees the implementations of indirect dependencies too, so `assert_eq!(6u32, (1..4).sum())` would
//! stop compiling in the user's crate. The library used here has no such implementations. It does not
//! support floats, `char`s, `CString`s, tuple structs of several fields, or maps whose keys are not strings or
//! integers, and it panics on a type that has one.

use std::io::{Error, ErrorKind, Result};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Reads a value.
pub fn from_slice<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json_wasm::from_slice(json).map_err(invalid)
}

/// Writes a value on one line.
pub fn to_vec(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json_wasm::to_vec(value).map_err(invalid)
}

/// Writes a value with each field and element on a line of its own.
pub(crate) fn to_indented(value: &impl Serialize) -> Result<String> {
    let line = serde_json_wasm::to_string(value).map_err(invalid)?;
    let (mut text, mut depth, mut is_quoted) = (String::new(), 0, false);
    let new_line = |depth: usize| format!("\n{}", "  ".repeat(depth));
    let mut letters = line.chars().peekable();
    while let Some(letter) = letters.next() {
        if !is_quoted && matches!(letter, ']' | '}') {
            depth -= 1;
            text += &new_line(depth);
        }
        text.push(letter);
        match letter {
            '"' => is_quoted = !is_quoted,
            '\\' => text.extend(letters.next()),
            _ if is_quoted => {}
            ':' => text.push(' '),
            ',' => text += &new_line(depth),
            '[' | '{' => match letters.next_if(|next| matches!(next, ']' | '}')) {
                Some(end) => text.push(end),
                None => {
                    depth += 1;
                    text += &new_line(depth);
                }
            },
            _ => {}
        }
    }
    Ok(text)
}

fn invalid(cause: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidData, cause.to_string())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn indenting_leaves_strings_and_empty_lists_alone() {
        let value = BTreeMap::from([("a", vec!["[\":,\\", "}"]), ("b", vec![])]);
        let lines =
            ["{", r#"  "a": ["#, r#"    "[\":,\\","#, r#"    "}""#, "  ],", r#"  "b": []"#, "}"];
        assert_eq!(to_indented(&value).unwrap(), lines.join("\n"));
    }

    #[test]
    fn unknown_fields_of_any_kind_are_skipped() {
        #[derive(serde::Deserialize)]
        struct Known {
            last: String,
        }
        let json =
            br#"{"a": -1.5e3, "b": {"c": [null, {"d": "}"}, true]}, "last": "\ud83e\uddf5"}"#;
        assert_eq!(from_slice::<Known>(json).unwrap().last, "\u{1f9f5}");
    }
}
