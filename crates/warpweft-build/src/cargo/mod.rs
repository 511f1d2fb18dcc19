//! Runs cargo with Warpweft's wrappers in place of rustc and rustdoc.

mod args;
mod config;
mod metadata;

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use args::CargoArgs;
pub(crate) use config::files as config_files;
pub(crate) use metadata::{Artifact, Built, Package, ScriptRun, Workspace};
use warpweft_compiler::log::OrLog;
use warpweft_plan::Invocation;

use crate::backend::{Backend, Goal, Reply, Request};
use crate::catalogue::Catalogue;
use crate::console::{Console, Relay};
use crate::error::{Context, Error, Result};
use crate::files;
use crate::message::Style;
use crate::session::{Embedding, Inherited, STAMP, Session};
use crate::settings::Overrides;
use crate::sidecar::Sidecar;
use crate::tools::Role;

const BUILD: [&str; 2] = ["build", "--message-format=json-render-diagnostics"];

/// The variables in which cargo passes its settings to a build script, and which a nested cargo obeys.
const FORWARDED: [&str; 3] = ["CARGO_ENCODED_RUSTFLAGS", "CARGO_MAKEFLAGS", "RUSTC"];

/// Cargo, for one workspace.
#[derive(Debug)]
pub struct Cargo {
    args: CargoArgs,
    pub(crate) workspace: Workspace,
    /// Warpweft's own target folder. Cargo does not rebuild when the wrapper changes, so plain cargo's
    /// folder cannot be shared.
    pub(crate) target_dir: PathBuf,
    /// The running executable, which also acts as every tool.
    executable: PathBuf,
    pub(crate) backend: Backend,
    relay: Option<Relay>,
}

impl Cargo {
    /// A command for cargo without Warpweft's tools. If a cargo started this process, it is that one.
    pub fn plain() -> Command {
        Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
    }

    /// Finds the workspace that cargo would build with these arguments.
    pub fn new(mut args: CargoArgs) -> Result<Self> {
        let workspace = Workspace::load(&args)?;
        let given = args.take("target-dir").pop().map(PathBuf::from);
        let target_dir = given.as_ref().unwrap_or(&workspace.target_directory).join("warpweft");
        files::create_dir(&target_dir)?;
        let target_dir = target_dir.canonicalize().cannot("find", &target_dir)?;
        let executable = env::current_exe().cannot("find", "the running program")?;
        if let Some(path) =
            [&target_dir, &executable].into_iter().find(|path| path.to_str().is_none())
        {
            return Err(Error::Unsupported(format!(
                "the path `{}` is not Unicode",
                path.display()
            )));
        }
        let console =
            Console { file: None, is_quiet: args.is_quiet(), colour: args.wants_colour() };
        let backend = Backend { executable: executable.clone(), console };
        let relay = Relay::start(&target_dir).or_log("cargo may hide the tools' progress and log");
        Ok(Cargo { args, workspace, target_dir, executable, backend, relay })
    }

    /// The command for `cargo SUBCOMMAND`, under which programs get their device code.
    /// Keep this value alive while the command runs, since it shows the progress of device builds.
    pub fn command(&self, subcommand: &str, overrides: &Overrides) -> Result<Command> {
        self.command_with(&[subcommand], Some(self.embedding(overrides)?))
    }

    /// Like [`command`](Self::command), for `maturin build`. That takes cargo's arguments and runs cargo, but knows a
    /// package only by its manifest.
    pub fn maturin(&mut self, program: &Path, overrides: &Overrides) -> Result<Command> {
        match &self.args.take_values("package")[..] {
            [] => {}
            [name] => {
                let package = self.workspace.packages.iter().find(|package| *name == *package.name);
                let missing = || format!("the workspace has no package `{}`", name.display());
                let manifest = &package.ok_or_else(|| Error::Unsupported(missing()))?.manifest_path;
                self.args.take_values("manifest-path");
                self.args.prepend(format!("--manifest-path={}", manifest.display()));
            }
            _ => {
                return Err(Error::Unsupported(
                    "a wheel is built from one package at a time".into(),
                ));
            }
        }
        self.wrap(Command::new(program), &["build"], Some(self.embedding(overrides)?))
    }

    /// Runs `cargo build`, which prints its diagnostics, and returns the artifacts.
    pub(crate) fn build(&self, embedding: Embedding) -> Result<Vec<Artifact>> {
        Ok(built_by(self.command_with(&BUILD, Some(embedding))?)?.artifacts)
    }

    /// Runs `cargo build` from a build script of `outer`. It saves bitcode, but embeds no device code.
    pub(crate) fn build_within(&self, outer: Option<&Invocation>) -> Result<Built> {
        let mut command = self.command_with(&BUILD, None)?;
        if let Some(outer) = outer {
            // The crates must not see the variables that describe this script's own package.
            let ours =
                command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
            let forwarded =
                FORWARDED.iter().filter_map(|name| Some((name.into(), env::var_os(name)?)));
            let variables: Vec<_> =
                outer.env.iter().cloned().chain(forwarded).chain(ours).collect();
            command.env_clear().envs(variables);
        }
        command.current_dir(outer.map_or(&self.workspace.root, |outer| &outer.dir));
        // Under `cargo clippy`, a build script inherits a wrapper that would lint the stub.
        command.env_remove("RUSTC_WORKSPACE_WRAPPER");
        built_by(command)
    }

    /// The request that compiles the kernels of `artifact`, if it is one of the selected targets.
    pub(crate) fn request(
        &self,
        artifact: &Artifact,
        goal: Goal,
        overrides: &Overrides,
    ) -> Result<Option<Request>> {
        let Some(root) = self.requested_sidecar(artifact)? else { return Ok(None) };
        let settings =
            self.workspace.settings(Some(&artifact.manifest_path))?.resolve(overrides)?;
        Ok(Some(Request::new(root, settings, goal, &self.target_dir)))
    }

    /// The sidecar of `artifact`, if it is one of the selected targets and not just a dependency.
    pub(crate) fn requested_sidecar(&self, artifact: &Artifact) -> Result<Option<Sidecar>> {
        artifact.requested_sidecar(&Catalogue::of(&self.target_dir))
    }

    /// Prints the compiler's messages about `artifact`, and fails if any is an error.
    pub(crate) fn report(&self, artifact: &Artifact, reply: Reply) -> Result<Reply> {
        let style = Style { colour: self.backend.console.colour, short: false };
        for message in &reply.messages {
            eprint!("{}", message.render(&self.workspace.root, style));
        }
        if reply.failed() {
            return Err(Error::Compile(format!("the kernels of `{}`", artifact.target.name)));
        }
        Ok(reply)
    }

    pub(crate) fn embedding(&self, overrides: &Overrides) -> Result<Embedding> {
        let shared = self.workspace.settings(None)?;
        let mut packages = BTreeMap::new();
        for package in &self.workspace.packages {
            let settings = self.workspace.settings(Some(&package.manifest_path))?;
            if let Some(dir) = package.manifest_path.parent().filter(|_| settings != shared) {
                packages.insert(dir.into(), settings.resolve(overrides)?);
            }
        }
        let workspace = shared.resolve(overrides)?;
        Ok(Embedding { workspace, packages })
    }

    fn command_with(&self, words: &[&str], embedding: Option<Embedding>) -> Result<Command> {
        self.wrap(Cargo::plain(), words, embedding)
    }

    /// Gives `command` these words, cargo's arguments, and Warpweft's tools.
    fn wrap(
        &self,
        mut command: Command,
        words: &[&str],
        embedding: Option<Embedding>,
    ) -> Result<Command> {
        // Under another `cargo warpweft`, the environment names that one's tools and not the user's.
        let outer = Session::inherit().ok();
        let users = |key, outer: Option<PathBuf>| match config::program(key, &self.args) {
            Some(program) if Role::of(&program).is_some() => outer,
            program => program,
        };
        let mut backend = self.backend.clone();
        backend.console.file = self.relay.as_ref().map(|relay| relay.file.clone());
        let session = Session {
            build_dir: self.target_dir.clone(),
            explicit_target: !self.args.values("target").is_empty(),
            wrapper: users("rustc-wrapper", outer.as_ref().and_then(|outer| outer.wrapper.clone())),
            rustdoc: users("rustdoc", outer.map(|outer| outer.rustdoc)).unwrap_or("rustdoc".into()),
            backend,
            embedding,
        };
        let tools = self.target_dir.join(".tools").join(files::name_for(&self.executable));
        let tool = |role: Role, name| role.install(&self.executable, &tools, Path::new(name));

        command.args(words).arg("--target-dir").arg(&self.target_dir);
        if self.workspace.build_directory.as_ref() != Some(&self.workspace.target_directory) {
            command.env("CARGO_BUILD_BUILD_DIR", &self.target_dir);
        }
        command.args(self.args.options()).args(self.args.trailing());
        command.env("RUSTC_WRAPPER", tool(Role::Rustc, "rustc")?);
        command.env("RUSTDOC", tool(Role::Rustdoc, "rustdoc")?);
        command.env(STAMP, stamp(&session)?);
        session.pass_to(&mut command);
        Ok(command)
    }
}

fn built_by(mut cargo: Command) -> Result<Built> {
    let output = cargo.stderr(Stdio::inherit()).output().cannot("run", "cargo")?;
    if !output.status.success() {
        return Err(Error::Compile("the host code".into()));
    }
    Ok(Built::parse(&output.stdout))
}

fn stamp(session: &Session) -> Result<String> {
    let Some(embedding) = &session.embedding else { return Ok(String::new()) };
    let compiler = &session.backend.executable;
    let file = compiler.metadata().cannot("read", compiler)?;
    Ok(files::name_for(&(format!("{embedding:?}"), compiler, file.len(), file.modified().ok())))
}
