//! The releases of CUDA that `setup` installs, and what a driver can run of a toolkit's output.

use warpweft_nvidia::driver::Version;
use warpweft_nvidia::toolkit::PINNED_VERSION;

/// The releases that `setup` chooses from, newest first. Those before 12.4 lack nvFatbin.
const RELEASES: [&str; 6] = [PINNED_VERSION, "12.9.1", "12.8.1", "12.6.3", "12.5.1", "12.4.1"];

/// The disassemblers have no wheels as old as these toolkits. They read older code too.
const DISASSEMBLER_VERSION: &str = "13.5.76";

/// The oldest driver that has every function which the runtime calls, and the number that NVIDIA gives it on Linux.
pub const OLDEST_DRIVER: (Version, u32) = (Version { major: 12, minor: 4 }, 550);

/// A release of the toolkit, as its wheels name it.
#[derive(Clone, Debug)]
pub struct Release {
    pub name: String,
    pub version: Version,
}

impl Release {
    /// Reads a release such as `13.5.1`. A name such as `12.9` stands for the one in [`RELEASES`], if any.
    pub fn parse(name: &str) -> Result<Release, String> {
        let is_numeric = name.split('.').all(|part| part.parse::<u32>().is_ok());
        let version = Version::parse(name).filter(|_| is_numeric);
        let version = version.ok_or("a release is written as `12.9` or `13.5.1`")?;
        let oldest = Release::oldest().version;
        if version < oldest {
            return Err(format!("the oldest release with all the parts is {oldest}"));
        }
        let known = Release::all().find(|known| known.version.to_string() == name);
        Ok(known.unwrap_or(Release { name: name.into(), version }))
    }

    fn all() -> impl Iterator<Item = Release> {
        RELEASES
            .into_iter()
            .filter_map(|name| Some(Release { name: name.into(), version: Version::parse(name)? }))
    }

    fn oldest() -> Release {
        Release::all().last().expect("there are releases")
    }

    /// The newest release that is no newer than the driver, if there is a driver, or else the oldest.
    pub fn for_driver(driver: Option<Version>) -> Release {
        let suits = |release: &Release| driver.is_none_or(|driver| release.version <= driver);
        Release::all().find(suits).unwrap_or_else(Release::oldest)
    }

    /// Whether its wheels have nvcc. Those of CUDA 12 have only ptxas.
    pub fn has_nvcc(&self) -> bool {
        self.version.major >= 13
    }

    /// Returns the requirement specifiers that pip is asked to install.
    pub fn requirements(&self) -> [String; 3] {
        // In CUDA 12, these two are part of the wheel `nvcc`.
        let split = if self.has_nvcc() { ",nvvm,crt" } else { "" };
        [
            format!(
                "cuda-toolkit[nvcc,nvrtc,nvjitlink,nvfatbin,cudart,cccl{split}]=={}",
                self.name
            ),
            format!("nvidia-cuda-cuobjdump=={DISASSEMBLER_VERSION}"),
            format!("nvidia-cuda-nvdisasm=={DISASSEMBLER_VERSION}"),
        ]
    }
}

/// Says which of a toolkit's output a driver cannot load, if any. A driver reads no PTX that is newer than
/// itself, and runs the cubins of any toolkit up to its own major version.
pub fn mismatch(toolkit: Version, driver: Version) -> Option<String> {
    let refused = if toolkit.major > driver.major { "cubins and PTX" } else { "PTX" };
    (toolkit > driver).then(|| {
        format!(
            "the toolkit is CUDA {toolkit} and the driver is for CUDA {driver}, so the driver cannot load \
             the {refused} that the toolkit makes"
        )
    })
}
