//! The settings of the device compiler, and where they come from.
//!
//! A setting is a field of [`Settings`], a row of [`SETTINGS`] and a line of [`Settings::apply`]. The
//! row gives it its key in `Cargo.toml`, its variable and its flag.

use std::env;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use warpweft_compiler::{Input, Job, Pipeline, Route};
use warpweft_image::{Arch, Maths};
use warpweft_nvidia::toolkit::Toolkit;

use crate::error::{Error, Result};

/// How device code is compiled. `None` leaves the choice to the build.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The architectures, oldest first.
    pub arch: Vec<Arch>,
    pub(crate) maths: Option<Maths>,
    pub(crate) format_panics: Option<bool>,
    pub(crate) route: Option<Route>,
    pub(crate) cubins: Option<bool>,
    pub(crate) pipeline: Pipeline,
    pub(crate) link: Vec<PathBuf>,
    /// Whether source lines are recorded.
    pub lineinfo: bool,
    /// The folder for each stage's files.
    pub keep: Option<PathBuf>,
    pub(crate) timings: bool,
    /// The size and time of each file of `link`, so that a change to one is a change of settings.
    link_stamps: Vec<Option<(u64, SystemTime)>>,
    /// Follows from `maths` and the toolkit.
    pub(crate) libdevice: Option<PathBuf>,
    /// Follows from `WARPWEFT_DEVICE`.
    pub(crate) replay: bool,
}

/// One setting.
#[derive(Debug)]
pub struct Setting {
    /// Its key and its flag.
    pub name: &'static str,
    /// The form of its value, or [`Setting::SWITCH`].
    pub value: &'static str,
    /// What it does.
    pub help: &'static str,
    set: fn(&mut Settings, &str) -> Result<(), String>,
}

/// Every setting.
pub const SETTINGS: &[Setting] = &[
    Setting {
        name: "arch",
        value: "LIST",
        help: "GPU architectures, such as sm_80,sm_90a [default: the oldest that the code allows]",
        set: |settings, text| architectures(text).map(|arch| settings.arch = arch),
    },
    Setting {
        name: "maths",
        value: "auto|libdevice|libm",
        help: "Where sin, exp and their kin come from [auto: libdevice if there is a toolkit]",
        set: |settings, text| {
            auto_or(text, [("libdevice", Maths::Libdevice), ("libm", Maths::Libm)])
                .map(|maths| settings.maths = maths)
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
        value: "LIST",
        help: "Files of other device code to link with the kernels",
        set: |settings, text| {
            settings.link =
                text.split(',').filter(|_| text != "auto").map(|file| file.trim().into()).collect();
            Ok(())
        },
    },
    Setting {
        name: "pipeline",
        value: "NAME|PASSES",
        help: "How device code is optimised: none, cleanup, default, aggressive, or LLVM's passes",
        set: |settings, text| text.parse().map(|pipeline| settings.pipeline = pipeline),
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
        set: |settings, text| {
            settings.keep = Some(text.into());
            Ok(())
        },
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

fn architectures(text: &str) -> Result<Vec<Arch>, String> {
    if text == "auto" {
        return Ok(Vec::new());
    }
    let parsed: Result<Vec<Arch>, _> = text.split(',').map(|name| name.trim().parse()).collect();
    let mut list = parsed.map_err(|error| error.to_string())?;
    list.sort();
    list.dedup();
    Ok(list)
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
    /// The form of a setting that is on or off, whose flag takes no value.
    pub const SWITCH: &str = "true|false";

    /// The setting with this key.
    pub fn named(name: &str) -> Option<&'static Setting> {
        SETTINGS.iter().find(|setting| setting.name == name)
    }

    /// The environment variable that sets it.
    pub fn variable(&self) -> String {
        format!("WARPWEFT_{}", self.name.to_uppercase().replace('-', "_"))
    }

    /// Says what is wrong with `text` as a value, if anything.
    pub fn check(&self, text: &str) -> Result<(), String> {
        (self.set)(&mut Settings::default(), text)
    }
}

/// Values that take precedence over `Cargo.toml`. A later one wins.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    values: Vec<(&'static Setting, String, String)>,
    pub(crate) replay: bool,
}

impl Overrides {
    /// What the environment sets. An empty variable sets nothing.
    pub fn from_env() -> Self {
        let replay = env::var_os("WARPWEFT_DEVICE").is_some_and(|device| device == "replay");
        let mut overrides = Overrides { replay, ..Overrides::default() };
        for setting in SETTINGS {
            if let Some(text) = env::var_os(setting.variable()).filter(|text| !text.is_empty()) {
                overrides.set(setting, text.to_string_lossy().into(), setting.variable());
            }
        }
        overrides
    }

    /// Adds a value. `origin` says in an error where it came from.
    pub fn set(&mut self, setting: &'static Setting, text: String, origin: String) {
        self.values.push((setting, text, origin));
    }
}

impl Settings {
    /// Takes in the `warpweft` table, if any, of a manifest's `[<section>.metadata]`.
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
            (setting.set)(self, &as_flag(value)).map_err(|why| fail(format!("`{key}`: {why}")))?;
        }
        self.anchor(manifest.parent().unwrap_or(manifest));
        Ok(())
    }

    /// Takes each relative path to start at `dir`.
    fn anchor(&mut self, dir: &Path) {
        self.link.iter_mut().chain(&mut self.keep).for_each(|path| *path = dir.join(&path));
    }

    /// Takes in the overrides, and finds what the settings need on this machine.
    pub fn resolve(mut self, overrides: &Overrides) -> Result<Self> {
        for (setting, text, origin) in &overrides.values {
            (setting.set)(&mut self, text)
                .map_err(|problem| Error::Setting { origin: origin.clone(), problem })?;
        }
        self.anchor(&env::current_dir().unwrap_or_default());
        let stamp =
            |file: &PathBuf| file.metadata().and_then(|it| Ok((it.len(), it.modified()?))).ok();
        self.link_stamps = self.link.iter().map(stamp).collect();
        self.replay = overrides.replay;
        if self.maths != Some(Maths::Libm) {
            let toolkit = Toolkit::find().map_err(|error| Error::Toolkit(error.to_string()))?;
            self.libdevice = toolkit.and_then(|toolkit| toolkit.libdevice());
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

    /// Sets up `job`. `dev` says whether the program is a dev build.
    pub fn apply(&self, job: &mut Job, dev: bool) -> Result<(), warpweft_compiler::Error> {
        job.archs = self.arch.clone();
        job.libdevice = self.libdevice.clone();
        job.format_panics = self.format_panics.unwrap_or(dev);
        job.specialise = !dev;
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

/// A value from `Cargo.toml`, as it would be written after a flag.
fn as_flag(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "auto".into(),
        Value::Array(items) => items.iter().map(as_flag).collect::<Vec<_>>().join(","),
        other => other.to_string(),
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
    fn a_mistake_is_named_with_the_choices() {
        for (table, expected) in [
            (json!({ "math": "libm" }), "unknown key `math`; the known ones are arch, maths"),
            (
                json!({ "maths": 3 }),
                "`maths`: unknown value `3`; the known ones are auto, libdevice",
            ),
            (json!({ "arch": ["sm_1"] }), "`arch`: unknown architecture `sm_1`"),
            (json!("libm"), "it must be a table"),
        ] {
            let message = read(table).unwrap_err().to_string();
            assert!(message.starts_with("[package.metadata.warpweft] in `Cargo.toml`: "));
            assert!(message.contains(expected), "{message}");
        }
    }
}
