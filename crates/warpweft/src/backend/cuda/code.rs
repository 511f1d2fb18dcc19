//! Loading device code: the program's own images, and modules from elsewhere.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use warpweft_image::record::{KernelRecord, VariableRecord};
use warpweft_image::{self as image, Arch, CodeKind, Image, ptx};
use warpweft_nvidia::driver::{
    Context, Driver, Function, FunctionAttribute, Grouped, Limit, Module, Status,
};

use super::Cuda;
use crate::abi::Shape;
use crate::backend::images::{self, lost_symbol};
use crate::backend::{Address, Code, Kernel, stack};
use crate::error::{DriverResult, Result, ensure, error};
use crate::log::log;
use crate::sys::lock;

/// The images that are loaded on one GPU.
pub(super) struct Loader {
    /// The GPU's compute capability times ten.
    capability: u32,
    /// The loaded module and its architecture, keyed by the image's index.
    modules: Mutex<HashMap<usize, (Arc<Module>, Arch)>>,
}

impl Loader {
    pub fn new(capability: u32) -> Loader {
        Loader { capability, modules: Mutex::default() }
    }
}

/// The forms in `code` that suit a GPU, best first: the newest architecture, which has the most
/// kernels, and then machine code before PTX.
fn candidates(code: &[image::Code], capability: u32) -> Vec<&image::Code> {
    let suits = |code: &&image::Code| match code.kind {
        CodeKind::Cubin => code.arch.cubin_runs_on(capability),
        CodeKind::Ptx => code.arch.ptx_runs_on(capability),
        _ => false,
    };
    let mut found: Vec<_> = code.iter().filter(suits).collect();
    found.sort_by_key(|code| (Reverse(code.arch), code.kind != CodeKind::Cubin));
    found
}

impl Cuda {
    /// Loads PTX, a cubin or a fatbin.
    ///
    /// # Safety
    ///
    /// The contract of [`Module::load`] applies.
    pub unsafe fn load(&self, code: &[u8]) -> Result<Module> {
        // SAFETY: the caller's contract.
        match unsafe { Module::load(self.context, code) } {
            Err(why) if why.status() == Some(Status::UNSUPPORTED_PTX_VERSION) => {
                let driver = Driver::get().and_then(Driver::version).lift()?;
                let ptx = ptx::version(code).map_or("its PTX".into(), |isa| format!("PTX {isa}"));
                Err(error!(
                    NoDeviceCode,
                    "{ptx} is newer than the driver, which is for CUDA {driver}; update the driver, \
                     or build a cubin for this GPU\n{why}"
                ))
            }
            loaded => loaded.lift(),
        }
    }

    /// Loads the best form of an image that the driver accepts, unless it is loaded already.
    fn embedded(&self, index: usize) -> Result<(Arc<Module>, Arch)> {
        let mut modules = lock(&self.code.modules);
        if let Some(loaded) = modules.get(&index) {
            return Ok(loaded.clone());
        }
        let (Image { manifest, code: forms, .. }, gpu) =
            (&images::images()?[index], self.code.capability);
        let mut refusal = None;
        for code in candidates(forms, gpu) {
            let (kind, arch) = (code.kind, code.arch);
            let link = || {
                Module::link(self.context, &code.bytes, ptx::register_limit(&code.bytes))
                    .inspect_err(|why| log!(DEBUG, "loading PTX that did not link: {why}"))
                    .ok()
            };
            let links = code.kind == CodeKind::Ptx && ptx::is_slow_to_load(&manifest.kernels);
            let linked = (links && !ptx::needs_whole_program(&code.bytes)).then(link).flatten();
            // SAFETY: the compiler made this code.
            let loaded = linked.map_or_else(|| unsafe { self.load(&code.bytes) }, Ok);
            match loaded {
                Ok(module) => {
                    log!(DEBUG, "loaded image {index} as {kind:?} for {arch}");
                    return Ok(modules.entry(index).or_insert((Arc::new(module), arch)).clone());
                }
                Err(why) => {
                    log!(DEBUG, "the driver refused image {index} as {kind:?} for {arch}: {why}");
                    refusal = Some(why.context("cannot load the program's device code"));
                }
            }
        }
        Err(refusal.unwrap_or_else(|| {
            let mut built: Vec<_> = forms.iter().map(|code| code.arch.to_string()).collect();
            built.dedup();
            error!(
                NoDeviceCode,
                "the program's device code is for {}, and the GPU is sm_{gpu}; build it with \
                 `--arch sm_{gpu}`",
                built.join(", ")
            )
        }))
    }

    pub(super) fn embedded_kernel(&self, record: &KernelRecord) -> Result<Kernel> {
        let (index, entry) = images::find_kernel(record)?;
        let (module, arch) = self.embedded(index)?;
        let needs = entry.needs.unwrap_or(arch);
        ensure!(
            arch.includes(needs),
            NoDeviceCode,
            "kernel `{}` needs {needs}, and the best code for this sm_{} GPU is for {arch}",
            entry.name,
            self.code.capability
        );
        images::with_entries(index, entry, |entry| {
            let function = module.function(&entry.symbol).lift()?;
            let function = function.ok_or_else(|| lost_symbol(&entry.symbol))?;
            // SAFETY: the module is loaded.
            let frames = unsafe { function.attribute(FunctionAttribute::LocalSizeBytes) }.lift()?;
            ensure!(
                frames as usize <= stack::MAX_SIZE,
                Limit,
                "kernel `{}` needs {frames} bytes of stack, past the limit of {} a thread; keep its \
                 large arrays in a `Vec` or a buffer",
                entry.name,
                stack::MAX_SIZE
            );
            let (code, threads, shared) =
                self.prepare(module.clone(), function, entry.stack_reserve)?;
            Ok(Kernel {
                default_stack_size: stack::default_size(entry, self.affordable_stack_size()),
                ..images::compiled_kernel(entry, code, threads, shared)
            })
        })
    }

    /// The stack size at which the GPU's resident threads together use an eighth of its memory.
    fn affordable_stack_size(&self) -> usize {
        const MOST_THREADS_PER_MULTIPROCESSOR: usize = 2048;
        let threads = self.properties.multiprocessors as usize * MOST_THREADS_PER_MULTIPROCESSOR;
        self.properties.total_memory / 8 / threads
    }

    pub(super) fn embedded_variable(&self, record: &VariableRecord) -> Result<Address> {
        let (index, entry) = images::find_variable(record)?;
        let found = self.embedded(index)?.0.variable(&entry.symbol).lift()?;
        let found = found.filter(|&(_, size)| size as u64 >= record.size);
        found.map(|(address, _)| Address(address)).ok_or_else(|| lost_symbol(&entry.symbol))
    }

    /// Prepares a function of `module` for launches. Also returns its limits on the threads and the
    /// dynamic shared memory of a block.
    pub fn prepare(
        &self,
        module: Arc<Module>,
        function: Function,
        stack_reserve: Option<u64>,
    ) -> Result<(CudaCode, u32, usize)> {
        // Opt in to the maximum shared memory once, so that concurrent launches never race to set it.
        // SAFETY: the module is loaded.
        let (threads, shared) = unsafe {
            let fixed = function.attribute(FunctionAttribute::SharedSizeBytes).lift()?;
            let shared = (self.properties.max_shared_memory as u32).saturating_sub(fixed);
            function.set_attribute(FunctionAttribute::MaxDynamicSharedSizeBytes, shared).lift()?;
            (function.attribute(FunctionAttribute::MaxThreadsPerBlock).lift()?, shared)
        };
        let code = CudaCode { context: self.context, _module: module, function, stack_reserve };
        Ok((code, threads, shared as usize))
    }
}

pub(crate) struct CudaCode {
    context: Context,
    _module: Arc<Module>,
    pub(super) function: Function,
    stack_reserve: Option<u64>,
}

impl Code for CudaCode {
    fn grow_stacks(&self, shape: &Shape) -> Result<()> {
        static GROWING: Mutex<()> = Mutex::new(());
        let Some(reserve) = self.stack_reserve else { return Ok(()) };
        let (bytes, _growing) = (shape.stack_size + reserve as usize, lock(&GROWING));
        if self.context.limit(Limit::StackSize).lift()? >= bytes {
            return Ok(());
        }
        log!(DEBUG, "growing the stack of every thread to {bytes} bytes");
        // SAFETY: the stack only grows.
        let grown = unsafe { self.context.set_limit(Limit::StackSize, bytes) }.lift();
        grown.map_err(|why| {
            why.context(format_args!("cannot give each thread {bytes} bytes of stack"))
        })
    }

    fn occupancy(&self, threads: u32, dynamic_shared: usize) -> Result<u32> {
        // SAFETY: this holds the module.
        unsafe { self.function.occupancy(threads, dynamic_shared) }.lift()
    }

    fn capacity(&self, shape: &Shape, multiprocessors: u32) -> Result<u32> {
        Ok(match shape.cluster.iter().product() {
            1 => {
                multiprocessors
                    * self.occupancy(shape.block.iter().product(), shape.dynamic_shared)?
            }
            // SAFETY: this holds the module.
            size => size * unsafe { self.function.resident_clusters(&grouped(shape)) }.lift()?,
        })
    }
}

pub(super) fn grouped(shape: &Shape) -> Grouped {
    let &Shape { grid, block, cluster, cooperative, dynamic_shared, .. } = shape;
    Grouped { grid, block, cluster, cooperative, dynamic_shared: dynamic_shared as u32 }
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
