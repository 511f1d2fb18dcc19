//! clang's two passes, and their precompiled headers.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use warpweft_compiler::log;
use warpweft_compiler::log::OrLog;
use warpweft_image::Arch;

use super::build::{Build, joined};
use super::preamble::{self, Preamble};
use super::search;
use crate::cache::{Entry, EntryKind, Key, Origin, Reads};
use crate::error::{Context, Error, Result};
use crate::tools::Tools;
use crate::{Source, session, source, sys};

/// clang's CUDA wrapper includes this cuRAND header, which some toolkits lack. An empty file can
/// replace it.
const CURAND: &str = "curand_mtgp32_kernel.h";

/// Variables that would change clang's output without being in the cache key.
const IGNORED_VARIABLES: [&str; 4] =
    ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS"];

/// The warning that clang gives when it ignores `__managed__`, which would miscompile the variable.
const MANAGED: &str = "'managed' attribute ignored";

#[derive(Clone, Copy, Debug)]
pub(super) enum Pass {
    /// Produces an object with a placeholder for its fatbin.
    Host,
    /// Produces unoptimised bitcode.
    Device(Arch),
}

impl Build<'_> {
    pub fn pass(&self, source: &Source, pass: Pass) -> Result<Entry> {
        let key = source.hash(self.settings(Key::new("pass").with(format!("{pass:?}"))));
        self.obtain(EntryKind::Passes, key, |tools| self.run_pass(tools, source, pass))
    }

    fn run_pass(&self, tools: &Tools, source: &Source, pass: Pass) -> Result<Entry> {
        let session = &self.session;
        let preamble = Preamble::of(source);
        let header = self.precompiled(tools, source, &preamble, pass)?;
        let (dir, main) =
            self.lay_out(source, if header.is_some() { &preamble.rest } else { &source.text })?;

        let mut command = Command::new(&tools.clang);
        command.arg(source::joined("-I", &dir));
        command.args(source.folder.iter().map(|folder| source::joined("-iquote", folder)));
        command.arg(source::joined("-ffile-prefix-map=", &dir.join("=")));
        self.add_options(&mut command, tools, source, pass)?;
        if let Some(header) = &header {
            // Another process may evict the cache's file at any time, so use a private link or copy.
            let file = session.path("header.pch");
            let link = |kept| fs::hard_link(kept, &file).or_log("the precompiled header is copied");
            if header.file.as_ref().and_then(link).is_none() {
                fs::write(&file, &header.bytes).cannot("write", &file)?;
            }
            // clang would validate the header by modification times, but the cache has already compared
            // contents.
            command
                .args(["-Xclang", "-fno-validate-pch", "-Xclang", "-include-pch", "-Xclang"])
                .arg(file);
        }
        command.args(self.jit.trace_includes.then_some("-H"));
        let output = match pass {
            Pass::Host => {
                command.args(["-Xclang", "-fcuda-include-gpubinary", "-Xclang"]);
                command.arg(session.write("fatbin", "to come")?);
                session.path("host.o")
            }
            Pass::Device(arch) => {
                command.args(["-emit-llvm", "-Xclang", "-disable-llvm-passes"]);
                session.path(&format!("{arch}.bc"))
            }
        };
        let (bytes, log, reads) =
            self.run_clang(command.arg("-c").arg(main), Stdio::null(), source, &output)?;
        let log = log.replace(&format!("{}/", dir.display()), "");
        if log.contains(MANAGED) {
            let log = log.replace(
                &format!("warning: {MANAGED}"),
                "error: clang has no `__managed__` variables",
            );
            return Err(Error::compile(&source.name, log));
        }
        let reads = Reads {
            searched_names: source.header_names(&self.jit.flags),
            parts: Vec::from_iter(header.as_ref().map(|header| &header.origin)),
            has_working_dir: self.jit.debug
                || self.jit.flags.iter().any(|flag| flag.starts_with("-g")),
            ..reads
        };
        let log = joined(header.iter().map(|header| &header.log).chain([&log]));
        Ok(Entry { bytes, log, origin: Origin::new(tools, reads), file: None })
    }

    /// Precompiles the preamble and clang's own headers. Returns `None` if using the result could
    /// change the compilation.
    fn precompiled(
        &self,
        tools: &Tools,
        source: &Source,
        preamble: &Preamble,
        pass: Pass,
    ) -> Result<Option<Entry>> {
        if self.jit.trace_includes {
            return Ok(None);
        }
        // clang accepts a header that was precompiled with other macros, so they are in the key.
        let key = self.settings(Key::new("header").with(format!("{pass:?}")));
        let key = key.with(&preamble.includes).with_words(source.options());
        let entry = self.obtain(EntryKind::Headers, key, |_| {
            let mut command = Command::new(&tools.clang);
            self.add_options(&mut command, tools, source, pass)?;
            command.args(["-S", "-Xclang", "-emit-pch", "-fpch-instantiate-templates", "-"]);
            // Text from standard input is stored inside the precompiled header, so it has no path that
            // can go stale.
            let input = self.session.write("preamble", &preamble.includes)?;
            let input = File::open(&input).cannot("read", &input)?.into();
            let (bytes, log, reads) =
                self.run_clang(&mut command, input, source, &self.session.path("made.pch"))?;
            // A precompiled header records each header's absolute path.
            let has_working_dir = reads.files.iter().any(|file| file.is_relative());
            let searched_names = source::header_names(&preamble.includes).into_iter().collect();
            let reads = Reads { searched_names, has_working_dir, ..reads };
            Ok(Entry { bytes, log, origin: Origin::new(tools, reads), file: None })
        });
        match entry {
            // The pass itself then says what is wrong, at the user's lines.
            Err(error @ Error::Compile { .. }) => {
                log!("the headers are not precompiled: {error}");
                Ok(None)
            }
            entry => Ok(Some(entry?)
                .filter(|header| !source.headers.keys().any(|name| header.origin.has_read(name)))),
        }
    }

    /// Writes the in-memory headers and `text` to a new folder. Returns the paths of the folder and of
    /// the main file.
    fn lay_out(&self, source: &Source, text: &[u8]) -> Result<(PathBuf, PathBuf)> {
        let dir = self.session.path("source");
        let write = |file: &str, name: &str, text: &[u8]| {
            let path = dir.join(file);
            fs::create_dir_all(path.parent().unwrap_or(&dir)).cannot("create", &path)?;
            fs::write(&path, preamble::named(name, text)).cannot("write", &path).map(|()| path)
        };
        source.headers.iter().try_for_each(|(name, text)| write(name, name, text).map(drop))?;
        let main = write("warpweft main.cu", &source.name, text)?;
        Ok((dir, main))
    }

    /// The options that a pass and its precompiled header share.
    fn add_options(
        &self,
        command: &mut Command,
        tools: &Tools,
        source: &Source,
        pass: Pass,
    ) -> Result<()> {
        let (jit, archs) = (self.jit, self.jit.archs());
        let (side, arch, debug) = match pass {
            Pass::Host => ("--cuda-host-only", archs[0], "-g"),
            Pass::Device(arch) => ("--cuda-device-only", arch, "-gline-tables-only"),
        };
        command.args(["-x", "cuda", side, &format!("--cuda-gpu-arch={arch}")]);
        command.arg(source::joined("--cuda-path=", &self.cuda_path(tools)?));
        // clang 22 treats CUDA 13 as 12.9, whose PTX lacks these architectures.
        command.args((arch.first_ptx_version() == 90).then_some("--cuda-feature=+ptx90"));
        // The device pipeline links libdevice. With `-nogpulib`, clang must be told the toolkit's
        // version explicitly.
        command.args(["-nogpulib", "-Xclang", &format!("-target-sdk-version={}", tools.cuda)]);
        command.args(["-std=c++17", "-fPIC", "-fuse-cuid=none", "-Wno-unknown-cuda-version"]);
        command.args([
            "-fno-crash-diagnostics",
            "-fno-color-diagnostics",
            "-ffunction-sections",
            "-fdata-sections",
        ]);
        command.arg(format!("-O{}", jit.opt_level as u8)).args(jit.debug.then_some(debug));
        // CUB names its kernels by this list, so every pass must see all of it.
        let mut numbers: Vec<_> =
            archs.iter().map(|arch| (10 * arch.number()).to_string()).collect();
        numbers.dedup();
        let list = format!("-D__CUDA_ARCH_LIST__={}", numbers.join(","));
        command.args(["-Xclang", "-U__CUDA_ARCH_LIST__", "-Xclang", &list]);
        command.args(source.options());
        // A distribution's toolkit is among the C library's headers, which must come after C++'s.
        let dirs =
            tools.toolkit.include_dirs().into_iter().filter(|dir| dir != Path::new("/usr/include"));
        command.args(dirs.map(|dir| source::joined("-isystem", &dir)));
        command.arg(source::joined(
            "-idirafter",
            &self.folder.dir_with_empty_file(CURAND, &self.session)?,
        ));
        command.args(&jit.flags);
        IGNORED_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
        Ok(())
    }

    /// A folder with both `bin` and `include`, which clang requires of a toolkit. Conda keeps the two
    /// in different places.
    fn cuda_path(&self, tools: &Tools) -> Result<PathBuf> {
        if let Some(root) = tools.include_dir.parent().filter(|root| root.join("bin").is_dir()) {
            return Ok(root.into());
        }
        let root = self.session.path("toolkit");
        let made = fs::create_dir_all(root.join("bin"))
            .and_then(|()| sys::symlink(&tools.include_dir, root.join("include")));
        made.cannot("create", &root).map(|()| root)
    }

    /// Runs clang. Returns the output, the log, and the files and folders that it read outside the
    /// session's folder.
    fn run_clang(
        &self,
        command: &mut Command,
        input: Stdio,
        source: &Source,
        output: &Path,
    ) -> Result<(Vec<u8>, String, Reads<'static>)> {
        let (rule, none) = (self.session.path("rule"), Reads::none());
        command.args(search::OPTIONS);
        command.args(["-MD", "-MT", "out", "-MF"]).arg(&rule).arg("-o").arg(output);
        let outcome = self.session.run_with("clang", command, input)?;
        let is_summary = |line: &&str| line.contains(" generated when compiling for ");
        let (mut dirs, lines) = search::split(&outcome.log);
        let log = lines.into_iter().filter(|line| !is_summary(line)).collect::<Vec<_>>().join("\n");
        if !outcome.succeeded {
            return Err(Error::compile(&source.name, log));
        }
        let mut files = prerequisites(&session::read(&rule)?);
        let is_stub = |file: &Path| {
            file.ends_with(CURAND) && file.metadata().map_or(true, |metadata| metadata.len() == 0)
        };
        files.retain(|file| !file.starts_with(self.session.dir()) && !is_stub(file));
        dirs.retain(|dir| !dir.starts_with(self.session.dir()));
        let is_users = |dir: &PathBuf| {
            dir.is_relative()
                || source.folder.iter().chain(&source.include_dirs).any(|given| given == dir)
                || self.jit.flags.iter().any(|flag| flag.ends_with(&*dir.to_string_lossy()))
        };
        let (dirs, system_dirs) = dirs.into_iter().partition(is_users);
        Ok((session::read(output)?, log, Reads { files, dirs, system_dirs, ..none }))
    }
}

/// The prerequisites of the first rule in a Makefile-style dependency file.
pub(super) fn prerequisites(rules: &[u8]) -> Vec<PathBuf> {
    let (mut words, mut rest) = (vec![Vec::new()], rules);
    loop {
        let word = words.last_mut().expect("there is always one");
        match rest {
            [] | [b'\n', ..] => break,
            [b'\\', b'\n', after @ ..] | [b' ', after @ ..] => {
                words.push(Vec::new());
                rest = after;
            }
            [b'\\', byte @ (b' ' | b'#'), after @ ..]
            | [b'$', byte @ b'$', after @ ..]
            | [byte, after @ ..] => {
                word.push(*byte);
                rest = after;
            }
        }
    }
    let files = words.into_iter().skip_while(|word| !word.ends_with(b":")).skip(1);
    files.filter(|word| !word.is_empty()).map(sys::path_from_bytes).collect()
}
