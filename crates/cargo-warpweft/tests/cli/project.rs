//! Projects to run the command on, and checks of what it did.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use object::{Object, ObjectSection};
use serde_json::Value;
use tempfile::TempDir;
use warpweft_image::{Code, CodeKind, IMAGE_SECTION, Image};
use warpweft_nvidia::toolkit::Toolkit;

pub const COMMAND: &str = env!("CARGO_BIN_EXE_cargo-warpweft");
const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

/// All projects use the workspace's target folder and the same profiles, so they share their dependencies'
/// builds. `Builder` shares them too, as long as they are not incremental. The release profile only has to differ
/// from its dev profile.
const CONFIG: &str = r#"
[profile.dev]
debug = "line-tables-only"

[profile.dev.package."*"]
debug = false
incremental = false

[profile.release.package."*"]
opt-level = 0
"#;

/// Projects overwrite each other's programs in the target folder, so they take turns.
static TARGET_DIR: Mutex<()> = Mutex::new(());

pub struct Project {
    /// The folder's name has a space and non-ASCII letters.
    pub dir: PathBuf,
    _parent: TempDir,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Project {
    pub fn empty() -> Self {
        Project::new(Some(TARGET_DIR.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// A folder with files of device code. Cargo builds nothing there, so it need not wait for other
    /// projects.
    pub fn pieces() -> Self {
        Project::new(None).with("pieces")
    }

    fn new(_turn: Option<MutexGuard<'static, ()>>) -> Self {
        let parent = tempfile::tempdir().unwrap();
        let project =
            Project { dir: parent.path().join("größe und 名前"), _parent: parent, _turn };
        project.write(".cargo/config.toml", CONFIG);
        project.write(
            "Cargo.lock",
            &fs::read_to_string(format!("{PACKAGE}/../../Cargo.lock")).unwrap(),
        );
        project
    }

    /// A copy of a folder in `tests/fixtures`.
    pub fn fixture(name: &str) -> Self {
        Project::empty().with(name)
    }

    fn with(self, fixture: &str) -> Self {
        self.copy(&Path::new(PACKAGE).join("tests/fixtures").join(fixture), Path::new(""));
        self
    }

    /// A program called `program`, whose `main.rs` is `source`.
    pub fn program(source: &str) -> Self {
        let project = Project::empty();
        let manifest = "[package]\nname = \"program\"\nedition = \"2024\"\n\n\
                        [dependencies]\nwarpweft = { path = \"$CRATES/warpweft\" }\n";
        project.write("Cargo.toml", manifest);
        project.write("src/main.rs", source);
        project
    }

    fn copy(&self, from: &Path, to: &Path) {
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            let (from, to) = (entry.path(), to.join(entry.file_name()));
            if from.is_dir() {
                self.copy(&from, &to);
            } else {
                self.write(to, &fs::read_to_string(from).unwrap());
            }
        }
    }

    pub fn write(&self, file: impl AsRef<Path>, text: &str) -> PathBuf {
        let file = self.dir.join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        let crates = Path::new(PACKAGE).parent().unwrap().to_str().unwrap();
        fs::write(&file, text.replace("$CRATES", crates)).unwrap();
        file
    }

    pub fn script(&self, file: &str, body: &str) -> PathBuf {
        script(&self.dir.join(file), body)
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.dir.join(file)).unwrap()
    }

    pub fn edit(&self, file: &str, old: &str, new: &str) {
        let text = self.read(file);
        assert!(text.contains(old), "{file} has no `{old}`");
        self.write(file, &text.replace(old, new));
    }

    /// `program` with these space-separated arguments, in the project's folder.
    pub fn command(&self, program: impl AsRef<Path>, line: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(line.split_whitespace()).current_dir(&self.dir);
        command.env("CARGO_TARGET_DIR", target_dir()).env("CARGO_TERM_COLOR", "never");
        command.env("WARPWEFT_DEVICE", "replay").env_remove("CARGO_INCREMENTAL");
        command
    }

    /// `cargo warpweft` with these arguments.
    pub fn warpweft(&self, line: &str) -> Command {
        self.command(COMMAND, &format!("warpweft {line}"))
    }

    pub fn cargo(&self, line: &str) -> Command {
        self.command(env!("CARGO"), line)
    }
}

pub fn target_dir() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

/// A file that `cargo warpweft` built, such as `debug/program`.
pub fn built(name: &str) -> PathBuf {
    target_dir().join("warpweft").join(name)
}

/// The files and folders at any depth in `dir`, except for those inside a sidecar.
pub fn everything_in(dir: &Path) -> Vec<PathBuf> {
    let entries = dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let with_contents = |path: PathBuf| {
        let enters = path.is_dir() && path.extension().is_none_or(|ending| ending != "warpweft");
        [if enters { everything_in(&path) } else { Vec::new() }, vec![path]].concat()
    };
    entries.flat_map(with_contents).collect()
}

pub fn script(file: &Path, body: &str) -> PathBuf {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(file, Permissions::from_mode(0o755)).unwrap();
    file.into()
}

/// The image in a program.
pub fn image(program: &Path) -> Image {
    let bytes = fs::read(program).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let section = file.section_by_name(IMAGE_SECTION).expect("the program has an image");
    let [image] = Image::read_all(section.data().unwrap()).unwrap().try_into().unwrap();
    image
}

/// The architectures that any module has code for, oldest first.
pub fn archs(image: &Image) -> Vec<String> {
    let archs = BTreeSet::from_iter(image.code.iter().map(|code| code.arch));
    archs.iter().map(ToString::to_string).collect()
}

/// The PTX of the module that holds a kernel, for its newest architecture.
pub fn ptx_of<'a>(image: &'a Image, symbol: &str) -> &'a str {
    let kernel = image.manifest.kernels.iter().find(|kernel| kernel.symbol == symbol).unwrap();
    let is_own = |code: &&Code| code.module == kernel.module && code.kind == CodeKind::Ptx;
    str::from_utf8(&image.code.iter().rfind(is_own).unwrap().bytes).unwrap()
}

pub fn ptxas() -> PathBuf {
    let ptxas = Toolkit::find().unwrap().and_then(|toolkit| toolkit.program("ptxas"));
    ptxas.expect("this test needs ptxas; run `cargo warpweft setup`")
}

/// What a command printed.
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Printed {
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        let Printed { stdout, stderr } = self;
        assert!(stdout.contains(text) || stderr.contains(text), "no `{text}` in\n{stdout}{stderr}");
        self
    }

    #[track_caller]
    pub fn omits(&self, text: &str) -> &Self {
        let Printed { stdout, stderr } = self;
        assert!(!stdout.contains(text) && !stderr.contains(text), "`{text}` in\n{stdout}{stderr}");
        self
    }

    /// The messages of `--message-format=json` that have this `reason`.
    pub fn messages(&self, reason: &str) -> Vec<Value> {
        let all = self.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        all.filter(|message| message["reason"] == reason).collect()
    }

    /// The crates that cargo compiled, sorted.
    pub fn compiled(&self) -> Vec<&str> {
        let lines = self.stderr.lines().filter_map(|line| line.trim().strip_prefix("Compiling "));
        let mut names: Vec<_> = lines.filter_map(|rest| rest.split(' ').next()).collect();
        names.sort();
        names
    }
}

pub trait Run {
    fn exits(&mut self, code: i32) -> Printed;

    #[track_caller]
    fn succeeds(&mut self) -> Printed {
        self.exits(0)
    }
}

impl Run for Command {
    #[track_caller]
    fn exits(&mut self, code: i32) -> Printed {
        let output = self.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(code), "{self:?}\n{stdout}{stderr}");
        Printed { stdout, stderr }
    }
}

impl Project {
    /// Runs nvcc in the project's folder.
    pub fn nvcc(&self, line: &str) {
        self.command(ptxas().with_file_name("nvcc"), line).succeeds();
    }

    /// What `inspect --json` prints for these arguments.
    pub fn inspect(&self, line: &str) -> Value {
        serde_json::from_str(&self.warpweft(&format!("inspect --json {line}")).succeeds().stdout)
            .unwrap()
    }
}

/// One field of each item in a JSON list.
pub fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}
