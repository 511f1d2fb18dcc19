//! Loads each module of the program's images when one of its kernels or statics is first used.
//!
//! So a launch waits for the driver to compile only its own module, and code that the driver refuses fails only
//! the kernels of that module.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, Once};

use warpweft_image::report::Failures;
use warpweft_image::{self as image, Arch, CodeKind, Image, ptx};
use warpweft_nvidia::driver::Module;

use super::Cuda;
use crate::backend::images::{self, lost_symbol};
use crate::backend::{Address, Backend};
use crate::error::{DriverResult, Result, error};
use crate::log::log;
use crate::sys::lock;

/// A module on a GPU, with the architecture of the form that was loaded.
type Loaded = (Arc<Module>, Arch);

/// The place for one module. It stays locked while that loads, which holds up no other module.
type Slot = Arc<Mutex<Option<Loaded>>>;

/// The modules that are loaded on one GPU.
pub(super) struct Modules {
    /// The GPU's compute capability times ten.
    pub capability: u32,
    /// Keyed by the image's index and the module's number.
    slots: Mutex<HashMap<(usize, usize), Slot>>,
    /// The [`Failures`] that they all share.
    failures: Mutex<Option<Address>>,
    eager_load: Once,
}

impl Modules {
    pub fn new(capability: u32) -> Modules {
        Modules {
            capability,
            slots: Mutex::default(),
            failures: Mutex::default(),
            eager_load: Once::new(),
        }
    }
}

/// The forms in `code` that suit a GPU, best first: the newest architecture, which has the most
/// kernels, and then machine code before PTX.
fn candidates<'a>(
    code: impl IntoIterator<Item = &'a image::Code>,
    capability: u32,
) -> Vec<&'a image::Code> {
    let suits = |code: &&image::Code| match code.kind {
        CodeKind::Cubin => code.arch.cubin_runs_on(capability),
        CodeKind::Ptx => code.arch.ptx_runs_on(capability),
        _ => false,
    };
    let mut found: Vec<_> = code.into_iter().filter(suits).collect();
    found.sort_by_key(|code| (Reverse(code.arch), code.kind != CodeKind::Cubin));
    found
}

impl Cuda {
    /// A module of the image with this index, which is loaded unless it is already.
    pub(super) fn embedded(&self, index: usize, number: usize) -> Result<Loaded> {
        let images = images::images()?;
        self.modules.eager_load.call_once(|| {
            // A load may wait for running kernels. CUDA's own setting is how a program avoids that.
            if std::env::var_os("CUDA_MODULE_LOADING").is_some_and(|mode| mode == "EAGER") {
                for (index, image) in images.iter().enumerate() {
                    let forms = image.code.iter().filter(|code| code.kind.is_loadable());
                    for number in BTreeSet::from_iter(forms.map(|code| code.module)) {
                        // The module's first use tries again, and returns the error.
                        if let Err(why) = self.load_once(image, index, number) {
                            log!(DEBUG, "module {number} could not be loaded eagerly: {why}");
                        }
                    }
                }
            }
        });
        self.load_once(&images[index], index, number)
    }

    fn load_once(&self, image: &'static Image, index: usize, number: usize) -> Result<Loaded> {
        let slot = lock(&self.modules.slots).entry((index, number)).or_default().clone();
        let mut slot = lock(&slot);
        if let Some(loaded) = &*slot {
            return Ok(loaded.clone());
        }
        let (module, arch) = self.load_best(image, number)?;
        self.initialise(&module, image, number)?;
        Ok(slot.insert((Arc::new(module), arch)).clone())
    }

    /// Loads the best form of a module that the driver accepts. If it accepts none, the error is its
    /// refusal of the best form.
    fn load_best(&self, image: &Image, number: usize) -> Result<(Module, Arch)> {
        let is_form = |code: &&image::Code| code.module == number && code.kind.is_loadable();
        let (forms, gpu) = (|| image.code.iter().filter(is_form), self.modules.capability);
        let kernels = || image.manifest.kernels.iter().filter(|kernel| kernel.module == number);
        let mut refusal = None;
        let mut candidates = candidates(forms(), gpu);
        // Code for `sm_100f` can have a kernel that the code for `sm_103` lacks.
        let needs = || kernels().filter_map(|kernel| kernel.needs);
        candidates.sort_by_key(|code| needs().filter(|needs| !needs.contains(code.arch)).count());
        for &image::Code { kind, arch, ref bytes, .. } in candidates {
            let link = || {
                Module::link(self.context, bytes, ptx::register_limit(bytes))
                    .inspect_err(|why| log!(DEBUG, "loading PTX that did not link: {why}"))
                    .ok()
            };
            let links = kind == CodeKind::Ptx && ptx::is_linked_on_load(kernels(), bytes);
            let linked = links.then(link).flatten();
            // SAFETY: the compiler made this code.
            match linked.map_or_else(|| unsafe { self.load(bytes) }, Ok) {
                Ok(module) => {
                    let count = kernels().count();
                    log!(
                        DEBUG,
                        "loaded module {number}, of {count} kernels, as {kind:?} for {arch}"
                    );
                    return Ok((module, arch));
                }
                Err(why) => {
                    log!(DEBUG, "the driver refused module {number} as {kind:?} for {arch}: {why}");
                    refusal.get_or_insert_with(|| {
                        why.context("cannot load the program's device code")
                    });
                }
            }
        }
        Err(refusal.unwrap_or_else(|| {
            let mut built: Vec<_> = forms().map(|code| code.arch.to_string()).collect();
            built.dedup();
            error!(
                NoDeviceCode,
                "the program's device code is for {}, and the GPU is sm_{gpu}; build it with \
                 `--arch sm_{gpu}`",
                built.join(", ")
            )
        }))
    }

    /// Writes the variables whose values are not in a new module's code.
    pub(super) fn initialise(
        &self,
        module: &Module,
        image: &'static Image,
        number: usize,
    ) -> Result<()> {
        let write = |symbol: &str, (address, size): (*mut u8, usize), value: &[u8]| {
            if size < value.len() {
                return Err(lost_symbol(symbol));
            }
            // SAFETY: the variable has room, and no kernel of the module has been launched.
            unsafe { self.copy(Address(address), Address(value.as_ptr().cast_mut()), value.len()) }
        };
        for data in image.data.iter().filter(|data| data.module == number) {
            // The code for this architecture may have no use for it.
            if let Some(variable) = module.variable(&data.symbol).lift()? {
                write(&data.symbol, variable, images::value(data)?)?;
            }
        }
        if let Some(variable) = module.variable(Failures::SYMBOL).lift()? {
            write(Failures::SYMBOL, variable, &self.failures()?.ptr().addr().to_ne_bytes())?;
        }
        Ok(())
    }

    fn failures(&self) -> Result<Address> {
        let (mut table, size) = (lock(&self.modules.failures), size_of::<Failures>());
        let address = table.map_or_else(|| self.allocate_heap(size, size), Ok)?;
        Ok(*table.insert(address))
    }
}

#[cfg(test)]
mod tests {
    use CodeKind::{Cubin, Ptx};

    use super::*;

    #[test]
    fn a_gpu_gets_the_newest_code_that_suits_it_and_a_cubin_before_ptx() {
        let forms = [(Ptx, "sm_75"), (Ptx, "sm_90"), (Cubin, "sm_80"), (Cubin, "sm_90")]
            .map(|(kind, arch)| image::Code::new(kind, arch.parse().unwrap(), Vec::new()));
        let order = |gpu| -> Vec<_> {
            candidates(&forms, gpu).iter().map(|code| (code.kind, code.arch.number())).collect()
        };
        assert_eq!(order(90), [(Cubin, 90), (Ptx, 90), (Ptx, 75)]);
        assert_eq!(order(86), [(Cubin, 80), (Ptx, 75)]);
        assert_eq!(order(120), [(Ptx, 90), (Ptx, 75)]);
        assert_eq!(order(70), []);
    }
}
