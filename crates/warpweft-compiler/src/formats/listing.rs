//! Cuts self-contained excerpts out of a module's IR text, and hashes them.
//!
//! The text is a list of items: globals, attribute groups and metadata nodes. An excerpt holds the items that
//! some roots lead to, renamed and renumbered in the order in which they are first mentioned. So its text does
//! not depend on what else is in the module, or on how rustc divided the program. Each item is hashed once,
//! which makes an excerpt's hash far cheaper than its text.

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Range;

use hmac_sha256::Hash;

use crate::path::{self, UNIQUE};

/// A module's text, divided into items.
pub(crate) struct Listing {
    text: String,
    /// The target and the named types, which every excerpt starts with.
    header: String,
    items: Vec<Item>,
    /// The index of each global's item, by its name.
    globals: HashMap<String, usize>,
    /// The item that lists the module's flags, which every excerpt has.
    flags: Option<usize>,
}

struct Item {
    label: Label,
    /// Each run of its text, with the item that is mentioned after that run. The first mention is its own label.
    parts: Vec<(Range<usize>, Option<usize>)>,
    /// The items that it needs and does not mention.
    implied: Vec<usize>,
    /// A hash of the label and the runs.
    hash: [u8; 32],
}

/// The rule by which an excerpt names an item.
#[derive(Debug)]
enum Label {
    /// A name that the compiler or the driver may look up, which therefore stays.
    Fixed(String),
    /// The start of a name, which the item's place in the excerpt follows.
    Stem(String),
    /// The item's place in the excerpt, after this sign.
    Number(char),
}

/// A subset of a listing's items that forms a module.
pub(crate) struct Excerpt<'a> {
    listing: &'a Listing,
    order: Vec<usize>,
    /// The place of each item in `order`.
    places: HashMap<usize, usize>,
}

const FLAGS: &str = "!llvm.module.flags";

/// Metadata on inline assembly that holds an offset into the source, which any edit would change.
const SOURCE_OFFSET: &str = ", !srcloc ";

impl Listing {
    /// Parses LLVM's printed IR. Returns `None` if the text refers to an item that it does not define.
    pub(crate) fn new(text: String) -> Option<Listing> {
        let (header, ranges) = divide(&text);
        let mentions = Vec::from_iter(ranges.iter().map(|range| mentions(&text, range.clone())));
        let mut indices = HashMap::new();
        let (mut labels, mut globals, mut flags) = (Vec::new(), HashMap::new(), None);
        for (index, (range, mentions)) in ranges.iter().zip(&mentions).enumerate() {
            let sign = match text.as_bytes()[range.start] {
                b'a' => '#',
                b'!' => '!',
                _ => '@',
            };
            let mut tokens = mentions.iter().map(|token| &text[token.clone()]);
            if text[range.clone()].starts_with(FLAGS) {
                flags = Some(index);
            } else {
                let own = tokens.find(|token| token.starts_with(sign))?;
                indices.insert(own, index);
                if sign == '@' {
                    let name = unquoted(&own[1..]);
                    labels.push(Label::of(&name));
                    globals.insert(name, index);
                    continue;
                }
            }
            labels.push(Label::Number(sign));
        }

        let item = |((range, mentions), label): ((Range<usize>, Vec<Range<usize>>), Label)| {
            let (mut parts, mut start) = (Vec::new(), range.start);
            for token in mentions {
                parts.push(match text[start..token.start].strip_suffix(SOURCE_OFFSET) {
                    Some(run) => (start..start + run.len(), None),
                    None => (start..token.start, Some(*indices.get(&text[token.clone()])?)),
                });
                start = token.end;
            }
            parts.push((start..range.end, None));
            let mut runs = format!("{label:?}");
            for (run, mention) in &parts {
                runs += &text[run.clone()];
                runs += if mention.is_some() { "\0" } else { "" };
            }
            Some(Item { label, parts, implied: Vec::new(), hash: Hash::hash(runs.as_bytes()) })
        };
        let items =
            ranges.into_iter().zip(mentions).zip(labels).map(item).collect::<Option<_>>()?;
        Some(Listing { text, header, items, globals, flags })
    }

    /// Makes each excerpt that has the global `user` have `needed` too.
    pub(crate) fn imply(&mut self, user: &str, needed: &str) {
        if let Some((&user, &needed)) = self.globals.get(user).zip(self.globals.get(needed)) {
            self.items[user].implied.push(needed);
        }
    }

    /// Returns an excerpt of the named globals and their transitive dependencies.
    pub(crate) fn excerpt(&self, roots: &[&str]) -> Excerpt<'_> {
        let roots = roots.iter().filter_map(|&name| self.globals.get(name).copied());
        let (mut order, mut places) = (Vec::new(), HashMap::new());
        let mut add = |order: &mut Vec<usize>, index| {
            places.entry(index).or_insert_with(|| {
                order.push(index);
                order.len() - 1
            });
        };
        roots.chain(self.flags).for_each(|root| add(&mut order, root));
        let mut done = 0;
        while let Some(item) = order.get(done).map(|&index| &self.items[index]) {
            for index in item.mentions().chain(item.implied.iter().copied()) {
                add(&mut order, index);
            }
            done += 1;
        }
        Excerpt { listing: self, order, places }
    }
}

impl Item {
    fn mentions(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().filter_map(|&(_, mention)| mention)
    }
}

impl Label {
    fn of(name: &str) -> Label {
        let stem = name.split(UNIQUE).next().unwrap_or(name);
        if path::is_anonymous(stem) {
            Label::Stem(String::new())
        } else if stem != name || stem.starts_with("_ZN") || stem.starts_with("_R") {
            // Whether a Rust function has the suffix depends on which other code calls it.
            Label::Stem(path::without_hash(stem))
        } else {
            Label::Fixed(name.into())
        }
    }
}

impl Excerpt<'_> {
    /// The new name of a global, if the excerpt has it.
    pub(crate) fn name(&self, global: &str) -> Option<String> {
        self.places.get(self.listing.globals.get(global)?).map(|&place| self.label(place))
    }

    /// The place of a global among the excerpt's items.
    pub(crate) fn place(&self, global: &str) -> Option<usize> {
        self.places.get(self.listing.globals.get(global)?).copied()
    }

    fn label(&self, place: usize) -> String {
        match &self.listing.items[self.order[place]].label {
            Label::Fixed(name) => name.clone(),
            Label::Stem(stem) => format!("{stem}{UNIQUE}{place}"),
            Label::Number(sign) => format!("{sign}{place}"),
        }
    }

    fn items(&self) -> impl Iterator<Item = &Item> {
        self.order.iter().map(|&index| &self.listing.items[index])
    }

    /// Two excerpts have the same hash only if they have the same text.
    pub(crate) fn hash(&self) -> [u8; 32] {
        let mut bytes = self.listing.header.clone().into_bytes();
        for item in self.items() {
            bytes.extend_from_slice(&item.hash);
            for mention in item.mentions() {
                bytes.extend_from_slice(&(self.places[&mention] as u32).to_le_bytes());
            }
        }
        Hash::hash(&bytes)
    }

    /// About how long its text is.
    pub(crate) fn size(&self) -> usize {
        self.items()
            .map(|item| item.parts[item.parts.len() - 1].0.end - item.parts[0].0.start)
            .sum()
    }

    /// The module, as IR text.
    pub(crate) fn text(&self) -> String {
        let spelling = |(place, item): (usize, &Item)| match item.label {
            Label::Number(_) => self.label(place),
            _ => format!("@\"{}\"", escaped(&self.label(place))),
        };
        let labels = Vec::from_iter(self.items().enumerate().map(spelling));
        let (mut text, mut compile_units) = (self.listing.header.clone(), Vec::new());
        for (item, label) in self.items().zip(&labels) {
            for (run, mention) in &item.parts {
                let run = &self.listing.text[run.clone()];
                if run.starts_with(" = distinct !DICompileUnit(") {
                    compile_units.push(label.as_str());
                }
                text += run;
                text += mention.map_or("", |mention| &labels[self.places[&mention]]);
            }
        }
        if !compile_units.is_empty() {
            _ = writeln!(text, "!llvm.dbg.cu = !{{{}}}", compile_units.join(", "));
        }
        text
    }
}

/// The header of a module's text, and the range of each item. Comments and other named metadata are dropped.
fn divide(text: &str) -> (String, Vec<Range<usize>>) {
    let (mut header, mut items, mut start) = (String::new(), Vec::<Range<usize>>::new(), 0);
    let mut is_in_function = false;
    for line in text.split_inclusive('\n') {
        let range = start..start + line.len();
        start = range.end;
        match (line.as_bytes(), items.last_mut()) {
            (line, Some(function)) if is_in_function => {
                function.end = range.end;
                is_in_function = line != b"}\n";
            }
            ([b';' | b'\n', ..], _) => {}
            ([b'@' | b'd' | b'a', ..] | [b'!', b'0'..=b'9', ..], _) => {
                is_in_function = line.starts_with("define");
                items.push(range);
            }
            ([b'!', ..], _) => items.extend(line.starts_with(FLAGS).then_some(range)),
            _ => header += line,
        }
    }
    (header, items)
}

/// The tokens in some of the text that name an item: `@name`, `@"name"`, `#1` and `!1`.
fn mentions(text: &str, Range { start: mut at, end }: Range<usize>) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    // LLVM escapes a quote within a string by its number.
    let past_string = |open: usize| text[open + 1..].find('"').map_or(end, |len| open + len + 2);
    let mut found = Vec::new();
    while at < end {
        let start = at;
        at += 1;
        match bytes[start] {
            b'"' => at = past_string(start),
            b'@' if bytes[at] == b'"' => {
                at = past_string(at);
                found.push(start..at);
            }
            b'@' => {
                while matches!(bytes[at], b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'.' | b'$' | b'-')
                {
                    at += 1;
                }
                found.push(start..at);
            }
            b'#' | b'!' if bytes[at].is_ascii_digit() => {
                while bytes[at].is_ascii_digit() {
                    at += 1;
                }
                found.push(start..at);
            }
            _ => {}
        }
    }
    found
}

/// A global's name, given its spelling.
fn unquoted(spelling: &str) -> String {
    let (mut rest, mut name) = (spelling.trim_matches('"'), Vec::new());
    while let Some((plain, escape)) = rest.split_once('\\') {
        let code = escape.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        name.extend(plain.bytes().chain([code.unwrap_or(b'\\')]));
        rest = escape.get(if code.is_some() { 2 } else { 1 }..).unwrap_or_default();
    }
    name.extend_from_slice(rest.as_bytes());
    String::from_utf8_lossy(&name).into()
}

fn escaped(name: &str) -> String {
    name.replace('\\', "\\5C").replace('"', "\\22")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    const IR: &str = r#"
        @alloc_1f = constant [6 x i8] c"@x \22#0"
        @"größe \22\\" = global ptr @alloc_1f
        define i8 @other() cold { %byte = load i8, ptr @alloc_1f, !range !{i8 0, i8 9}  ret i8 %byte }
        define ptr @_RNvC1a1f.unit3.4() noinline {
          call void asm "", ""(), !srcloc !{i64 1234}
          %loaded = load ptr, ptr @"größe \22\\", !nonnull !{}
          ret ptr %loaded
        }"#;

    fn listing(ir: &str) -> Listing {
        Listing::new(testing::device_module(ir, "sm_75").module.to_string()).unwrap()
    }

    fn cut(ir: &str, root: &str) -> (String, [u8; 32]) {
        let listing = listing(ir);
        let excerpt = listing.excerpt(&[root]);
        (excerpt.text(), excerpt.hash())
    }

    #[test]
    fn an_excerpt_is_a_module_of_what_its_roots_need() {
        let mut listing = listing(IR);
        let excerpt = listing.excerpt(&["_RNvC1a1f.unit3.4"]);
        assert_eq!(excerpt.name("_RNvC1a1f.unit3.4").as_deref(), Some("_RNvC1a1f.unit0"));
        let module = testing::device_module(&excerpt.text(), "sm_75").module;
        let text = module.get("größe \"\\").unwrap().initialiser().unwrap();
        assert_eq!(module.data(text).unwrap().bytes, b"@x \"#0");
        assert!(module.get("other").is_none() && module.verify().is_ok());

        listing.imply("alloc_1f", "other");
        assert!(listing.excerpt(&["_RNvC1a1f.unit3.4"]).text().contains("@\"other\"()"));
    }

    #[test]
    fn an_excerpt_changes_with_its_own_items_and_with_nothing_else() {
        let original = cut(IR, "_RNvC1a1f.unit3.4");
        assert_eq!(cut(&IR.replace(".unit3.4", ""), "_RNvC1a1f"), original);
        let hashed = |hash| {
            let symbol = format!("_ZN1a1f17h{hash}E");
            cut(&IR.replace("_RNvC1a1f.unit3.4", &symbol), &symbol)
        };
        assert_eq!(hashed("0123456789abcdef"), hashed("fedcba9876543210"));
        let changed = |old, new| cut(&IR.replace(old, new), "_RNvC1a1f.unit3.4");
        for (old, new) in [("cold", ""), (", !range !{i8 0, i8 9}", ""), ("1234", "7")] {
            assert_eq!(changed(old, new), original, "{old}");
        }
        assert_eq!(changed("alloc_1f", "alloc_2e"), original);
        for (old, new) in [
            ("noinline", "cold"),
            ("!nonnull", "!noundef"),
            ("@x ", "@y "),
            ("global ptr @alloc_1f", r#"global ptr @"größe \22\\""#),
        ] {
            let (text, hash) = changed(old, new);
            assert!(text != original.0 && hash != original.1, "{old}");
        }
    }
}
