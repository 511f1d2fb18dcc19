//! The run-time side of the `specialise` setting.

use std::env;
use std::sync::LazyLock;

use crate::error::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    /// Holds the reason.
    Off(&'static str),
    On,
    /// Every launch waits for a variant with all its values bound. That is for tests.
    Eager,
}

impl Mode {
    /// The mode of this process. The environment is read once.
    pub fn get() -> Result<Mode> {
        static MODE: LazyLock<Result<Mode>> = LazyLock::new(|| {
            let text = |name| env::var_os(name).unwrap_or_default().display().to_string();
            Mode::parse(&text("WARPWEFT_SPECIALISE"), &text("CUDA_MODULE_LOADING"))
        });
        MODE.clone()
    }

    fn parse(setting: &str, loading: &str) -> Result<Mode> {
        match setting {
            "off" => Ok(Mode::Off("WARPWEFT_SPECIALISE is off")),
            "eager" => Ok(Mode::Eager),
            // That is how a program asks that no module be loaded while its kernels run.
            "" | "auto" if loading == "EAGER" => Ok(Mode::Off("CUDA_MODULE_LOADING is EAGER")),
            "" | "auto" | "on" => Ok(Mode::On),
            _ => Err(error!(
                InvalidInput,
                "WARPWEFT_SPECIALISE is {setting:?}; it can be auto, on, off or eager"
            )),
        }
    }
}

#[test]
fn eager_loading_turns_variants_off_unless_they_are_asked_for() {
    assert_eq!(Mode::parse("", "LAZY").unwrap(), Mode::On);
    assert!(matches!(Mode::parse("auto", "EAGER"), Ok(Mode::Off(_))));
    assert_eq!(Mode::parse("on", "EAGER").unwrap(), Mode::On);
    assert!(Mode::parse("no", "").unwrap_err().to_string().contains("auto, on, off or eager"));
}
