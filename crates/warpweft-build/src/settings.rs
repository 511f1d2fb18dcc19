//! The settings of the device compiler, and where they come from.
//!
//! A setting is a field of [`Settings`], a row of [`SETTINGS`] and a line of [`Settings::apply`]. The
//! row gives it its key in `Cargo.toml`, its variable and its flag.

use std::env;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use warpweft_compiler::{Input, Job, Pipeline, Route, log};
use warpweft_image::{Arch, Maths};
use warpweft_nvidia::toolkit::Toolkit;

use crate::error::{Error, Result};

/// The settings for compiling device code. A field that is `None` is chosen automatically.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The architectures, oldest first.
    pub arch: Vec<Arch>,
    pub(crate) maths: Option<Maths>,
    pub(crate) format_panics: Option<bool>,
    pub(crate) specialise: Option<bool>,
    pub(crate) route: Option<Route>,
    pub(crate) cubins: Option<bool>,
    pub(crate) pipeline: Pipeline,
    pub(crate) link: Vec<PathBuf>,
    /// Whether source lines are recorded.
    pub lineinfo: bool,
    /// The folder for each stage's files.
    pub keep: Option<PathBuf>,
    pub(crate) timings: bool,
    /// The size and modification time of each file in `link`, so that editing one changes the settings.
    link_stamps: Vec<Option<(u64, SystemTime)>>,
    /// The path of libdevice, which `resolve` derives from `maths` and the toolkit.
    pub(crate) libdevice: Option<PathBuf>,
    /// Whether `WARPWEFT_DEVICE` asks for code for the replay device.
    pub(crate) replay: bool,
}

/// The description of one setting.
#[derive(Debug)]
pub struct Setting {
    /// The name of its key and of its flag.
    pub name: &'static str,
    /// The placeholder for its value in `--help`, or [`Setting::SWITCH`].
    pub value: &'static str,
    /// The setting's description in `--help`.
    pub help: &'static str,
    /// Parses and stores a value. For a list it appends one item, and `auto` empties the list.
    set: fn(&mut Settings, &str) -> Result<(), String>,
}

/// Every setting.
pub const SETTINGS: &[Setting] = &[
    Setting {
        name: "arch",
        value: Setting::LIST,
        help: "GPU architectures, such as sm_80,sm_90a [default: the oldest that the code allows]",
        set: |settings, text| add_architectures(&mut settings.arch, text),
    },
    Setting {
        name: "maths",
        value: "auto|portable|libdevice|libm",
        help: "Where transcendental functions come from [auto: portable, unless a kernel sets `fp`]",
        set: |settings, text| {
            let libraries = [
                ("portable", Maths::Portable),
                ("libdevice", Maths::Libdevice),
                ("libm", Maths::Libm),
            ];
            auto_or(text, libraries).map(|maths| settings.maths = maths)
        },
    },
    Setting {
        name: "panic-messages",
        value: "auto|full|brief",
        help: "Whether a kernel's panic formats its arguments [auto: in dev builds]",
        set: |settings, text| {
            auto_or(text, [("full", true), ("brief", false)])
                .map(|full| settings.format_panics = full)
        },
    },
    Setting {
        name: "specialise",
        value: "auto|on|off|eager",
        help: "Whether kernels get carry chains and, in a release build, variants at run time [auto: on]",
        set: |settings, text| {
            auto_or(text, [("on", true), ("off", false), ("eager", true)])
                .map(|on| settings.specialise = on)
        },
    },
    Setting {
        name: "route",
        value: "auto|llvm|nvvm-lto",
        help: "How machine code is made [auto: nvvm-lto if LTO-IR is linked]",
        set: |settings, text| {
            auto_or(text, [("llvm", Route::Llvm), ("nvvm-lto", Route::NvvmLto)])
                .map(|route| settings.route = route)
        },
    },
    Setting {
        name: "embed",
        value: "auto|ptx|cubin",
        help: "What a program holds; cubins come with PTX for other GPUs [auto: cubins if nvJitLink runs anyway]",
        set: |settings, text| {
            auto_or(text, [("ptx", false), ("cubin", true)]).map(|cubins| settings.cubins = cubins)
        },
    },
    Setting {
        name: "link",
        value: Setting::FILES,
        help: "Files of other device code to link with the kernels",
        set: |settings, text| {
            match auto_or_path(text)? {
                Some(file) => settings.link.push(file),
                None => settings.link.clear(),
            }
            Ok(())
        },
    },
    Setting {
        name: "pipeline",
        value: "NAME|PASSES",
        help: "How device code is optimised: none, cleanup, default, aggressive, or LLVM's passes",
        set: |settings, text| {
            let name = if text == "auto" { "default" } else { text };
            name.parse().map(|pipeline| settings.pipeline = pipeline)
        },
    },
    Setting {
        name: "lineinfo",
        value: Setting::SWITCH,
        help: "Record source lines, for ncu, compute-sanitizer and `inspect`",
        set: |settings, text| switch(text).map(|on| settings.lineinfo = on),
    },
    Setting {
        name: "keep",
        value: "DIR",
        help: "Write what each stage of the device compiler makes to this folder",
        set: |settings, text| auto_or_path(text).map(|dir| settings.keep = dir),
    },
    Setting {
        name: "timings",
        value: Setting::SWITCH,
        help: "Print how long each stage of the device compiler takes",
        set: |settings, text| switch(text).map(|on| settings.timings = on),
    },
];

fn switch(text: &str) -> Result<bool, String> {
    match text {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(format!("unknown value `{text}`; the known ones are true, false")),
    }
}

fn add_architectures(list: &mut Vec<Arch>, text: &str) -> Result<(), String> {
    if text == "auto" {
        list.clear();
        return Ok(());
    }
    let parsed: Result<Vec<Arch>, _> = text.split(',').map(|name| name.trim().parse()).collect();
    list.extend(parsed.map_err(|error| error.to_string())?);
    list.sort();
    list.dedup();
    Ok(())
}

fn auto_or_path(text: &str) -> Result<Option<PathBuf>, String> {
    match text {
        "" => Err("the path is empty".into()),
        "auto" => Ok(None),
        path => Ok(Some(path.into())),
    }
}

/// Splits a list of files at commas, except at those that are part of the name of an existing file.
fn split_files(mut text: &str) -> Vec<String> {
    let mut files = Vec::new();
    loop {
        let ends = Vec::from_iter(text.match_indices(',').map(|(at, _)| at).chain([text.len()]));
        let names =
            ends.iter().rev().flat_map(|&end| [(&text[..end], end), (text[..end].trim(), end)]);
        let existing = names.into_iter().find(|(name, _)| Path::new(name).exists());
        let (file, end) = existing.unwrap_or((text[..ends[0]].trim(), ends[0]));
        files.push(file.into());
        let Some(rest) = text.get(end + 1..) else { return files };
        text = rest;
    }
}

fn auto_or<T: Copy, const N: usize>(
    text: &str,
    choices: [(&str, T); N],
) -> Result<Option<T>, String> {
    match choices.iter().find(|(name, _)| *name == text) {
        Some(&(_, value)) => Ok(Some(value)),
        None if text == "auto" => Ok(None),
        None => {
            let names = choices.map(|(name, _)| name).join(", ");
            Err(format!("unknown value `{text}`; the known ones are auto, {names}"))
        }
    }
}

impl Setting {
    /// The placeholder of a setting that is on or off, whose flag takes no value.
    pub const SWITCH: &str = "true|false";
    /// The placeholders of the settings that are lists of words and lists of paths.
    const LIST: &str = "LIST";
    const FILES: &str = "FILES";

    /// The setting with this key.
    pub fn named(name: &str) -> Option<&'static Setting> {
        SETTINGS.iter().find(|setting| setting.name == name)
    }

    /// The environment variable that sets it.
    pub fn variable(&self) -> String {
        format!("WARPWEFT_{}", self.name.to_uppercase().replace('-', "_"))
    }

    /// Validates `text` as a value of this setting.
    pub fn check(&self, text: &str) -> Result<(), String> {
        (self.set)(&mut Settings::default(), text)
    }

    fn is_list(&self) -> bool {
        matches!(self.value, Setting::LIST | Setting::FILES)
    }

    /// Sets a list to all of `items`, and any other setting to the last of them.
    fn assign(&self, settings: &mut Settings, items: &[String]) -> Result<(), String> {
        let items = items.iter().map(String::as_str);
        let mut steps = self.is_list().then_some("auto").into_iter().chain(items);
        steps.try_for_each(|text| (self.set)(settings, text))
    }

    /// Converts a value from `Cargo.toml` to text items. The value must have the setting's TOML type.
    fn items(&self, value: &Value) -> Result<Vec<String>, String> {
        let is_switch = self.value == Setting::SWITCH;
        let items = match value {
            Value::Bool(on) if is_switch => Some(vec![on.to_string()]),
            Value::String(text) if !is_switch => Some(vec![text.clone()]),
            Value::Array(items) if self.is_list() => {
                items.iter().map(|item| item.as_str().map(String::from)).collect()
            }
            _ => None,
        };
        items.ok_or_else(|| match self.value {
            Setting::SWITCH => format!("it must be true or false, and is {value}"),
            _ if self.is_list() => format!("it must be an array of strings, and is {value}"),
            form => format!("it must be a string ({form}), and is {value}"),
        })
    }
}

/// Values that take precedence over `Cargo.toml`. A later one wins.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    values: Vec<(&'static Setting, Vec<String>, String)>,
    pub(crate) replay: bool,
}

impl Overrides {
    /// Reads the `WARPWEFT_*` variables, and ignores empty ones.
    pub fn from_env() -> Self {
        let replay = env::var_os("WARPWEFT_DEVICE").is_some_and(|device| device == "replay");
        let mut overrides = Overrides { replay, ..Overrides::default() };
        for setting in SETTINGS {
            if let Some(text) = env::var_os(setting.variable()).filter(|text| !text.is_empty()) {
                overrides.set(setting, [text.to_string_lossy().into()], setting.variable());
            }
        }
        overrides
    }

    /// Adds an override. `texts` has the value of a variable, or the value of each use of a flag.
    /// `origin` names that variable or flag in errors.
    pub fn set(
        &mut self,
        setting: &'static Setting,
        texts: impl IntoIterator<Item = String>,
        origin: String,
    ) {
        let split = |text: String| {
            if setting.value == Setting::FILES { split_files(&text) } else { vec![text] }
        };
        self.values.push((setting, texts.into_iter().flat_map(split).collect(), origin));
    }
}

impl Settings {
    /// Reads the `warpweft` table, if there is one, of a manifest's `[<section>.metadata]`.
    pub(crate) fn read(&mut self, metadata: &Value, section: &str, manifest: &Path) -> Result<()> {
        let Some(table) = metadata.get("warpweft") else { return Ok(()) };
        let fail = |problem| Error::Setting {
            origin: format!("[{section}.metadata.warpweft] in `{}`", manifest.display()),
            problem,
        };
        for (key, value) in table.as_object().ok_or_else(|| fail("it must be a table".into()))? {
            let setting = Setting::named(key).ok_or_else(|| {
                let known: Vec<_> = SETTINGS.iter().map(|setting| setting.name).collect();
                fail(format!("unknown key `{key}`; the known ones are {}", known.join(", ")))
            })?;
            let assigned = setting.items(value).and_then(|items| setting.assign(self, &items));
            assigned.map_err(|why| fail(format!("`{key}`: {why}")))?;
        }
        self.anchor(manifest.parent().unwrap_or(manifest));
        Ok(())
    }

    /// Resolves each relative path from `dir`.
    fn anchor(&mut self, dir: &Path) {
        self.link.iter_mut().chain(&mut self.keep).for_each(|path| *path = dir.join(&path));
    }

    /// Applies the overrides, and locates the files that the settings need on this machine.
    pub fn resolve(mut self, overrides: &Overrides) -> Result<Self> {
        for (setting, items, origin) in &overrides.values {
            setting
                .assign(&mut self, items)
                .map_err(|problem| Error::Setting { origin: origin.clone(), problem })?;
        }
        self.anchor(&env::current_dir().unwrap_or_default());
        let stamp = |file: &PathBuf| {
            file.metadata().and_then(|metadata| Ok((metadata.len(), metadata.modified()?))).ok()
        };
        self.link_stamps = self.link.iter().map(stamp).collect();
        self.replay = overrides.replay;
        if self.maths != Some(Maths::Libm) {
            let toolkit = Toolkit::find().map_err(|error| Error::Toolkit(error.to_string()))?;
            self.libdevice = toolkit.and_then(|toolkit| toolkit.libdevice());
            if self.libdevice.is_none() {
                log!("no toolkit with libdevice was found, so kernels cannot use it");
            }
        }
        if self.maths == Some(Maths::Libdevice) && self.libdevice.is_none() {
            return Err(Error::Toolkit(
                "`maths` is set to `libdevice`, but no CUDA toolkit with libdevice was found; \
                 run `cargo warpweft setup`, or set CUDA_HOME"
                    .into(),
            ));
        }
        Ok(self)
    }

    /// Copies the settings into `job`. `dev` says whether the program is a dev build.
    pub fn apply(&self, job: &mut Job, dev: bool) -> Result<(), warpweft_compiler::Error> {
        job.archs = self.arch.clone();
        job.maths = self.maths;
        job.libdevice = self.libdevice.clone();
        job.format_panics = self.format_panics.unwrap_or(dev);
        job.fast_entries = !dev;
        job.specialise = self.specialise.unwrap_or(true);
        job.replay = self.replay;
        job.route = self.route;
        job.cubins = self.cubins;
        job.pipeline = self.pipeline.clone();
        job.lineinfo = self.lineinfo;
        job.keep = self.keep.clone();
        job.inputs = self.link.iter().map(|file| Input::read(file)).collect::<Result<_, _>>()?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(table: Value) -> Result<Settings> {
        let mut settings = Settings::default();
        settings.read(&json!({ "warpweft": table }), "package", Path::new("Cargo.toml"))?;
        Ok(settings)
    }

    #[test]
    fn a_list_is_an_array_or_a_string_with_commas() {
        let settings = read(json!({ "arch": ["sm_90", "sm_80", "sm_90"] })).unwrap();
        assert_eq!(settings.arch, ["sm_80".parse().unwrap(), "sm_90".parse().unwrap()]);
        assert_eq!(read(json!({ "arch": "sm_80, sm_90" })).unwrap(), settings);
    }

    #[test]
    fn a_path_in_the_manifest_is_taken_whole() {
        let settings = read(json!({ "link": ["a,b/k.ll", " c.ll"], "keep": "auto" })).unwrap();
        assert_eq!(settings.link, ["a,b/k.ll", " c.ll"].map(PathBuf::from));
        assert_eq!(settings.keep, None);
    }

    #[test]
    fn a_comma_in_a_flag_separates_files_unless_one_has_it_in_its_name() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("a, b.ll").display().to_string();
        std::fs::write(&file, "").unwrap();
        assert_eq!(split_files(&format!("x.ll, {file},y.ll")), ["x.ll", &file, "y.ll"]);
        assert_eq!(split_files(&file), [file]);
    }

    #[test]
    fn a_mistake_is_named_with_the_choices() {
        for (table, expected) in [
            (json!({ "math": "libm" }), "unknown key `math`; the known ones are arch, maths"),
            (
                json!({ "maths": "3" }),
                "`maths`: unknown value `3`; the known ones are auto, portable, libdevice",
            ),
            (json!({ "arch": ["sm_1"] }), "`arch`: unknown architecture `sm_1`"),
            (json!({ "keep": false }), "`keep`: it must be a string (DIR), and is false"),
            (json!({ "keep": ["a"] }), "`keep`: it must be a string"),
            (json!({ "keep": "" }), "`keep`: the path is empty"),
            (json!({ "pipeline": 3 }), "`pipeline`: it must be a string"),
            (json!({ "lineinfo": "true" }), "`lineinfo`: it must be true or false"),
            (json!({ "timings": 1 }), "`timings`: it must be true or false"),
            (json!({ "link": false }), "`link`: it must be an array of strings"),
            (json!({ "link": ["a", ["b"]] }), "`link`: it must be an array of strings"),
            (json!("libm"), "it must be a table"),
        ] {
            let message = read(table).unwrap_err().to_string();
            assert!(message.starts_with("[package.metadata.warpweft] in `Cargo.toml`: "));
            assert!(message.contains(expected), "{message}");
        }
    }
}
