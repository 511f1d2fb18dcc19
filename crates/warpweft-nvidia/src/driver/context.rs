//! Primary contexts, and the handles that live in one.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::panic::{self, AssertUnwindSafe};

use super::api::{Api, Handle, output};
use super::{Gpu, ORIGIN, Result};

/// A GPU's primary context, which the CUDA runtime and NVIDIA's libraries use too. It lasts until
/// the process ends.
#[derive(Clone, Copy)]
pub struct Context {
    pub(super) gpu: Gpu,
    raw: Handle,
}

// SAFETY: the driver is thread-safe, and the context is never released.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

/// A `CUlimit`.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    /// The bytes of stack for each thread.
    StackSize = 0,
    /// The bytes that device code can allocate.
    HeapSize = 2,
}

thread_local! {
    /// The context that [`Context::switch`] last left current on this thread.
    static LEFT_CURRENT: Cell<Handle> = const { Cell::new(std::ptr::null_mut()) };
}

impl Context {
    /// The primary context of `gpu`.
    pub fn primary(gpu: Gpu) -> Result<Context> {
        // SAFETY: the pointer is valid.
        let raw = output(|raw| unsafe { gpu.api.cuDevicePrimaryCtxRetain(raw, gpu.id) })?;
        Ok(Context { gpu, raw })
    }

    /// The `CUcontext`.
    pub fn as_raw(self) -> *mut c_void {
        self.raw
    }

    /// Calls `body` with this context current. Another that was current is restored afterwards, even
    /// if `body` panics.
    pub fn enter<T>(self, body: impl FnOnce() -> T) -> Result<T> {
        let mut panic = None;
        let caught =
            || panic::catch_unwind(AssertUnwindSafe(body)).map_err(|payload| panic = Some(payload));
        let outcome = self.switch(caught);
        if let Some(panic) = panic {
            panic::resume_unwind(panic);
        }
        Ok(outcome?.expect("it did not panic"))
    }

    /// Like [`enter`](Self::enter), for a `body` that does not panic.
    #[inline]
    fn switch<T>(self, body: impl FnOnce() -> T) -> Result<T> {
        ORIGIN.check()?;
        let api = self.gpu.api;
        // SAFETY: the pointer is valid.
        let previous = output(|raw| unsafe { api.cuCtxGetCurrent(raw) })?;
        if previous != self.raw {
            // SAFETY: the context is alive.
            unsafe { api.cuCtxSetCurrent(self.raw) }?;
        }
        let value = body();
        if previous != self.raw && !previous.is_null() {
            // SAFETY: that context was current a moment ago.
            unsafe { api.cuCtxSetCurrent(previous) }?;
        }
        LEFT_CURRENT.set(if previous.is_null() { self.raw } else { previous });
        Ok(value)
    }

    #[inline]
    pub(super) fn call<T>(self, call: impl FnOnce(&Api) -> Result<T>) -> Result<T> {
        self.switch(|| call(self.gpu.api))?
    }

    /// Like [`call`](Self::call), for a call that fails harmlessly in the wrong context. It skips
    /// querying the current context, and retries if another library has changed that.
    #[inline]
    pub(super) fn call_optimistically(self, call: impl Fn(&Api) -> Result<()>) -> Result<()> {
        if LEFT_CURRENT.get() == self.raw && call(self.gpu.api).is_ok() {
            return Ok(());
        }
        self.call(call)
    }

    /// Calls `call` with an out-parameter as its second argument, and returns the value that it stores there.
    pub(super) fn get<T: Default>(
        self,
        call: impl FnOnce(&Api, &mut T) -> Result<()>,
    ) -> Result<T> {
        self.call(|api| output(|value| call(api, value)))
    }

    /// Runs `action` in the relaxed mode of capture. Otherwise a call such as a wait would fail, and spoil a graph that
    /// any other thread is capturing.
    pub fn beside_captures<T>(self, action: impl FnOnce() -> T) -> Result<T> {
        const RELAXED: c_int = 2;
        let mut mode = RELAXED;
        // SAFETY: the pointer is valid.
        let mut exchange =
            || self.call(|api| unsafe { api.cuThreadExchangeStreamCaptureMode(&mut mode) });
        exchange()?;
        let result = action();
        exchange().map(|()| result)
    }

    /// Waits for all the work in the context, whichever library queued it.
    pub fn synchronize(self) -> Result<()> {
        // SAFETY: it takes no arguments.
        self.call(|api| unsafe { api.cuCtxSynchronize() })
    }

    /// Returns the number of a `CUstream`, which no other stream of the process ever has, or `None` if the stream is
    /// capturing.
    ///
    /// # Safety
    ///
    /// The stream must be alive.
    pub unsafe fn id_unless_capturing(self, stream: *mut c_void) -> Result<Option<u64>> {
        // SAFETY: the caller's promise, and the pointers are valid.
        self.call(|api| unsafe {
            let status: c_int = output(|status| api.cuStreamIsCapturing(stream, status))?;
            (status == 0).then(|| output(|id| api.cuStreamGetId(stream, id))).transpose()
        })
    }

    /// The present value of a limit.
    pub fn limit(self, limit: Limit) -> Result<usize> {
        // SAFETY: the pointer is valid.
        self.get(|api, value| unsafe { api.cuCtxGetLimit(value, limit as c_int) })
    }

    /// Sets a limit.
    ///
    /// # Safety
    ///
    /// No kernel may need a larger stack than it is left with.
    pub unsafe fn set_limit(self, limit: Limit, value: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.call(|api| unsafe { api.cuCtxSetLimit(limit as c_int, value) })
    }

    /// The bytes of the GPU's memory that are free.
    pub fn free_memory(self) -> Result<usize> {
        // SAFETY: both pointers are valid.
        self.get(|api, free| unsafe { api.cuMemGetInfo_v2(free, &mut 0) })
    }
}

/// The function that destroys a handle.
pub(super) type Destroy = unsafe fn(&Api, Handle) -> Result<()>;

/// A handle in a context, which is destroyed on drop.
pub(super) struct Owned {
    pub context: Context,
    pub raw: Handle,
    destroy: Destroy,
}

// SAFETY: the driver is thread-safe.
unsafe impl Send for Owned {}
// SAFETY: as above.
unsafe impl Sync for Owned {}

impl Owned {
    /// Owns the handle that `create` stores.
    ///
    /// # Safety
    ///
    /// `destroy` must suit that handle.
    pub(super) unsafe fn new(
        context: Context,
        destroy: Destroy,
        create: impl FnOnce(&Api, *mut Handle) -> Result<()>,
    ) -> Result<Owned> {
        Ok(Owned { context, raw: context.get(|api, raw| create(api, raw))?, destroy })
    }

    #[inline]
    pub(super) fn call<T>(&self, call: impl FnOnce(&Api, Handle) -> Result<T>) -> Result<T> {
        self.context.call(|api| call(api, self.raw))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // This fails only where the context is lost, or the process is ending or is a forked child.
        // The handle has then gone already.
        // SAFETY: `new`'s caller matched `destroy` to the handle, which nothing uses after this.
        _ = self.call(|api, raw| unsafe { (self.destroy)(api, raw) });
    }
}
