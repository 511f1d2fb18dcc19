//! Describes an exported function, and runs it for either front end.

use std::ffi::c_void;
use std::sync::{LazyLock, Mutex, PoisonError};

use warpweft::{Device, Stream};

use crate::caller::Allocator;
use crate::value::{Place, Type, Value};
use crate::{Caller, Error, Result, ensure, error};

/// Implemented by the type that `#[function]` declares under a function's name.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a Python function",
    note = "put `#[function]` on it"
)]
#[doc(hidden)]
pub trait Exported {
    const FUNCTION: Function;
}

/// A Rust function, as Python sees it.
#[doc(hidden)]
pub struct Function {
    pub name: &'static str,
    pub doc: &'static str,
    pub parameters: &'static [&'static str],
    /// The default of each parameter that has one, as a Python literal.
    pub defaults: &'static [Option<&'static str>],
    /// One for each choice of generic arguments, and at least one.
    pub overloads: &'static [Overload],
}

/// One instance of a function.
#[doc(hidden)]
pub struct Overload {
    pub parameters: &'static [Type],
    pub result: Type,
    /// The values must be the arguments of the caller's call, one for each parameter.
    pub run: for<'a> unsafe fn(&Caller<'a>, &'a [Value]) -> Result<Value>,
}

impl Function {
    /// The first overload that takes the element types and the ranks of these arguments.
    fn choose(&self, arguments: &[Value]) -> Result<&Overload> {
        let dtype =
            |overload: &Overload, index: usize| Some(overload.parameters[index].tensor()?.dtype);
        let first_misfit = |overload: &Overload| {
            let is_misfit = |(index, argument): (usize, &Value)| {
                argument.tensor().is_some_and(|tensor| dtype(overload, index) != Some(tensor.dtype))
            };
            arguments.iter().enumerate().position(is_misfit)
        };
        let has_ranks = |overload: &&Overload| {
            let mut tensors = overload.parameters.iter().zip(arguments);
            tensors.all(|(wanted, argument)| {
                wanted
                    .tensor()
                    .zip(argument.tensor())
                    .is_none_or(|(wanted, given)| wanted.rank == given.shape.len())
            })
        };
        let fitting = || self.overloads.iter().filter(|overload| first_misfit(overload).is_none());
        // An overload of other ranks names the argument whose rank is wrong.
        if let Some(overload) = fitting().find(has_ranks).or_else(|| fitting().next()) {
            return Ok(overload);
        }
        // Blame the argument at which the overloads that get furthest fail.
        let index =
            self.overloads.iter().filter_map(first_misfit).max().expect("there is an overload");
        let closest =
            self.overloads.iter().filter(|overload| first_misfit(overload) == Some(index));
        let mut wanted = Vec::new();
        for name in closest.filter_map(|overload| Some(dtype(overload, index)?.name())) {
            wanted.extend((!wanted.contains(&name)).then_some(name));
        }
        let (name, found) = (
            self.parameters[index],
            arguments[index].tensor().expect("a misfit is a tensor").dtype,
        );
        Err(Error::wrong_type(format!("`{name}` must hold {}, not {found}", wanted.join(" or "))))
    }

    /// Where the tensors among `arguments` are, if there are any. They must all be in one place.
    pub(crate) fn place(&self, arguments: &[Value]) -> Result<Option<Place>> {
        let mut places = self
            .parameters
            .iter()
            .zip(arguments)
            .filter_map(|(name, value)| Some((name, value.tensor()?.place)));
        let Some((first, place)) = places.next() else { return Ok(None) };
        for (name, other) in places {
            ensure!(other == place, "`{name}` is on {other}, and `{first}` is on {place}");
        }
        Ok(Some(place))
    }

    /// Runs the function on `stream`.
    ///
    /// # Safety
    ///
    /// `stream` is a `CUstream` of the GPU at `place`, or null on the host. There is an argument for each parameter.
    /// The tensors are at `place`, and are valid for the work that is queued on the stream during this call. If that is
    /// capturing, the framework's user orders the graph against later calls, as for the framework's own ops.
    pub(crate) unsafe fn run(
        &self,
        (place, stream): (Place, *mut c_void),
        arguments: &[Value],
        allocator: &dyn Allocator,
    ) -> Result<Value> {
        let (overload, device) = (self.choose(arguments)?, device(place)?);
        // SAFETY: the caller's contract.
        unsafe {
            device.borrow_stream(stream, |stream| {
                if device.is_gpu() {
                    device.poll().map_err(Error::earlier)?;
                }
                error::catch(|| (overload.run)(&Caller::new(stream, allocator), arguments))
            })?
        }
    }
}

/// The GPUs that calls have used, with their indices.
static GPUS: Mutex<Vec<(usize, Device)>> = Mutex::new(Vec::new());

/// The device that runs calls on tensors in `place`.
pub(crate) fn device(place: Place) -> Result<Device> {
    static IS_REPLAY: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("WARPWEFT_DEVICE").is_some_and(|name| name == "replay"));
    let Place::Gpu(index) = place else {
        return Ok(if *IS_REPLAY { Device::replay() } else { Device::cpu() }?);
    };
    let mut gpus = GPUS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, device)) = gpus.iter().find(|&&(other, _)| other == index) {
        return Ok(device.clone());
    }
    Ok(Device::cuda(index).inspect(|device| gpus.push((index, device.clone())))?)
}

/// Waits for the work of every call so far, and returns the first failure that no call has returned.
pub(crate) fn synchronize() -> Result<()> {
    let gpus = GPUS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    Ok(gpus.iter().try_for_each(|(_, device)| device.synchronize())?)
}

/// Makes the work that is queued on `later` from now on wait for that on `earlier`.
///
/// # Safety
///
/// Both are `CUstream`s of the GPU with this index.
pub(crate) unsafe fn order(gpu: usize, earlier: *mut c_void, later: *mut c_void) -> Result<()> {
    let device = device(Place::Gpu(gpu))?;
    // SAFETY: the caller's contract.
    unsafe {
        let event = device.borrow_stream(earlier, |stream| Stream::record(stream.stream()))??;
        Ok(device.borrow_stream(later, |stream| stream.stream().wait_for(&event))??)
    }
}
