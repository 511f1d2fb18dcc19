//! From what the source calls a kernel or a variable to its symbol.

use cpp_demangle::{DemangleOptions, Symbol};
use warpweft_compiler::inspect::Entity;

use crate::error::{Error, Result};

/// The most candidates that an error lists.
const LISTED: usize = 20;

#[derive(Debug)]
pub(super) struct Names {
    source: String,
    all: Vec<Named>,
}

#[derive(Debug)]
struct Named {
    symbol: String,
    is_kernel: bool,
    /// Its full name and its parameters.
    signature: String,
    /// The ways to write it in full. The first is its name alone.
    spellings: Vec<Tokens>,
}

type Tokens = Vec<String>;

impl Names {
    pub fn new(source: &str, entities: &[Entity], instances: &[(String, String)]) -> Names {
        let named = |Entity { symbol, is_kernel }: &Entity| {
            let options = DemangleOptions::new().no_return_type();
            let [signature, name] = [options, options.no_params()].map(|it| demangled(symbol, &it));
            let asked = instances.iter().filter(|it| it.1 == *symbol).map(|it| tokens(&it.0));
            let (name, signature_tokens) = (tokens(&name), tokens(&signature));
            let own = [name.clone(), without_arguments(&name), signature_tokens, tokens(symbol)];
            let spellings = own.into_iter().chain(asked).collect();
            Named { symbol: symbol.clone(), is_kernel: *is_kernel, signature, spellings }
        };
        // The compiler's own data has names that C++ cannot.
        let mut all: Vec<_> =
            entities.iter().filter(|it| !it.symbol.contains('$')).map(named).collect();
        all.sort_by(|a, b| a.signature.cmp(&b.signature));
        Names { source: source.into(), all }
    }

    pub fn signatures(&self, of_kernels: bool) -> impl Iterator<Item = &str> {
        self.all.iter().filter(move |it| it.is_kernel == of_kernels).map(|it| it.signature.as_str())
    }

    pub fn find(&self, name: &str, is_kernel: bool) -> Result<&str> {
        let (what, source) = (if is_kernel { "kernel" } else { "variable" }, &self.source);
        let (wanted, all) =
            (tokens(name), || self.all.iter().filter(|it| it.is_kernel == is_kernel));
        let ends = |full: &Tokens| {
            full.strip_suffix(&wanted[..]).is_some_and(|it| it.last().is_some_and(|it| it == ":"))
        };
        let is_rooted = name.trim_start().starts_with("::");
        let matching = |fits: &dyn Fn(&Tokens) -> bool| {
            Vec::from_iter(all().filter(|it| it.spellings.iter().any(fits)))
        };
        let mut found = matching(&|full| *full == wanted);
        if found.is_empty() && !is_rooted {
            found = matching(&ends);
        }
        match found[..] {
            [only] => Ok(&only.symbol),
            [] => {
                let mut known: Vec<_> = all().collect();
                known.sort_by_key(|it| {
                    strsim::levenshtein(&wanted.concat(), &it.spellings[0].concat())
                });
                let known = if known.is_empty() {
                    format!("; it has no {what}s")
                } else {
                    format!("; it has:{}", list(&known))
                };
                let help = "a template has only the instances that `instantiate` asked for";
                Err(Error::Lookup(format!("`{source}` has no {what} `{name}`{known}\n{help}")))
            }
            _ => Err(Error::Lookup(format!(
                "`{name}` is more than one {what} of `{source}`; choose among:{}",
                list(&found)
            ))),
        }
    }
}

fn list(candidates: &[&Named]) -> String {
    let lines = candidates.iter().take(LISTED).map(|it| format!("\n  {}", it.signature));
    let rest =
        candidates.len().checked_sub(LISTED + 1).map(|more| format!("\n  and {} more", more + 1));
    lines.chain(rest).collect()
}

fn demangled(symbol: &str, options: &DemangleOptions) -> String {
    let parsed = Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    let name = parsed.and_then(|it| it.demangle_with_options(options).ok());
    name.unwrap_or_else(|| symbol.into()).replace("(anonymous namespace)::", "")
}

/// The words and marks of a name, in the one order that a demangler gives: `const` follows its type.
fn tokens(name: &str) -> Tokens {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut tokens, mut rest) = (Tokens::new(), name.trim().trim_start_matches(['&', ':']));
    // The depth of each `const` that waits for the end of its type.
    let (mut waiting, mut depth) = (Vec::new(), 0);
    while let Some(first) = rest.chars().next() {
        let len = if is_word(first) {
            rest.find(|c| !is_word(c)).unwrap_or(rest.len())
        } else {
            first.len_utf8()
        };
        let token = &rest[..len];
        rest = rest[len..].trim_start();
        if token == "const"
            && tokens.last().is_some_and(|it| ["(", ",", "<"].contains(&it.as_str()))
        {
            waiting.push(depth);
            continue;
        }
        if "*&,)>".contains(first) && waiting.pop_if(|at| *at == depth).is_some() {
            tokens.push("const".into());
        }
        depth += i32::from("(<".contains(first)) - i32::from(")>".contains(first));
        tokens.push(token.into());
    }
    tokens
}

/// A name without its last template arguments.
fn without_arguments(name: &[String]) -> Tokens {
    let mut depth = 0;
    let start = name.iter().rposition(|token| {
        depth += i32::from(token == ">") - i32::from(token == "<");
        depth == 0
    });
    match start {
        Some(start) if name[start] == "<" => name[..start].to_vec(),
        _ => name.to_vec(),
    }
}
