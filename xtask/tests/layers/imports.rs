//! Lists the paths by which a crate's modules refer to each other.
//!
//! It reads tokens and not syntax, so that it also sees the paths in macros and their arguments.

use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// One module's mention of an item. Both paths start at the crate's root.
pub struct Import {
    pub module: String,
    pub path: String,
}

/// The modules and the imports of the crate whose source is in `root`, less those under `#[cfg(test)]`.
/// An item that the crate's root re-exports is named by where it came from, unless that is another crate.
pub fn imports(root: &Path) -> (Vec<String>, Vec<Import>) {
    let mut reader = Reader { root, modules: Vec::new(), imports: Vec::new(), aliases: Vec::new() };
    reader.read(&[], file(&root.join("lib.rs")));
    let is_own =
        |path: &str| reader.modules.iter().any(|module| path.split("::").next() == Some(module));
    reader.imports.retain_mut(|Import { path, .. }| {
        let (first, rest) = path.split_at(path.find("::").unwrap_or(path.len()));
        // A name can have two origins, such as a trait and its derive macro.
        let origins = reader.aliases.iter().filter(|(_, name)| name == first && !is_own(first));
        let Some((origin, _)) = origins.max_by_key(|(origin, _)| is_own(origin)) else {
            return true;
        };
        *path = format!("{origin}{rest}");
        is_own(origin)
    });
    (reader.modules, reader.imports)
}

struct Reader<'a> {
    root: &'a Path,
    modules: Vec<String>,
    imports: Vec<Import>,
    /// Each path that the crate's root imports, with the name that it binds.
    aliases: Vec<(String, String)>,
}

impl Reader<'_> {
    fn read(&mut self, module: &[String], tokens: TokenStream) {
        let tokens = Vec::from_iter(tokens);
        let mut rest = &tokens[..];
        while let [first, after @ ..] = rest {
            rest = match (word(first).as_str(), after) {
                ("#", [attribute, ..])
                    if attribute.to_string().replace(' ', "") == "[cfg(test)]" =>
                {
                    let is_last =
                        |token| word(token) == ";" || inside(token, Delimiter::Brace).is_some();
                    &after[after.iter().position(is_last).map_or(0, |last| last + 1)..]
                }
                ("pub", [scope, after @ ..]) if inside(scope, Delimiter::Parenthesis).is_some() => {
                    after
                }
                ("mod", [TokenTree::Ident(name), body, after @ ..]) => {
                    let inner = [module, &[name.to_string()]].concat();
                    self.modules.push(inner.join("::"));
                    let body =
                        inside(body, Delimiter::Brace).unwrap_or_else(|| self.source(&inner));
                    self.read(&inner, body);
                    after
                }
                ("use", _) if module.is_empty() => {
                    let (paths, after) = tree(after, Vec::new());
                    self.aliases
                        .extend(paths.into_iter().map(|(path, name)| (path.join("::"), name)));
                    after
                }
                ("crate" | "super" | "self", [colon, second, ..])
                    if word(colon) + &word(second) == "::" =>
                {
                    let (paths, after) = tree(rest, module.to_vec());
                    let import = |(path, _): (Vec<String>, _)| Import {
                        module: module.join("::"),
                        path: path.join("::"),
                    };
                    self.imports.extend(paths.into_iter().map(import));
                    after
                }
                _ => {
                    if let TokenTree::Group(group) = first {
                        self.read(module, group.stream());
                    }
                    after
                }
            };
        }
    }

    fn source(&self, module: &[String]) -> TokenStream {
        let path = self.root.join(module.join("/"));
        let own = path.with_extension("rs");
        file(&if own.exists() { own } else { path.join("mod.rs") })
    }
}

/// Reads a path, or a tree such as `a::{b, c as d}`, that continues `path`. Returns each whole path
/// with the name that it binds, and the tokens that follow.
fn tree(
    mut tokens: &[TokenTree],
    mut path: Vec<String>,
) -> (Vec<(Vec<String>, String)>, &[TokenTree]) {
    while let [first, after @ ..] = tokens {
        if let Some(list) = inside(first, Delimiter::Brace) {
            let list = Vec::from_iter(list);
            let branches =
                list.split(|token| word(token) == ",").filter(|branch| !branch.is_empty());
            return (branches.flat_map(|branch| tree(branch, path.clone()).0).collect(), after);
        }
        match (first, word(first).as_str()) {
            (_, "crate") => path.clear(),
            (_, "super") => drop(path.pop()),
            (_, "self") => {}
            (TokenTree::Ident(_), name) => path.push(name.into()),
            _ => break,
        }
        match after {
            [colon, second, next @ ..] if word(colon) + &word(second) == "::" => tokens = next,
            [keyword, name, next @ ..] if word(keyword) == "as" => {
                return (vec![(path, word(name))], next);
            }
            _ => {
                tokens = after;
                break;
            }
        }
    }
    let name = path.last().cloned().unwrap_or_default();
    (vec![(path, name)], tokens)
}

fn file(path: &Path) -> TokenStream {
    let text =
        fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    text.parse().unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The text of a token that is not a group.
fn word(token: &TokenTree) -> String {
    if matches!(token, TokenTree::Group(_)) { String::new() } else { token.to_string() }
}

fn inside(token: &TokenTree, delimiter: Delimiter) -> Option<TokenStream> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => Some(group.stream()),
        _ => None,
    }
}
