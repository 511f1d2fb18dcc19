//! Readies kernels for launching: those of the program's own images, and those of modules from elsewhere.

use std::sync::{Arc, Mutex};

use warpweft_image::record::{KernelRecord, VariableRecord};
use warpweft_image::{Binding, Template, ptx};
use warpweft_nvidia::driver::{
    Context, Driver, Function, FunctionAttribute, Grouped, Limit, Module, Status,
};

use super::Cuda;
use crate::abi::Shape;
use crate::backend::images::{self, lost_symbol};
use crate::backend::{Address, Code, FastEntry, Kernel, stack};
use crate::error::{DriverResult, Result, ensure, error};
use crate::log::log;
use crate::sys::lock;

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

    pub(super) fn embedded_kernel(&self, record: &KernelRecord) -> Result<Kernel> {
        let (index, entry) = images::find_kernel(record)?;
        let gpu = self.modules.capability;
        if let Some(needs) = entry.needs.filter(|needs| !needs.runs_on(gpu)) {
            return Err(error!(
                NoDeviceCode,
                "kernel `{}` needs {needs}, and the GPU is sm_{gpu}", entry.name
            ));
        }
        let (module, arch) = self.embedded(index, entry.module)?;
        if let Some(needs) = entry.needs.filter(|needs| !needs.contains(arch)) {
            return Err(error!(
                NoDeviceCode,
                "kernel `{}` needs {needs}, and the best code for this sm_{gpu} GPU is for {arch}",
                entry.name
            ));
        }
        images::with_entries(index, Some(arch), entry, |entry| self.entry_in(&module, entry))
    }

    /// Binds values into a template, and loads the result as a module of its own.
    pub(super) fn bound_template(
        &self,
        fast: &FastEntry,
        template: &Template,
        values: &[Option<u64>],
    ) -> Result<Kernel> {
        let ptx = Binding::bind(images::template(fast.image, template)?, values);
        // SAFETY: it is PTX, which the compiler made.
        let module = unsafe { self.load(ptx.as_bytes()) }?;
        self.initialise(&module, &images::images()?[fast.image], template.module)?;
        self.entry_in(&Arc::new(module), fast.entry)
    }

    fn entry_in(
        &self,
        module: &Arc<Module>,
        entry: &'static warpweft_image::Kernel,
    ) -> Result<Kernel> {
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
    }

    /// The stack size at which the GPU's resident threads together use an eighth of its memory.
    fn affordable_stack_size(&self) -> usize {
        const MOST_THREADS_PER_MULTIPROCESSOR: usize = 2048;
        let threads = self.properties.multiprocessors as usize * MOST_THREADS_PER_MULTIPROCESSOR;
        self.properties.total_memory / 8 / threads
    }

    pub(super) fn embedded_variable(&self, record: &VariableRecord) -> Result<Address> {
        let (index, entry) = images::find_variable(record)?;
        let found = self.embedded(index, entry.module)?.0.variable(&entry.symbol).lift()?;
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
