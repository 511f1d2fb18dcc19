//! The steps of one compilation, each of which is cached.

use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::SystemTime;
use std::{fs, thread};

use warpweft::__private::announce_if_slow;
use warpweft_compiler::log::OrLog;
use warpweft_compiler::{Kind, fatbin, log};
use warpweft_image::Arch;

use super::clang::Pass;
use super::task::{Part, Task};
use super::{Jit, Object};
use crate::cache::{Entry, EntryKind, Folder, Key, Origin, Reads, ToolIdentity, Validity};
use crate::error::{Context, Error, Result};
use crate::session::Session;
use crate::tools::{self, Rust, Tools};
use crate::{host_object, sys};

pub(super) struct Build<'a> {
    pub jit: &'a Jit,
    pub folder: Folder,
    pub session: Session,
    /// The identity of this machine's tools, or `None` if one is missing.
    identity: Option<ToolIdentity>,
    tools: OnceLock<Tools>,
    /// The stages of the device pipeline, with their times.
    stages: Mutex<String>,
}

impl<'a> Build<'a> {
    pub fn new(jit: &'a Jit) -> Result<Build<'a>> {
        jit.source.check()?;
        jit.operators.iter().try_for_each(|operator| operator.check())?;
        let folder = jit.cache.open()?;
        let session = folder.session(jit.timeout)?;
        let identify = || -> Result<_> {
            let clang = tools::clang_path(jit.clang.as_deref())?;
            let toolkit = tools::toolkit()?.root().into();
            Ok(ToolIdentity { clang, toolkit, versions: tools::versions(&Rust::find(&session)?) })
        };
        let identity = identify().or_log("only a shipped cache can be used");
        Ok(Build {
            jit,
            folder,
            session,
            identity,
            tools: OnceLock::new(),
            stages: Mutex::default(),
        })
    }

    pub fn bitcode(&self) -> Result<Entry> {
        self.artifact(self.key("bitcode")?, |tools| {
            self.device_code(tools, self.jit.archs()[0], Kind::Bc)
        })
    }

    pub fn object(&self) -> Result<Entry> {
        self.artifact(self.key("object")?, |tools| self.make_object(tools))
    }

    pub fn library(&self) -> Result<Entry> {
        let linker = &self.jit.linker;
        self.artifact(linker.hash(self.key("library")?), |tools| {
            let (Entry { bytes, log, origin, .. }, start) =
                (self.make_object(tools)?, SystemTime::now());
            let object = Object::new(&self.jit.source.name, bytes, String::new());
            let support = self.obtain(EntryKind::Passes, Key::new("support"), |tools| {
                let bytes = super::linker::support(&self.session, &tools.rust)?;
                Ok(Entry { bytes, ..self.made_from(tools, &[]) })
            })?;
            let linked = linker.run(
                &self.session,
                &tools.rust,
                Some(&tools.toolkit),
                &support.bytes,
                Some(&object),
            )?;
            let reads = Reads {
                files: linked.files,
                dirs: linker.dirs(),
                system_dirs: sys::system_library_dirs(),
                searched_names: linker.searched_names(),
                parts: vec![&origin],
                // These folders become absolute run paths in the library.
                has_working_dir: linker.dirs().iter().any(|dir| dir.is_relative()),
                start,
            };
            let log = joined([&log, &linked.log]);
            Ok(Entry { bytes: linked.bytes, log, origin: Origin::new(tools, reads), file: None })
        })
    }

    /// The cache key of a finished result. It has no tool paths, so that it is the same on other
    /// machines.
    fn key(&self, what: &str) -> Result<Key> {
        let key = self.jit.source.hash(self.settings(Key::new(what)));
        self.jit.operators.iter().try_fold(key, |key, operator| operator.hash(key))
    }

    /// Adds the options that every step depends on.
    pub fn settings(&self, key: Key) -> Key {
        let jit = self.jit;
        let key = key.with_words(jit.archs().into_iter().map(String::from)).with_words(&jit.flags);
        key.with([jit.opt_level as u8, u8::from(jit.debug)])
    }

    /// Runs `steps`, and says on standard error what is being compiled if they take more than a few seconds.
    pub fn announced<T>(&self, steps: impl FnOnce() -> T) -> T {
        announce_if_slow(format_args!("compiling `{}` with clang", self.jit.source.name), steps)
    }

    /// Obtains a finished result, and applies the `keep` and `verbose` options.
    fn artifact(&self, key: Key, make: impl FnOnce(&Tools) -> Result<Entry>) -> Result<Entry> {
        let result = self.announced(|| self.obtain(EntryKind::Artifacts, key, make));
        let kept = self.jit.keep.iter().try_for_each(|dir| self.copy_files(dir));
        let mut entry = result?;
        if self.jit.verbose {
            let stages = self.stages.lock().unwrap_or_else(PoisonError::into_inner);
            entry.log = joined([&self.session.commands(), &stages, &entry.log]);
        }
        kept.map(|()| entry)
    }

    fn copy_files(&self, to: &Path) -> Result<()> {
        fs::create_dir_all(to).cannot("create", to)?;
        for file in fs::read_dir(self.session.dir()).cannot("read", self.session.dir())?.flatten() {
            let is_product = |ending: &std::ffi::OsStr| {
                ["bc", "ll", "ltoir", "o", "so"].iter().any(|kind| ending == *kind)
            };
            if file.path().extension().is_some_and(is_product) {
                fs::copy(file.path(), to.join(file.file_name())).cannot("write in", to)?;
            }
        }
        Ok(())
    }

    /// Returns an entry from the cache, or else builds it with `make` and caches it.
    pub fn obtain(
        &self,
        kind: EntryKind,
        key: Key,
        make: impl FnOnce(&Tools) -> Result<Entry>,
    ) -> Result<Entry> {
        // These options show the build's steps, so they bypass the cache.
        let shows_steps = self.jit.verbose || self.jit.trace_includes || self.jit.keep.is_some();
        if shows_steps && kind != EntryKind::Headers {
            return make(self.tools()?);
        }
        let identity = self.identity.as_ref();
        let name = &self.jit.source.name;
        let get = |wanted| {
            self.folder.get(kind, &key, |origin| {
                let validity = origin.validity(identity, kind);
                log!("the cache's entry for `{name}` in {kind:?} is {validity:?}");
                validity == wanted
            })
        };
        if let Some(entry) = identity.and_then(|_| get(Validity::Fresh)) {
            return Ok(entry);
        }
        let tools = match self.tools() {
            Err(Error::Tool(why)) => {
                let why = || {
                    Error::Tool(format!("`{name}` is not in the cache, or has changed, and {why}"))
                };
                return get(Validity::Shipped).ok_or_else(why);
            }
            tools => tools?,
        };
        let _lock = self.folder.lock(kind, &key, &self.session)?;
        if let Some(entry) = get(Validity::Fresh) {
            return Ok(entry);
        }
        let mut entry = make(tools)?;
        if entry.origin.is_unreliable {
            log!("an input of `{name}` changed during the build, so the result is not cached");
        } else {
            self.folder.put(kind, &key, &mut entry, &self.session);
        }
        Ok(entry)
    }

    fn tools(&self) -> Result<&Tools> {
        if let Some(tools) = self.tools.get() {
            return Ok(tools);
        }
        let tools = Tools::find(&self.session, self.jit.clang.as_deref())?;
        Ok(self.tools.get_or_init(|| tools))
    }

    /// An entry with no bytes yet, whose log and origin combine those of `parts`.
    fn made_from(&self, tools: &Tools, parts: &[&Entry]) -> Entry {
        let (log, parts) = (
            joined(parts.iter().map(|part| &part.log)),
            parts.iter().map(|part| &part.origin).collect(),
        );
        let reads = Reads { parts, ..Reads::none() };
        Entry { bytes: Vec::new(), log, origin: Origin::new(tools, reads), file: None }
    }

    fn make_object(&self, tools: &Tools) -> Result<Entry> {
        let (host, devices) = thread::scope(|scope| {
            let host = scope.spawn(|| self.pass(&self.jit.source, Pass::Host));
            let device = |arch| self.device_code(tools, arch, Kind::Fatbin);
            let devices: Result<Vec<_>> = self.jit.archs().into_iter().map(device).collect();
            (host.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), devices)
        });
        let host = host?;
        // A source without kernels or variables never loads its device code, so a link error there does
        // not matter.
        if !host_object::has_device_code(&host.bytes)
            && matches!(devices, Ok(_) | Err(Error::Link(_)))
        {
            devices.or_log("the device code is unused, and is left out");
            return Ok(host);
        }
        let mut devices = devices?;
        let fatbins: Vec<_> =
            devices.iter_mut().map(|device| std::mem::take(&mut device.bytes)).collect();
        let bytes = host_object::replace_fatbin(&host.bytes, &fatbin::join(&fatbins));
        let bytes = bytes
            .ok_or_else(|| Error::Link("clang's object has no place for the device code".into()))?;
        Ok(Entry { bytes, ..self.made_from(tools, &Vec::from_iter(devices.iter().chain([&host]))) })
    }

    /// Runs clang's device pass, and links the result with the operators in the device pipeline.
    fn device_code(&self, tools: &Tools, arch: Arch, kind: Kind) -> Result<Entry> {
        let (jit, session) = (self.jit, &self.session);
        let main = self.pass(&jit.source, Pass::Device(arch))?;
        let mut parts = vec![Part::new(session, &jit.source.name, &main.bytes, false)?];
        let mut passes = vec![main];
        for operator in &jit.operators {
            operator.add_parts(self, arch, &mut parts, &mut passes)?;
        }
        let task = Task::new(jit, tools, parts, arch, kind);
        let (bytes, (warnings, stages)) = task.run(session)?;
        self.stages.lock().unwrap_or_else(PoisonError::into_inner).push_str(&stages);
        let entry = self.made_from(tools, &Vec::from_iter(&passes));
        Ok(Entry { bytes, log: joined([&entry.log, &warnings]), ..entry })
    }
}

/// Concatenates logs without repeats, since the host and device passes mostly give the same warnings.
pub(super) fn joined<'a>(logs: impl IntoIterator<Item = &'a String>) -> String {
    let mut kept: Vec<&str> = Vec::new();
    for log in logs.into_iter().map(|log| log.trim_end()) {
        if !log.is_empty() && !kept.contains(&log) {
            kept.push(log);
        }
    }
    kept.join("\n")
}
