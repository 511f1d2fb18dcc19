//! Turns symbols into Rust paths, and takes those paths apart.

/// Starts the suffix that makes a private symbol unique among all modules.
pub(crate) const UNIQUE: &str = ".unit";

/// Demangles a Rust symbol, without its hashes. Any other symbol is returned as it is.
pub(crate) fn path(symbol: &str) -> String {
    let symbol = symbol.split(UNIQUE).next().unwrap_or(symbol);
    if is_cpp(symbol) { symbol.into() } else { format!("{:#}", rustc_demangle::demangle(symbol)) }
}

/// Whether a symbol has C++'s mangling. Rust's legacy mangling borrows that, and ends in a hash.
fn is_cpp(symbol: &str) -> bool {
    let is_hash = |(at, _)| {
        let (digits, rest) = symbol.get(at + 3..)?.split_at_checked(16)?;
        // LLVM adds suffixes that start with a dot.
        let is_last = rest == "E" || rest.starts_with("E.");
        (is_last && digits.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(())
    };
    let is_rust =
        symbol.starts_with("_ZN") && symbol.match_indices("17h").find_map(is_hash).is_some();
    symbol.starts_with("_Z") && !is_rust
}

/// Demangles a Rust or C++ symbol.
pub(crate) fn source_name(symbol: &str) -> String {
    let of_cpp = || cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok();
    is_cpp(symbol).then(of_cpp).flatten().unwrap_or_else(|| path(symbol))
}

/// The symbol's path without its final generic arguments, which only the v0 mangling records.
pub(crate) fn item(symbol: &str) -> String {
    let mut path = path(symbol);
    if path.ends_with('>') {
        path.truncate(path.find("::<").unwrap_or(path.len()));
    }
    path
}

/// Like [`item`], and without the angle brackets that the v0 mangling puts around an inherent method's type.
pub(crate) fn plain_item(symbol: &str) -> String {
    let path = item(symbol);
    let parts = path.strip_prefix('<').and_then(|rest| rest.split_once(">::"));
    match parts.filter(|(ty, _)| !ty.contains([' ', '<'])) {
        Some((ty, name)) => format!("{ty}::{name}"),
        None => path,
    }
}

/// The parts of a method's path. A free function looks like a method of its module.
pub(crate) struct Method {
    /// The path of the type, without generic arguments.
    pub(crate) ty: String,
    /// Whether the type has other types as generic arguments. Constants and lifetimes do not count.
    pub(crate) is_generic: bool,
    pub(crate) of_trait: Option<String>,
    pub(crate) name: String,
}

impl Method {
    pub(crate) fn of(symbol: &str) -> Option<Method> {
        let path = item(symbol);
        let (owner, name) = path.rsplit_once("::")?;
        // The legacy mangling has the first form for an `impl` in another module than its type's.
        let (ty, of_trait) = match owner.split_once("<impl ").map(|(_, rest)| rest) {
            Some(rest) => rest.split_once(" for ").map_or((rest, None), |(of, ty)| (ty, Some(of))),
            None => owner.rsplit_once(" as ").map_or((owner, None), |(ty, of)| (ty, Some(of))),
        };
        let bare =
            |path: &str| path.split(['<', '>']).find(|part| !part.is_empty()).map(String::from);
        Some(Method {
            ty: bare(ty)?,
            is_generic: has_type_arguments(ty),
            of_trait: of_trait.and_then(bare),
            name: name.into(),
        })
    }
}

/// Whether a type's path has a type among its generic arguments. The legacy mangling writes a constant as `_`.
fn has_type_arguments(ty: &str) -> bool {
    let Some((_, arguments)) = ty.trim_start_matches('<').split_once('<') else { return false };
    let is_constant_or_lifetime = |argument: &str| {
        matches!(argument, "_" | "true" | "false")
            || argument.starts_with(|first: char| first.is_ascii_digit() || "-'".contains(first))
    };
    !arguments.trim_end_matches('>').split(',').map(str::trim).all(is_constant_or_lifetime)
}

/// Whether a path belongs to one of these crates or modules, or to an `impl` on one of their types.
pub(crate) fn is_within(path: &str, modules: &[&str]) -> bool {
    let path = path.trim_start_matches(['<', '&']);
    modules
        .iter()
        .any(|module| path.strip_prefix(module).is_some_and(|rest| rest.starts_with("::")))
}

/// Whether a symbol is the item with this path.
pub(crate) fn symbol_is(symbol: &str, item: &str) -> bool {
    may_name(symbol, item) && path(symbol) == item
}

/// Whether a symbol's path [`is_within`] one of these crates or modules.
pub(crate) fn symbol_is_within(symbol: &str, modules: &[&str]) -> bool {
    modules.iter().any(|module| may_name(symbol, module)) && is_within(&path(symbol), modules)
}

/// Rules out most symbols without the cost of demangling them.
fn may_name(symbol: &str, path: &str) -> bool {
    let name = path.rsplit("::").next().unwrap_or(path);
    !name.is_ascii() || symbol.contains(name)
}

/// The rest of a symbol's path, if that starts with this module.
pub(crate) fn relative(symbol: &str, module: &str) -> Option<String> {
    let path = may_name(symbol, module).then(|| path(symbol))?;
    Some(path.strip_prefix(module)?.strip_prefix("::")?.to_owned())
}

/// A symbol with zeros for the hash that legacy mangling ends in, which changes with the crate's dependencies.
pub(crate) fn without_hash(symbol: &str) -> String {
    let parts = symbol.strip_suffix('E').and_then(|rest| rest.rsplit_once("17h"));
    match parts.filter(|(_, hash)| symbol.starts_with("_ZN") && hash.len() == 16) {
        Some((path, _)) => format!("{path}17h{:016}E", 0),
        None => symbol.into(),
    }
}

/// Whether a path is no more than a name that rustc made up for a constant.
pub(crate) fn is_anonymous(path: &str) -> bool {
    let is_made_up = ["alloc_", "anon.", "vtable."].iter().any(|prefix| path.starts_with(prefix));
    path.is_empty() || is_made_up && !path.contains("::")
}

/// Whether a function formats text, or is Warpweft's own support for kernels.
pub(crate) fn is_formatting(path: &str) -> bool {
    is_within(path, &["core::fmt", "alloc::fmt", warpweft_image::paths::SUPPORT])
        || path.contains(" as core::fmt::")
        || path.contains("<impl core::fmt::")
}

/// The first crate that a path names.
pub(crate) fn crate_of(path: &str) -> Option<&str> {
    path.split_once("::")?.0.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_manglings_give_one_item() {
        let legacy = "_ZN3std9panicking11begin_panic17h0123456789abcdefE.unit4";
        let v0 = "_RINvNtCs1234_3std9panicking11begin_panicReEB4_";
        assert_eq!([item(legacy), item(v0)], ["std::panicking::begin_panic"; 2]);
    }

    #[test]
    fn every_spelling_of_a_method_names_its_type() {
        for (path, of_trait) in [
            ("a::T<S>::new", None),
            ("<a::T<u8>>::new::<u8>", None),
            ("b::<impl a::T>::new", None),
            ("<a::T<S> as c::Make<S>>::new", Some("c::Make")),
            ("b::<impl c::Make for a::T>::new", Some("c::Make")),
        ] {
            let method = Method::of(path).unwrap();
            assert_eq!(
                (&*method.ty, method.of_trait.as_deref(), &*method.name),
                ("a::T", of_trait, "new")
            );
        }
        assert_eq!(plain_item("<a::T>::new"), "a::T::new");
        assert_eq!(plain_item("<a::T as c::Make>::new"), "<a::T as c::Make>::new");
    }

    #[test]
    fn only_a_hash_at_the_end_makes_a_legacy_symbol_rusts() {
        assert_eq!(source_name("_Z17histogram_kernel2Pf"), "histogram_kernel2(float*)");
        assert_eq!(source_name("_ZN3gpu17histogram_kernel2EPf"), "gpu::histogram_kernel2(float*)");
        assert_eq!(source_name("_ZN1a17h0123456789abcdefEv"), "a::h0123456789abcdef()");
        assert_eq!(
            source_name("_ZN1a17histogram_kernel217h0123456789abcdefE.1"),
            "a::histogram_kernel2.1"
        );
        assert!(!is_within(&path("_ZN3std7nothrowE"), &["std"]));
    }

    #[test]
    fn a_longer_crate_name_is_not_within() {
        assert!(is_within("<std::fs::File>::open", &["std::fs"]));
        assert!(!is_within("stdx::fs::open", &["std"]));
    }
}
