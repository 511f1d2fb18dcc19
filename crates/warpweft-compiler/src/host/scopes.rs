//! The stand-ins that apply only beneath certain callers.
//!
//! A fixed value is a fine seed for a hash table and a disaster as a key, though both come from the same
//! function. So that function is replaced according to who calls it.

use std::collections::HashSet;

use crate::path::{self, Method};

/// A set of functions, with all the code that only they lead to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// The constructors of hashers.
    HasherSeed,
    /// The methods that wait without a timeout.
    UntimedWait,
    /// The functions that are within this path, or that have it.
    Within(&'static str),
}

const HASHER: &str = "core::hash::Hasher";
const BUILD_HASHER: &str = "core::hash::BuildHasher";

const POOL: Scope = Scope::Within("warpweft::support::pool");

const STOPPED_CLOCK: &[(&str, &str)] = &[("std::time::Instant::now", "seeds::instant")];

/// The types and modules of [`Scope::UntimedWait`], each with the names of its functions.
const UNTIMED_WAITS: [(&str, &str); 9] = [
    ("std::sync::mpmc::Sender", "send"),
    ("std::sync::mpmc::Receiver", "recv"),
    ("crossbeam_channel::channel::Sender", "send"),
    (
        "crossbeam_channel::channel::Receiver",
        "recv try_recv len is_empty is_full try_select deadline register accept is_ready watch",
    ),
    ("crossbeam_channel::select", "select try_select"),
    ("crossbeam_channel::select::SelectedOperation", "recv"),
    ("parking_lot::raw_mutex::RawMutex", "lock bump"),
    (
        "parking_lot::raw_rwlock::RawRwLock",
        "lock_shared lock_shared_recursive lock_exclusive lock_upgradable upgrade",
    ),
    ("parking_lot::condvar::Condvar", "wait wait_while"),
];

/// Each scope's replaced functions, with their stand-ins under `support`.
pub(crate) const STAND_INS: &[(Scope, &[(&str, &str)])] = &[
    (
        Scope::HasherSeed,
        &[
            ("std::time::SystemTime::now", "seeds::system_time"),
            ("std::time::SystemTime::elapsed", "seeds::elapsed"),
            ("std::time::Instant::now", "seeds::instant"),
            ("std::process::id", "seeds::process_id"),
            ("getrandom", "seeds::getrandom"),
            ("getrandom::fill", "seeds::fill"),
            // An optimised build has inlined that. Version 0.2 of the crate then calls the first of these, and
            // later versions call the other two.
            ("getrandom::imp::getrandom_inner", "seeds::fill"),
            ("getrandom::backends::linux_android_with_fallback::use_file_fallback", "seeds::fill"),
            ("dlsym", "seeds::dlsym"),
        ],
    ),
    (
        Scope::Within("rayon::iter::plumbing::Splitter::new"),
        &[("rayon_core::current_num_threads", "pool::splits")],
    ),
    // A lock reads the clock only to decide when to be fair, so with a stopped clock it is still a lock. parking_lot does
    // the same on WebAssembly.
    (Scope::Within("parking_lot_core::parking_lot::FairTimeout"), STOPPED_CLOCK),
    (Scope::Within("parking_lot_core::parking_lot::HashTable"), STOPPED_CLOCK),
    // These share their code with the methods that take a deadline, and never take its branches for one. Only a timer
    // channel of crossbeam's would, and a kernel can make one only from an `Instant` that the host has given it.
    (
        Scope::UntimedWait,
        &[
            ("std::time::Instant::now", "panic::no_clock"),
            ("std::thread::functions::park_timeout", "panic::no_clock"),
            ("std::thread::functions::sleep", "panic::no_clock"),
        ],
    ),
    // `thread::current` asks the C library to drop the thread's handle at its end.
    (
        Scope::Within("std::sys::thread_local::guard"),
        &[
            ("pthread_key_create", "os::create_key"),
            ("pthread_key_delete", "os::succeed"),
            ("pthread_setspecific", "os::drop_handle_at_end"),
        ],
    ),
    // A pool that is given its size never makes these calls.
    (
        POOL,
        &[
            ("std::env::_var", "panic::abort"),
            ("std::env::var::inner", "panic::abort"),
            ("std::thread::functions::available_parallelism", "panic::abort"),
        ],
    ),
];

/// The stand-ins that may replace some calls of the function with this symbol.
pub(crate) fn stand_ins_for(symbol: &str) -> impl Iterator<Item = (Scope, &'static str)> {
    let path = path::plain_item(symbol);
    let rows = STAND_INS.iter().flat_map(|&(scope, rows)| rows.iter().map(move |row| (scope, row)));
    rows.filter(move |(_, row)| row.0 == path).map(|(scope, row)| (scope, row.1))
}

impl Scope {
    /// Returns the functions among `symbols`, which include inlined functions, that start this scope.
    pub(crate) fn heads(self, symbols: &HashSet<String>) -> HashSet<&str> {
        let symbols = symbols.iter().map(String::as_str);
        match self {
            Scope::HasherSeed => hasher_constructors(symbols),
            Scope::UntimedWait => {
                let is_untimed = |Method { ty, name, .. }: Method| {
                    let mut rows = UNTIMED_WAITS.iter().filter(|(known, _)| *known == ty);
                    rows.any(|(_, names)| names.split(' ').any(|known| known == name))
                };
                symbols.filter(|symbol| Method::of(symbol).is_some_and(is_untimed)).collect()
            }
            Scope::Within(scope) => {
                let is_within = |path: &str| path == scope || path::is_within(path, &[scope]);
                symbols.filter(|symbol| is_within(&path::plain_item(symbol))).collect()
            }
        }
    }
}

/// The constructors of each type that the program uses as a `BuildHasher`, and the `default` of each that it
/// uses as a `Hasher`. A hasher's other constructors may be making a key for authentication.
///
/// A generic type such as `Box<T>` may be a hasher for one `T` and hold a key for another, and a symbol need not
/// say which. So its constructors are left out, and only those of the hasher that it wraps count.
fn hasher_constructors<'a>(symbols: impl Iterator<Item = &'a str>) -> HashSet<&'a str> {
    const CONSTRUCTORS: [&str; 7] =
        ["new", "default", "random", "with_seed", "with_seeds", "generate_with", "build_hasher"];
    let methods = Vec::from_iter(symbols.filter_map(|symbol| Some((symbol, Method::of(symbol)?))));
    let implementors = |name: &str| -> HashSet<&str> {
        let of_trait =
            methods.iter().filter(|(_, method)| method.of_trait.as_deref() == Some(name));
        of_trait.map(|(_, method)| method.ty.as_str()).collect()
    };
    let (builders, hashers) = (implementors(BUILD_HASHER), implementors(HASHER));
    let is_constructor = |Method { ty, is_generic, name, .. }: &Method| {
        // A table that never hashes anything shows no implementation, but most builders have this name.
        let is_builder = builders.contains(ty.as_str()) && !is_generic
            || ty.contains("hash") && ty.ends_with("RandomState");
        is_builder && CONSTRUCTORS.contains(&name.as_str())
            || hashers.contains(ty.as_str()) && !is_generic && name == "default"
    };
    methods.iter().filter(|(_, method)| is_constructor(method)).map(|&(symbol, _)| symbol).collect()
}

/// The implementations of `Hasher` and `BuildHasher` among `symbols`. They may read a seed from a static.
pub(crate) fn hashing_methods(symbols: &HashSet<String>) -> impl Iterator<Item = &str> {
    symbols.iter().map(String::as_str).filter(|symbol| {
        let of_trait = Method::of(symbol).and_then(|method| method.of_trait);
        matches!(of_trait.as_deref(), Some(HASHER | BUILD_HASHER))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_constructors_of_hashers_may_have_a_fixed_seed() {
        let seeds = [
            "<a::Table as core::default::Default>::default",
            "<a::Table>::with_seed",
            "<a::Table as core::hash::BuildHasher>::build_hasher",
            "<a::Mac as core::default::Default>::default",
            "quickhash::RandomState::new",
            "<a::Tuned<_,_> as core::hash::BuildHasher>::build_hasher",
            "a::Tuned<_,_>::new",
            "<a::Tuned<'_, true, 8>>::new",
        ];
        let others = [
            "a::Table::make_key",
            "a::Table::new_key",
            "a::Table::with_lock",
            "<alloc::boxed::Box<T> as core::hash::Hasher>::finish",
            "<alloc::boxed::Box<T> as core::default::Default>::default",
            "<a::Table as core::hash::BuildHasher>::hash_one",
            "<a::Mac as core::hash::Hasher>::finish",
            "a::Mac::new",
            "<a::Wrapper<T> as core::hash::BuildHasher>::build_hasher",
            "<a::Wrapper<T> as core::default::Default>::default",
            "<a::Wrapper<8, a::Key>>::new",
            "b::<impl a::Wrapper<T>>::new",
            "numpy::RandomState::new",
            "password_hash::Salt::new",
        ];
        assert_eq!(hasher_constructors(seeds.into_iter().chain(others)), seeds.into());
    }
}
