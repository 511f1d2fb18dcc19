//! Rust paths from symbols.

/// Starts what is added to a private symbol to make it unique among all modules.
pub(crate) const UNIQUE: &str = ".unit";

/// The path that a symbol stands for, without hashes. Other symbols are their own path.
pub(crate) fn path(symbol: &str) -> String {
    let symbol = symbol.split(UNIQUE).next().unwrap_or(symbol);
    format!("{:#}", rustc_demangle::demangle(symbol))
}

/// What the source calls a symbol of Rust or of C++.
pub(crate) fn source_name(symbol: &str) -> String {
    let is_cpp = symbol.starts_with("_Z") && !symbol.contains("17h");
    let of_cpp = || cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok();
    is_cpp.then(of_cpp).flatten().unwrap_or_else(|| path(symbol))
}

/// The path less its last generic arguments, which only one of rustc's manglings has.
pub(crate) fn item(symbol: &str) -> String {
    let mut path = path(symbol);
    if path.ends_with('>') {
        path.truncate(path.find("::<").unwrap_or(path.len()));
    }
    path
}

/// Whether a path belongs to one of these crates or modules, or to an `impl` on one of their types.
pub(crate) fn is_within(path: &str, modules: &[&str]) -> bool {
    let path = path.trim_start_matches(['<', '&']);
    modules
        .iter()
        .any(|module| path.strip_prefix(module).is_some_and(|rest| rest.starts_with("::")))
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
    fn a_longer_crate_name_is_not_within() {
        assert!(is_within("<std::fs::File>::open", &["std::fs"]));
        assert!(!is_within("stdx::fs::open", &["std"]));
    }
}
