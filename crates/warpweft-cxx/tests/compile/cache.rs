//! The cache.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};
use std::{env, fs, thread};

use tempfile::TempDir;
use warpweft_cxx::{Cache, Jit, Linker, Operator, Result, Source};

use crate::{assert_says, call, clang_after, write};

const TEXT: &str = r#"
    #include "value.h"
    __global__ void kernel(int* x) { *x = VALUE; }
    extern "C" int value() { return VALUE; }"#;

/// A cache, two folders of headers, and a clang that counts its runs.
struct Site(TempDir);

impl Site {
    fn new() -> Site {
        let site = Site(tempfile::tempdir().unwrap());
        clang_after(site.0.path(), "echo >> \"$0.runs\"");
        site.header("second", 1);
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn header(&self, dir: &str, value: impl std::fmt::Display) -> PathBuf {
        write(self.path(dir).join("value.h"), format!("#define VALUE {value}"))
    }

    fn jit(&self) -> Jit {
        jit_in(self.0.path(), |source| source)
    }

    fn value(&self) -> i32 {
        call(&self.jit().library().unwrap(), "value")
    }

    /// How often clang has run since this was last asked.
    fn runs(&self) -> usize {
        let runs = fs::read(self.path("clang.runs")).map_or(0, |lines| lines.len());
        _ = fs::remove_file(self.path("clang.runs"));
        runs
    }

    fn files(&self, shelves: &[&str]) -> Vec<PathBuf> {
        let entries =
            shelves.iter().flat_map(|shelf| fs::read_dir(self.path("cache").join(shelf)).unwrap());
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// Starts the calling test again in a child process, which compiles in this site.
    fn spawn(&self) -> Child {
        self.again().stdout(Stdio::null()).spawn().unwrap()
    }

    fn again(&self) -> Command {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", thread::current().name().unwrap()]).env(SITE, self.0.path());
        command
    }
}

fn jit_in(dir: &Path, change: impl FnOnce(Source) -> Source) -> Jit {
    let source = Source::new("value.cu", TEXT)
        .include_dir(dir.join("first"))
        .include_dir(dir.join("second"));
    Jit::new(change(source)).cache(Cache::at(dir.join("cache"))).clang(dir.join("clang"))
}

#[track_caller]
fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&said));
}

/// Makes `dir/libfoo.ENDING`, whose `foo()` is `value`.
fn library_foo(dir: &Path, ending: &str, value: i32) {
    write(dir.join("foo.c"), format!("int foo(void) {{ return {value}; }}"));
    let run = |line: &str| succeed(Command::new("sh").args(["-c", line]).current_dir(dir));
    match ending {
        "a" => run("cc -fPIC -c foo.c && ar rc libfoo.a foo.o"),
        _ => run("cc -fPIC -shared foo.c -o libfoo.so"),
    }
}

const CALLS_FOO: &str = r#"extern "C" { int foo(); int value() { return foo(); } }"#;

const SITE: &str = "WARPWEFT_TEST_SITE";

/// Does the child's work, if [`Site::spawn`] started this process.
fn is_child() -> bool {
    let site = env::var_os(SITE);
    site.inspect(|dir| {
        assert_eq!(call(&jit_in(dir.as_ref(), |source| source).library().unwrap(), "value"), 1)
    })
    .is_some()
}

#[test]
fn nothing_is_built_twice_and_nothing_is_stale() -> Result<()> {
    let site = Site::new();
    assert_eq!((site.value(), site.runs()), (1, 4), "two precompiled headers and two passes");
    assert_eq!((site.value(), site.runs()), (1, 0));

    let operator = Operator::code("op.ll", "define void @op() {\n ret void\n}");
    site.jit().operator(operator).library()?;
    assert_eq!(site.runs(), 0, "the passes serve any operators");

    // The same size and the same time.
    let time = site.path("second/value.h").metadata().unwrap().modified().unwrap();
    fs::File::open(site.header("second", 2)).unwrap().set_modified(time).unwrap();
    assert_eq!((site.value(), site.runs()), (2, 2));

    site.header("first", 3);
    assert_eq!(site.value(), 3, "a new header hides the old");
    let in_memory = jit_in(site.0.path(), |source| source.header("value.h", "#define VALUE 4"));
    assert_eq!(call(&in_memory.library()?, "value"), 4);

    site.runs();
    clang_after(site.0.path(), "echo >> \"$0.runs\" # a new version");
    assert_eq!((site.value(), site.runs()), (3, 4));

    ["first", "second"].iter().for_each(|dir| fs::remove_dir_all(site.path(dir)).unwrap());
    assert_says(site.jit().library(), &["'value.h' file not found"]);
    Ok(())
}

#[test]
fn relative_paths_are_those_of_the_project_that_asks() -> Result<()> {
    if let Some(site) = env::var_os(SITE) {
        let here = env::current_dir().unwrap();
        let jit = |text| {
            Jit::new(Source::new("a.cu", text)).cache(Cache::at(Path::new(&site).join("cache")))
        };
        let linking = |dir| jit(CALLS_FOO).linker(Linker::new().library_dir(dir).library("foo"));
        let has_here =
            |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(here.to_str().unwrap());

        let value: i32 = here.file_name().unwrap().to_str().unwrap().parse().unwrap();
        let shipped = linking("static").clang("/absent").library();
        assert!(shipped.is_err(), "the other project's library will not do");
        assert_eq!(call(&linking("static").library()?, "value"), value);
        assert!(has_here(linking("shared").library()?.bytes()), "the run path");
        assert!(has_here(jit(CALLS_FOO).debug(true).object()?.bytes()), "the debugger's folder");
        // The first line is precompiled.
        jit("#include <once.h>\n#include \"once.h\"").flag("-Iinclude").object()?;
        return Ok(());
    }
    let site = Site::new();
    for value in [1, 2] {
        let project = site.path(&value.to_string());
        library_foo(&project.join("static"), "a", value);
        library_foo(&project.join("shared"), "so", 0);
        write(project.join("include/once.h"), "#pragma once\nstruct Once {};");
        succeed(site.again().current_dir(project));
    }
    Ok(())
}

#[test]
fn another_compiler_builds_again_and_a_missing_one_is_not_needed() {
    if is_child() {
        return;
    }
    let site = Site::new();
    let script = |name, text: &str| {
        let file = write(site.path(name), format!("#!/bin/sh\n{text}"));
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
        file
    };
    site.value();
    site.runs();

    let failing = script("helper", "echo 'another pipeline'; exit 1");
    let output = site.again().env("WARPWEFT_HELPER", failing).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("another pipeline"));
    succeed(site.again().env("RUSTC", site.path("absent")));
    assert_eq!(site.runs(), 0);

    // A toolchain with the same libraries, from another commit.
    let other = r#"case "$1" in
        --print=sysroot) ln -sfn "$(rustc "$1")/lib" "${0%/*}/lib"; echo "${0%/*}";;
        -vV) rustc -vV | sed '1s/$/ another/';;
        *) exec rustc "$@";;
    esac"#;
    let other = script("toolchain/rustc", other);
    for runs in [4, 0] {
        succeed(site.again().env("RUSTC", &other));
        assert_eq!(site.runs(), runs);
    }
}

#[test]
fn a_header_that_was_missed_is_noticed_when_it_comes() -> Result<()> {
    let site = Site::new();
    let text = r#"
        #include "sub/tests.h"
        #define NAMED "named.h"
        extern "C" int value() {
            return FROM_HEADER
        #if __has_include("beside.h")
            + 1
        #endif
        #if 1 < 2 && \
            __has_include(<far/away.h>)
            + 1
        #endif
        #if __has_include(NAMED)
            + 1
        #endif
            ;
        }"#;
    let tests = "#if __has_include(\"../up.h\")\n#define FROM_HEADER 1\n#else\n#define FROM_HEADER 0\n#endif";
    write(site.path("src/sub/tests.h"), tests);
    let source = Source::read(write(site.path("src/a.cu"), text))?.include_dir(site.path("first"));
    let jit = Jit::new(source).cache(Cache::at(site.path("cache"))).clang(site.path("clang"));
    assert_eq!(call(&jit.library()?, "value"), 0);
    for (file, value) in
        ["src/beside.h", "first/far/away.h", "src/named.h", "src/up.h"].iter().zip(1..)
    {
        write(site.path(file), "");
        assert_eq!(call(&jit.library()?, "value"), value, "{file}");
    }
    site.runs();
    write(site.path("src/unrelated.h"), "");
    assert_eq!((jit.library()?.log(), site.runs()), ("", 0));
    Ok(())
}

#[test]
fn a_new_file_hides_the_old_in_folders_that_flags_name() -> Result<()> {
    let site = Site::new();
    let path = |name| site.path(name).into_os_string().into_string().unwrap();
    let cached = |text| Jit::new(Source::new("a.cu", text)).cache(Cache::at(site.path("cache")));
    let jit = cached(TEXT)
        .flag(format!("-iquote{}", path("quoted")))
        .flag(format!("-I{}/", path("plain")))
        .flag("-isystem")
        .flag(path("system"))
        .flag(format!("-idirafter{}", path("second")));
    for (dir, value) in ["second", "system", "plain", "quoted"].into_iter().zip(1..) {
        site.header(dir, value);
        assert_eq!(call(&jit.library()?, "value"), value, "{dir}");
    }

    let linker = Linker::new().flag(format!("-L{}", path("early"))).flag("-L").flag(path("late"));
    let jit =
        cached(CALLS_FOO).linker(linker.flag(format!("--rpath={}", path("early"))).library("foo"));
    for (dir, ending, value) in [("late", "a", 1), ("early", "a", 2), ("early", "so", 3)] {
        library_foo(&site.path(dir), ending, value);
        assert_eq!(call(&jit.library()?, "value"), value, "{dir}");
    }
    Ok(())
}

#[test]
fn a_precompiled_header_never_has_other_macros_or_hides_a_header_in_memory() -> Result<()> {
    let text =
        "#include <assert.h>\nextern \"C\" int value() { int x = 0; assert(++x); return x; }";
    let source = Source::new("value.cu", text);
    assert_eq!(call(&crate::jit(source.clone()).library()?, "value"), 1);
    assert_eq!(call(&crate::jit(source.clone().define("NDEBUG", "")).library()?, "value"), 0);
    let hiding = source.header("features.h", "#define NDEBUG\n#include_next <features.h>");
    assert_eq!(call(&crate::jit(hiding).library()?, "value"), 0);
    Ok(())
}

#[test]
fn a_header_that_changes_during_the_compilation_is_not_trusted() {
    let site = Site::new();
    let (clang, header) =
        (warpweft_cxx::internal::find_clang().unwrap().0, site.path("second/value.h"));
    let edit = format!(
        "'{}' \"$@\" && echo '#define VALUE 2' > '{}'; exit",
        clang.display(),
        header.display()
    );
    clang_after(site.0.path(), &format!("case \"$*\" in *host.o*) {edit};; esac"));
    assert_eq!([site.value(), site.value()], [1, 2]);
}

#[test]
fn damaged_entries_are_rebuilt_and_the_size_is_bounded() -> Result<()> {
    let site = Site::new();
    site.value();
    type Damage = fn(&mut Vec<u8>);
    let flip: Damage = |bytes| *bytes.iter_mut().nth_back(40).unwrap() ^= 1;
    let cut: Damage = |bytes| bytes.truncate(bytes.len() / 2);
    for (ending, damage, shelves, runs) in [
        ("data", flip, &["artifacts", "passes", "headers"][..], 4),
        ("entry", flip, &["artifacts", "passes"], 2),
        ("entry", cut, &["artifacts", "passes"], 2),
    ] {
        for file in
            site.files(shelves).into_iter().filter(|file| file.extension().unwrap() == ending)
        {
            let mut bytes = fs::read(&file).unwrap();
            damage(&mut bytes);
            fs::write(file, bytes).unwrap();
        }
        site.runs();
        assert_eq!((site.value(), site.value(), site.runs()), (1, 1, runs), "{ending}");
    }

    let size = || {
        site.files(&["artifacts", "passes", "headers"])
            .iter()
            .map(|file| file.metadata().unwrap().len())
            .sum::<u64>()
    };
    let (limit, before) = (500_000, size());
    site.header("second", 2);
    let library = site.jit().cache(Cache::at(site.path("cache")).limit(limit)).library()?;
    assert!(
        call(&library, "value") == 2 && before > limit && size() <= limit,
        "{before} and then {}",
        size()
    );
    site.runs();
    assert_eq!((site.value(), site.runs()), (2, 0), "the newest entry stays");
    Ok(())
}

#[test]
fn shipped_artifacts_need_no_clang_and_are_still_checked() {
    let (site, elsewhere) = (Site::new(), tempfile::tempdir().unwrap());
    site.value();
    for file in site.files(&["artifacts"]) {
        write(
            elsewhere.path().join("artifacts").join(file.file_name().unwrap()),
            fs::read(&file).unwrap(),
        );
    }
    let mode = |mode| {
        fs::set_permissions(elsewhere.path().join("artifacts"), fs::Permissions::from_mode(mode))
            .unwrap()
    };
    let shipped =
        || site.jit().cache(Cache::at(elsewhere.path())).clang(site.path("absent")).library();
    mode(0o777);
    assert_says(shipped(), &["others can write"]);
    mode(0o755);
    assert_eq!(call(&shipped().unwrap(), "value"), 1);
    for dir in [site.path("cache"), elsewhere.path().join("artifacts")] {
        assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }

    let header = site.header("second", 2);
    assert_says(shipped(), &["`value.cu` is not in the cache, or has changed", "no clang"]);
    fs::remove_file(header).unwrap();
    assert_eq!(call(&shipped().unwrap(), "value"), 1);
}

#[test]
fn threads_and_processes_share_one_cold_cache() {
    if is_child() {
        return;
    }
    let site = Site::new();
    let children: Vec<_> = (0..16).map(|_| site.spawn()).collect();
    thread::scope(|scope| {
        let threads: Vec<_> = (0..24).map(|_| scope.spawn(|| site.value())).collect();
        threads.into_iter().for_each(|thread| assert_eq!(thread.join().unwrap(), 1));
    });
    children.into_iter().for_each(|mut child| assert!(child.wait().unwrap().success()));
    assert_eq!(site.runs(), 4);
}

#[test]
fn a_kill_harms_nothing_and_its_files_go_later() {
    if is_child() {
        return;
    }
    let site = Site::new();
    let is_session =
        |path: &PathBuf| path.file_name().unwrap().to_string_lossy().contains("session");
    let sessions = || Vec::from_iter(site.files(&[""]).into_iter().filter(is_session));
    // The child is killed as soon as a data file appears, ideally before the entry file is written.
    for shelf in ["headers", "passes"] {
        let mut child = site.spawn();
        while fs::read_dir(site.path("cache").join(shelf)).map_or(0, Iterator::count) == 0 {
            assert!(child.try_wait().unwrap().is_none());
            thread::sleep(Duration::from_micros(200));
        }
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    assert_eq!(site.value(), 1);

    assert!(!sessions().is_empty());
    for dir in sessions() {
        fs::File::open(dir)
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(60))
            .unwrap();
    }
    site.header("second", 2);
    assert_eq!((site.value(), sessions()), (2, Vec::new()));
}
