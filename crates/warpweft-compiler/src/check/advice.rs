//! Chooses the help message for code that needs the host, according to that code's purpose.

use crate::path;

/// One thing that only the host has.
struct Need {
    /// The path prefixes of the Rust functions that provide the facility.
    paths: &'static [&'static str],
    /// The C functions and the intrinsics that provide it, separated by spaces.
    symbols: &'static str,
    help: &'static str,
}

/// The first row that matches counts. So a purpose comes before the means that serve it: random numbers may
/// come from a file or the clock, and a new thread reads the environment.
const NEEDS: &[Need] = &[
    Need {
        paths: &["warpweft::runtime::"],
        symbols: "",
        help: "only the host can allocate a buffer, launch a kernel or run a parallel iterator: in device code, use `iter()`",
    },
    Need {
        paths: &[
            "getrandom::",
            "fastrand::global_rng::",
            "rand::rngs::thread::",
            "std::sys::random::",
        ],
        symbols: "getrandom getentropy arc4random rand srand random srandom drand48 llvm.x86.rdrand \
                  llvm.x86.rdseed",
        help: RANDOMNESS,
    },
    Need {
        paths: &["rayon_core::"],
        symbols: "",
        help: "in a kernel, rayon has only the calling thread: use its parallel iterators, `join` or `scope`, \
               without a pool of your own or a detached task",
    },
    Need {
        paths: &[
            "parking_lot::",
            "parking_lot_core::",
            "crossbeam_channel::",
            "std::sync::mpmc::",
            "std::sync::mpsc::",
            "std::sync::poison::condvar::",
        ],
        symbols: "",
        help: "a GPU has no clock to time a wait by: use only the methods that have no timeout or deadline",
    },
    Need {
        paths: &["backtrace::"],
        symbols: "backtrace _Unwind_Backtrace",
        help: "a GPU cannot walk its stack: use `std::backtrace`, which builds, and is disabled there",
    },
    Need {
        paths: &["std::net::", "std::os::unix::net::"],
        symbols: "socket connect bind send recv getaddrinfo",
        help: "a GPU has no network: use it on the host, and pass the data in a buffer",
    },
    Need {
        paths: &["std::process::"],
        symbols: "exit _exit fork execvp system kill getpid getppid",
        help: "a kernel is not a process, and cannot start or end one: do that on the host, and pass values \
               or a status in a buffer",
    },
    Need {
        paths: &[],
        symbols: "sysconf sched_getaffinity",
        help: "a kernel cannot count the host's processors: pass the number as an argument, or use the \
               size of the grid",
    },
    Need {
        paths: &[],
        symbols: "pthread_self gettid",
        help: "a kernel's threads are not the operating system's: tell them apart by their index in the grid",
    },
    Need {
        paths: &["std::thread::functions::sleep", "std::thread::functions::park_timeout"],
        symbols: "sleep usleep nanosleep clock_nanosleep",
        help: SLEEP,
    },
    Need {
        paths: &["std::thread::", "std::sys::thread::"],
        symbols: "pthread_create pthread_join",
        help: THREADS,
    },
    Need {
        paths: &["std::time::SystemTime"],
        symbols: "time gettimeofday",
        help: "a GPU has no date or time of day: read it on the host, and pass it as an argument",
    },
    Need {
        paths: &["std::time::"],
        symbols: "clock clock_gettime llvm.x86.rdtsc llvm.x86.rdtscp llvm.readcyclecounter",
        help: CLOCK,
    },
    Need {
        paths: &["std::fs::", "std::sys::fs::", "std::io::stdio::Stdin", "std::io::stdio::stdin"],
        symbols: "open open64 read close fopen fread fwrite fclose",
        help: "a GPU has no files: read or write them on the host, and pass the data in a buffer",
    },
    Need {
        paths: &["std::env::"],
        symbols: "getenv setenv",
        help: "a GPU has no environment: read it on the host, and pass the value as an argument",
    },
    Need {
        paths: &[],
        symbols: "calloc realloc posix_memalign aligned_alloc memalign",
        help: "code that is exported, or linked with other device code, shares the driver's heap, which has only \
               `malloc` and `free`: use the global allocator",
    },
];

/// The path prefix of thread-locals. They are under `std::thread`, but work on a GPU unless they call code
/// that does not.
const THREAD_LOCALS: &str = "std::thread::local::";

/// The help for the user's own reading of the clock.
const CLOCK: &str = "a GPU has no clock of the operating system: time the launch with events or, if this is for \
                     a seed, make that on the host and pass it as an argument";

/// The help for a dependency's reading of the clock, which events cannot replace.
const CLOCK_IN_CRATE: &str = "this crate reads the clock, and a GPU has none: call it on the host, or look for a \
                              feature or a constructor that does without the clock";

const SLEEP: &str = "a kernel's thread cannot sleep for a time: to wait for another thread, use a barrier, or \
                     `thread::spin_loop` in a loop";

const THREADS: &str = "a kernel cannot start threads of the operating system: launch a larger grid";

/// The help for what only a change to the code would cure, and the help in its place if that code is a dependency's.
const IN_CRATE: [(&str, &str); 6] = [
    (CLOCK, CLOCK_IN_CRATE),
    (SLEEP, "this crate sleeps, which a kernel's thread cannot do: call it on the host"),
    (
        THREADS,
        "this crate starts threads, and a kernel cannot: call it on the host, or look for a feature or a setting \
         that keeps it to one thread",
    ),
    (OWN_FOREIGN_CODE, PORTABLE_CRATE),
    (OWN_ASSEMBLY, PORTABLE_CRATE),
    (PORTABLE, PORTABLE_CRATE),
];

/// The help for code that needs random numbers.
pub(super) const RANDOMNESS: &str = "a GPU has no source of randomness: make the key or the seed on the host, \
                                     and pass it as an argument";

/// The help for foreign code that the user's own crate calls.
pub(super) const OWN_FOREIGN_CODE: &str = "write it in Rust, or link device code that defines it";

/// The help for the user's own inline assembly.
pub(super) const OWN_ASSEMBLY: &str = "write it in Rust, or with `ptx!`";

/// The help for the user's own use of an intrinsic that only the host has.
pub(super) const PORTABLE: &str = "use portable Rust here";

const PORTABLE_CRATE: &str = "look for a feature of the crate that chooses portable Rust, such as `pure` or \
                              `force-soft`, or call it on the host";

/// Adapts some help to code in a dependency, which the user cannot rewrite.
pub(super) fn in_crate(help: &str) -> Option<&'static str> {
    IN_CRATE.iter().find(|(own, _)| *own == help).map(|&(_, instead)| instead)
}

/// The help for a C function or an intrinsic, if its purpose is known.
pub(super) fn for_symbol(symbol: &str) -> Option<&'static str> {
    // An intrinsic's name may end in a width.
    let is_named = |name: &str| {
        symbol.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    NEEDS.iter().find(|need| need.symbols.split_whitespace().any(is_named)).map(|need| need.help)
}

/// The help for a chain of library functions that ends in something unsupported, if its purpose is known.
pub(super) fn for_chain<'a>(functions: impl Iterator<Item = &'a str>) -> Option<&'static str> {
    let paths = functions.map(|path| path.trim_start_matches(['<', '&']));
    let mut paths = Vec::from_iter(paths.filter(|path| !path.starts_with(THREAD_LOCALS)));
    // A pool is only the way to the closures that it runs.
    let is_task =
        |path: &&str| path.starts_with("rayon::iter::") || path.starts_with("rayon_core::join::");
    paths.drain(..paths.iter().rposition(is_task).map_or(0, |at| at + 1));
    let provides = |need: &&Need| {
        paths.iter().any(|path| need.paths.iter().any(|start| path.starts_with(start)))
    };
    let help = NEEDS.iter().find(provides)?.help;
    let is_in_crate = paths.iter().any(|path| {
        path::crate_of(path).is_some_and(|name| !["std", "core", "alloc"].contains(&name))
    });
    Some(in_crate(help).filter(|_| is_in_crate).unwrap_or(help))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_help_fits_the_purpose_and_not_the_means() {
        const WITH: &str = "std::thread::local::LocalKey<T>::with";
        for (chain, expected) in [
            (&["rand::rngs::thread::rng", WITH, "getrandom::fill"][..], "randomness"),
            (
                &[WITH, "fastrand::global_rng::random_seed", "<std::time::Instant>::now"],
                "randomness",
            ),
            (&["chrono::Utc::now", "<std::time::SystemTime>::now"], "time of day"),
            (&[WITH, "<std::time::Instant>::now"], "events"),
            (&["cache::Cache::get", "<std::time::Instant>::now"], "this crate reads the clock"),
            (&["parking_lot_core::parking_lot::park", "<std::time::Instant>::now"], "no timeout"),
            (&["std::thread::functions::sleep", "std::sys::thread::unix::sleep"], "barrier"),
            (&["retry::retry", "std::thread::functions::sleep"], "this crate sleeps"),
            (&["workers::start", "std::thread::functions::spawn"], "this crate starts threads"),
            (&["rayon_core::ThreadPoolBuilder<S>::build", "std::env::var"], "calling thread"),
            (&["rayon_core::join::join", "library::load", "std::fs::read"], "no files"),
            (&["std::thread::functions::spawn", "std::env::var_os"], "larger grid"),
        ] {
            let help = for_chain(chain.iter().copied()).unwrap();
            assert!(help.contains(expected), "{chain:?}: {help}");
        }
        assert_eq!(for_chain([WITH, "zstd::compress"].into_iter()), None);
    }

    #[test]
    fn a_symbol_is_matched_whole() {
        assert!(for_symbol("llvm.x86.rdrand.64").unwrap().contains("randomness"));
        assert_eq!(for_symbol("random_walk"), None);
    }
}
