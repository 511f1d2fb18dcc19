//! The device compiler's diagnostics, in rustc's style and in its JSON.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use warpweft_compiler::Diagnostic;
use warpweft_compiler::log::OrLog;
use warpweft_image::{Key, Source};

/// The `tool` field of Warpweft's JSON messages, which distinguishes them from rustc's.
pub(crate) const TOOL: &str = "warpweft";

/// An error, a warning or a note.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Message {
    pub is_error: bool,
    /// Whether it is information that the user asked for, such as timings.
    pub is_note: bool,
    pub text: String,
    pub source: Option<Source>,
    pub notes: Vec<String>,
    pub help: Option<String>,
    /// The kernel that causes the message. Skipping that kernel removes the message.
    pub kernel: Option<Key>,
}

/// The formatting options for a message.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Style {
    pub colour: bool,
    pub short: bool,
}

impl Message {
    pub fn error(text: impl ToString) -> Self {
        Message { is_error: true, text: text.to_string(), ..Message::default() }
    }

    pub fn timings(timings: &[(String, Duration)]) -> Self {
        let total = ("total".to_owned(), timings.iter().map(|(_, time)| time).sum());
        let line = |(stage, time): &(String, Duration)| {
            format!("\n{:>9.1} ms  {stage}", time.as_secs_f64() * 1e3)
        };
        let lines: String = timings.iter().chain([&total]).map(line).collect();
        Message {
            is_note: true,
            text: format!("the device compiler's stages took{lines}"),
            ..Message::default()
        }
    }

    pub fn from_diagnostic(diagnostic: Diagnostic, is_error: bool) -> Self {
        let Diagnostic { message, source, chain, mut notes, help, kernel, .. } = diagnostic;
        if !chain.is_empty() {
            let frames: String = chain.iter().map(|frame| format!("\n  {frame}")).collect();
            notes.insert(0, format!("the call chain from the kernel is{frames}"));
        }
        Message { is_error, is_note: false, text: message, source, notes, help, kernel }
    }

    /// The message as rustc would print it. Relative paths start at `root`.
    pub fn render(&self, root: &Path, style: Style) -> String {
        let level = if self.is_error {
            Level::ERROR
        } else if self.is_note {
            Level::NOTE
        } else {
            Level::WARNING
        };
        let mut group = annotate_snippets::Group::with_title(level.primary_title(&self.text));
        let excerpt = self.excerpt(root);
        if let Some(Excerpt { source, file, span, .. }) = &excerpt {
            let annotation = AnnotationKind::Primary.span(span.clone());
            group = group.element(Snippet::source(file).path(&source.file).annotation(annotation));
        } else if let Some(source) = &self.source {
            let origin = Origin::path(&source.file).line(source.line as usize);
            group = group.element(origin.char_column(source.column.max(1) as usize));
        }
        let group = group
            .elements(self.notes.iter().map(|note| Level::NOTE.message(note)))
            .elements(self.help.iter().map(|help| Level::HELP.message(help)));
        let renderer = if style.colour { Renderer::styled() } else { Renderer::plain() };
        let end = if style.short { "\n" } else { "\n\n" };
        renderer.short_message(style.short).render(&[group]) + end
    }

    /// The message as `rustc --error-format=json` would print it.
    pub fn to_json(&self, root: &Path, style: Style) -> Value {
        let child = |level: &str, text: &String| {
            json!({
                "message": text, "code": null, "level": level,
                "spans": [], "children": [], "rendered": null,
            })
        };
        let notes = self.notes.iter().map(|note| child("note", note));
        let children: Vec<_> =
            notes.chain(self.help.iter().map(|help| child("help", help))).collect();
        json!({
            "$message_type": "diagnostic",
            "tool": TOOL,
            "message": self.text,
            "code": null,
            "level": if self.is_error { "error" } else if self.is_note { "note" } else { "warning" },
            "spans": Vec::from_iter(self.excerpt(root).map(|excerpt| excerpt.to_json())),
            "children": children,
            "rendered": self.render(root, style),
        })
    }

    fn excerpt(&self, root: &Path) -> Option<Excerpt<'_>> {
        let source = self.source.as_ref()?;
        let file = fs::read_to_string(root.join(&source.file));
        Excerpt::new(source, file.or_log(format_args!("`{}` is not quoted", source.file))?)
    }
}

/// A source location together with the text of its file. Ranges are byte offsets in the file.
struct Excerpt<'a> {
    source: &'a Source,
    file: String,
    line: Range<usize>,
    span: Range<usize>,
}

impl<'a> Excerpt<'a> {
    /// Debug information gives only a start column, so the span covers the Rust path that starts there.
    /// Without a valid column, it covers the whole line.
    fn new(source: &'a Source, file: String) -> Option<Self> {
        let mut lines = file.split_inclusive('\n');
        let before = lines.by_ref().take((source.line as usize).checked_sub(1)?);
        let line_start: usize = before.map(str::len).sum();
        let text = lines.next()?.trim_end();
        let column = (source.column as usize).checked_sub(1);
        let (start, len) = match column.and_then(|column| text.char_indices().nth(column)) {
            Some((start, first)) => {
                let in_path = |c: char| c.is_alphanumeric() || "_:!".contains(c);
                let len = text[start..].find(|c| !in_path(c)).unwrap_or(text.len() - start);
                (start, len.max(first.len_utf8()))
            }
            None => (text.len() - text.trim_start().len(), text.trim_start().len()),
        };
        let line = line_start..line_start + text.len();
        Some(Excerpt { source, span: line.start + start..line.start + start + len, line, file })
    }

    fn to_json(&self) -> Value {
        let column = |offset| self.file[self.line.start..offset].chars().count() + 1;
        let (start, end) = (column(self.span.start), column(self.span.end));
        json!({
            "file_name": self.source.file,
            "byte_start": self.span.start, "byte_end": self.span.end,
            "line_start": self.source.line, "line_end": self.source.line,
            "column_start": start, "column_end": end,
            "is_primary": true,
            "text": [{
                "text": self.file[self.line.clone()],
                "highlight_start": start, "highlight_end": end,
            }],
            "label": null, "expansion": null,
            "suggested_replacement": null, "suggestion_applicability": null,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn underlined(line: u32, column: u32) -> Option<String> {
        let source = Source::new("lib.rs", line, column);
        let file = "fn größe() {\r\n    let ä = fs::read(\"x\");\r\n}";
        Excerpt::new(&source, file.into()).map(|excerpt| excerpt.file[excerpt.span].into())
    }

    #[test]
    fn a_column_counts_letters_and_marks_the_path_there() {
        assert_eq!(underlined(2, 13).unwrap(), "fs::read");
        assert_eq!(underlined(1, 4).unwrap(), "größe");
    }

    #[test]
    fn a_place_that_the_file_lacks_marks_the_line_or_nothing() {
        assert_eq!(underlined(2, 0).unwrap(), "let ä = fs::read(\"x\");");
        assert_eq!(underlined(3, 99).unwrap(), "}");
        assert_eq!((underlined(0, 1), underlined(4, 1)), (None, None));
    }
}
