//! Device code from other compilers.

use std::fmt;
use std::sync::Arc;

use warpweft_nvidia::driver;

use super::arguments::Arguments;
use super::memory::{Name, Region};
use super::order::Effect;
use super::storage::{Mutable, Storage};
use super::{AsStream, Buffer, Device, Grid};
use crate::DeviceData;
use crate::backend::cuda::Cuda;
use crate::backend::images::nearest;
use crate::backend::{Address, Kernel, Space};
use crate::error::{DriverResult, Error, Result, ensure, error};
use crate::log::log;

/// PTX, a cubin or a fatbin from any compiler, loaded on a GPU.
///
/// It is unloaded once it, its functions and variables, and the work that uses them have all been
/// dropped or have finished.
#[derive(Clone)]
pub struct Module {
    device: Device,
    cuda: &'static Cuda,
    loaded: Arc<driver::Module>,
}

impl Module {
    /// Loads `code`. A failure carries the driver's log.
    ///
    /// # Safety
    ///
    /// A cubin or fatbin must be whole and well formed: the driver trusts the sizes in its headers.
    pub unsafe fn load(device: &Device, code: impl AsRef<[u8]>) -> Result<Module> {
        let (cuda, code) = (device.require_gpu("loading a module")?, code.as_ref());
        ensure!(!code.is_empty(), InvalidInput, "cannot load a module: it is empty");
        // SAFETY: the caller's promise.
        let loaded = device.timeline().checked(unsafe { cuda.load(code) });
        let loaded = loaded.map_err(|why| why.context("cannot load a module"))?;
        Ok(Module { device: device.clone(), cuda, loaded: Arc::new(loaded) })
    }

    /// The kernel whose symbol is `name`.
    pub fn function(&self, name: &str) -> Result<Function> {
        self.device.timeline().checked(self.prepare(name))
    }

    fn prepare(&self, name: &str) -> Result<Function> {
        let Some(function) = self.loaded.function(name).lift()? else {
            let symbols = self.loaded.function_symbols().unwrap_or_else(|why| {
                log!(DEBUG, "cannot list the kernels of a module: {why}");
                Vec::new()
            });
            let hint = nearest(name, symbols.iter().map(String::as_str));
            return Err(error!(InvalidInput, "the module has no kernel `{name}`{hint}"));
        };
        // SAFETY: the module is loaded.
        let sizes = match unsafe { function.param_sizes() } {
            Err(driver::Error::Load(why)) => {
                log!(DEBUG, "the arguments of `{name}` will not be checked: {why}");
                None
            }
            sizes => Some(sizes.lift()?),
        };
        let (code, max_threads, max_dynamic_shared) =
            self.cuda.prepare(self.loaded.clone(), function, None)?;
        let kernel = Kernel {
            name: name.to_owned().into(),
            code: Box::new(code),
            params: None,
            static_uses: None,
            reporting: None,
            takes_report: false,
            takes_stack: None,
            default_stack_size: 0,
            takes_heap: false,
            derived: &[],
            listed: None,
            launch_bound: None,
            block: None,
            fast_entry: Err("it comes from a module that was loaded at run time"),
            max_threads,
            max_dynamic_shared,
        };
        Ok(Function(Arc::new(Loaded { device: self.device.clone(), kernel, sizes })))
    }

    /// The `__device__`, `__constant__` or `__managed__` variable whose symbol is `name`, as a buffer
    /// of as many `T`s as it has room for. Any use of it is ordered against every launch on the device.
    ///
    /// # Safety
    ///
    /// The variable must hold valid `T`s whenever the buffer is read, and a `__constant__` one must
    /// not be passed to a kernel.
    pub unsafe fn variable<T: DeviceData>(&self, name: &str) -> Result<Buffer<T>> {
        let found = self.device.timeline().checked(self.loaded.variable(name).lift())?;
        let (address, bytes) =
            found.ok_or_else(|| error!(InvalidInput, "the module has no variable `{name}`"))?;
        let len = bytes.checked_div(size_of::<T>()).filter(|len| len * size_of::<T>() == bytes);
        let len = len.filter(|_| address.cast::<T>().is_aligned()).ok_or_else(|| {
            let element = std::any::type_name::<T>();
            error!(InvalidInput, "`{name}` has {bytes} bytes, which are not aligned `{element}`s")
        })?;
        let owner = Box::new(self.loaded.clone());
        let name = Some(Name::variable(name));
        // SAFETY: the variable lives as long as its module, and the caller vouches for its contents.
        unsafe {
            let region =
                Region::adopt(&self.device, Space::Device, Address(address), bytes, owner, name)?;
            Ok(Buffer::from_region(region, len))
        }
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({})", self.device)
    }
}

/// A kernel of a [`Module`].
#[derive(Clone)]
pub struct Function(Arc<Loaded>);

struct Loaded {
    device: Device,
    kernel: Kernel,
    /// The size of each parameter, where the driver can tell.
    sizes: Option<Vec<usize>>,
}

impl Function {
    /// Starts a call, to which the arguments are then added in order.
    pub fn call(&self) -> Call<'_> {
        Call { function: self, arguments: Arguments::default() }
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function({})", self.0.kernel.name)
    }
}

/// A call of a [`Function`] that has not been launched yet.
#[must_use = "a call does nothing until it is launched"]
pub struct Call<'a> {
    function: &'a Function,
    arguments: Arguments,
}

impl<'a> Call<'a> {
    /// Adds an argument that is passed by value.
    pub fn value<T: Copy>(mut self, value: T) -> Self {
        self.arguments.value(value);
        self
    }

    /// Adds the address of a buffer that the kernel reads.
    pub fn reads<T: DeviceData, S: Storage>(mut self, buffer: &'a Buffer<T, S>) -> Self {
        self.arguments.pointer(buffer.region().clone(), Effect::sharing::<T>(), []);
        self
    }

    /// Adds the address of a buffer that the kernel writes, and may read too.
    pub fn writes<T: DeviceData, S: Mutable>(mut self, buffer: &'a mut Buffer<T, S>) -> Self {
        self.arguments.pointer(buffer.region().clone(), Effect::Exclusive, []);
        self
    }

    /// Gives each block `bytes` more of dynamic shared memory.
    pub fn dynamic_shared(mut self, bytes: usize) -> Self {
        self.arguments.reserve_shared::<u8>(bytes);
        self
    }

    /// Queues the kernel on a stream, or on a device's default stream.
    ///
    /// The number and sizes of the arguments are checked, with a driver for CUDA 12.4 or later.
    ///
    /// # Safety
    ///
    /// The kernel must take these arguments, be sound on this grid, use the buffers only as they were
    /// added, and leave valid values in them.
    pub unsafe fn launch(mut self, on: &impl AsStream, grid: Grid) -> Result<()> {
        let (stream, loaded) = (on.as_stream(), &self.function.0);
        let failed =
            |why: Error| why.context(format_args!("cannot launch `{}`", loaded.kernel.name));
        self.check(stream.device()).map_err(failed)?;
        // SAFETY: the caller's promise.
        unsafe { self.arguments.launch(&stream, &loaded.kernel, None, &grid, Some(loaded.clone())) }
            .map_err(failed)
    }

    fn check(&self, device: &Device) -> Result<()> {
        let loaded = &self.function.0;
        device.require_own("its module", &loaded.device)?;
        if let Some(sizes) = &loaded.sizes {
            let (wanted, given) = (sizes.len(), self.arguments.sizes().len());
            ensure!(wanted == given, InvalidInput, "it takes {wanted} arguments, not {given}");
            for (number, (&wanted, given)) in (1..).zip(sizes.iter().zip(self.arguments.sizes())) {
                ensure!(
                    wanted == given,
                    InvalidInput,
                    "argument {number} has {given} bytes, and its parameter has {wanted}"
                );
            }
        }
        self.arguments.check(device, &|index| (index + 1).to_string())
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Call({})", self.function.0.kernel.name)
    }
}
