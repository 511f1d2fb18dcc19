//! Maps the C++ name of a kernel or a variable to its symbol.

use cpp_demangle::{DemangleOptions, Symbol};
use warpweft_compiler::inspect::Entity;

use crate::error::{Error, Result};

/// The most candidates that an error lists.
const LISTED: usize = 20;

/// The standard names of integer types, and the built-in types that they denote under NVRTC.
const ALIASES: [(&[&str], &str); 10] = [
    (&["int8_t"], "signed char"),
    (&["uint8_t"], "unsigned char"),
    (&["int16_t"], "short"),
    (&["uint16_t"], "unsigned short"),
    (&["int32_t"], "int"),
    (&["uint32_t"], "unsigned"),
    (&["int64_t", "intptr_t", "intmax_t"], "long long"),
    (&["uint64_t", "uintptr_t", "uintmax_t"], "unsigned long long"),
    (&["ptrdiff_t"], "long"),
    (&["size_t"], "unsigned long"),
];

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
    /// The accepted full spellings. The first is the qualified name without parameters.
    spellings: Vec<Tokens>,
}

type Tokens = Vec<String>;

impl Names {
    pub fn new(source: &str, entities: &[Entity], instances: &[(String, String)]) -> Names {
        let named = |Entity { symbol, is_kernel }: &Entity| {
            let options = DemangleOptions::new().no_return_type();
            let [signature, name] =
                [options, options.no_params()].map(|options| demangled(symbol, &options));
            let asked = instances
                .iter()
                .filter(|instance| instance.1 == *symbol)
                .map(|instance| tokens(&instance.0));
            let (name, signature_tokens) = (tokens(&name), tokens(&signature));
            let own = [name.clone(), without_arguments(&name), signature_tokens, tokens(symbol)];
            let spellings = own.into_iter().chain(asked).collect();
            Named { symbol: symbol.clone(), is_kernel: *is_kernel, signature, spellings }
        };
        // Skip the compiler's internal data, whose names contain `$`.
        let mut all: Vec<_> =
            entities.iter().filter(|entity| !entity.symbol.contains('$')).map(named).collect();
        all.sort_by(|a, b| a.signature.cmp(&b.signature));
        Names { source: source.into(), all }
    }

    pub fn signatures(&self, of_kernels: bool) -> impl Iterator<Item = &str> {
        self.all
            .iter()
            .filter(move |named| named.is_kernel == of_kernels)
            .map(|named| named.signature.as_str())
    }

    pub fn find(&self, name: &str, is_kernel: bool) -> Result<&str> {
        let (what, source) = (if is_kernel { "kernel" } else { "variable" }, &self.source);
        let (wanted, all) =
            (tokens(name), || self.all.iter().filter(|named| named.is_kernel == is_kernel));
        let ends = |full: &Tokens| {
            full.strip_suffix(&wanted[..])
                .is_some_and(|scope| scope.last().is_some_and(|last| last == ":"))
        };
        let is_rooted = name.trim_start().starts_with("::");
        let matching = |fits: &dyn Fn(&Tokens) -> bool| {
            Vec::from_iter(all().filter(|named| named.spellings.iter().any(fits)))
        };
        let mut found = matching(&|full| *full == wanted);
        if found.is_empty() {
            found = matching(&|full| match is_rooted {
                true => full.first() == wanted.first() && shortens(&wanted, full),
                false => ends(full) || shortens(&wanted, full),
            });
        }
        match found[..] {
            [only] => Ok(&only.symbol),
            [] => {
                let mut known: Vec<_> = all().collect();
                known.sort_by_key(|named| {
                    strsim::levenshtein(&wanted.concat(), &named.spellings[0].concat())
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

/// Whether `short` is `full` with some namespaces left out. A symbol does not say which namespaces are
/// inline, so any may be.
fn shortens(short: &[String], full: &[String]) -> bool {
    let same = short.iter().zip(full).take_while(|(a, b)| a == b).count();
    let is_scope = |at: usize| full.get(at + 1..at + 3).is_some_and(|next| next == [":", ":"]);
    // The last matching tokens may belong to a namespace that `short` leaves out, so back up.
    short == full
        || (same.saturating_sub(3)..=same)
            .any(|at| is_scope(at) && shortens(&short[at..], &full[at + 3..]))
}

fn list(candidates: &[&Named]) -> String {
    let lines = candidates.iter().take(LISTED).map(|named| format!("\n  {}", named.signature));
    let rest =
        candidates.len().checked_sub(LISTED + 1).map(|more| format!("\n  and {} more", more + 1));
    lines.chain(rest).collect()
}

fn demangled(symbol: &str, options: &DemangleOptions) -> String {
    let parsed = Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    let name = parsed.and_then(|parsed| parsed.demangle_with_options(options).ok());
    name.unwrap_or_else(|| symbol.into()).replace("(anonymous namespace)::", "")
}

/// Splits a name into tokens, normalised to a demangler's form: `const` follows its type, and each type
/// has one spelling.
fn tokens(name: &str) -> Tokens {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut tokens, mut rest) = (Tokens::new(), name.trim().trim_start_matches(['&', ':']));
    // The nesting depth of each leading `const` that is still to be placed after its type.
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
            && tokens.last().is_some_and(|last| ["(", ",", "<"].contains(&last.as_str()))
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
    without_ignored_words(with_plain_integers(tokens))
}

/// Turns each integer type into one canonical token.
fn with_plain_integers(tokens: Tokens) -> Tokens {
    let mut words = Tokens::new();
    for token in tokens {
        let Some((_, meaning)) = ALIASES.iter().find(|(names, _)| names.contains(&&*token)) else {
            words.push(token);
            continue;
        };
        for scope in [&[":", ":"][..], &["std"], &["cuda", ":", ":"]] {
            if words.len().checked_sub(scope.len()).is_some_and(|at| words[at..] == *scope) {
                words.truncate(words.len() - scope.len());
            }
        }
        words.extend(meaning.split(' ').map(String::from));
    }
    let is_part =
        |word: &String| ["signed", "unsigned", "char", "short", "int", "long"].contains(&&**word);
    let plain = |run: &[String]| {
        let count = |word: &str| run.iter().filter(|part| *part == word).count();
        let size = match () {
            _ if !is_part(&run[0]) => return run[0].clone(),
            _ if count("char") > 0 && count("signed") > 0 => "signed char",
            _ if count("char") > 0 => "char",
            _ if count("short") > 0 => "short",
            _ => ["int", "long", "long long"][count("long").min(2)],
        };
        "unsigned ".repeat(count("unsigned")) + size
    };
    words.chunk_by(|a, b| is_part(a) && is_part(b)).map(plain).collect()
}

/// Removes tokens that do not affect a function's type: `(void)`, `__restrict__`, and a parameter's
/// top-level `const`.
fn without_ignored_words(mut tokens: Tokens) -> Tokens {
    tokens.retain(|token| {
        !["__restrict__", "__restrict", "__grid_constant__", "struct"].contains(&&**token)
    });
    let (mut kept, mut depth) = (Tokens::new(), 0);
    for token in tokens {
        depth += i32::from(token == "<") - i32::from(token == ">");
        let is_ignored = match &kept[..] {
            [.., open, last] if last == "void" => open == "(" && token == ")",
            [.., last] => last == "const" && depth == 0 && (token == "," || token == ")"),
            [] => false,
        };
        if is_ignored {
            kept.pop();
        }
        kept.push(token);
    }
    kept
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
