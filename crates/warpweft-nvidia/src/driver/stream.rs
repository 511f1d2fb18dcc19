//! Streams, and the events and graphs that are queued on them.

use std::ffi::{c_int, c_void};
use std::ptr;

use super::api::Api;
use super::context::Owned;
use super::{Context, Function, Place, Result, Status, unless};

/// A queue of work.
///
/// Its `unsafe` methods share one contract: the memory and code that the work uses must be valid
/// for that use, and free of conflicting accesses, until the work has run.
pub struct Stream(pub(super) Owned);

impl Stream {
    /// A stream that does not synchronise with the legacy default stream.
    pub fn new(context: Context) -> Result<Stream> {
        const NON_BLOCKING: u32 = 1;
        // SAFETY: the pointer is valid, and the destructor is that of a stream.
        let owned = unsafe {
            Owned::new(context, Api::cuStreamDestroy_v2, |api, stream| {
                api.cuStreamCreate(stream, NON_BLOCKING)
            })
        };
        owned.map(Stream)
    }

    /// Uses a `CUstream` that something else owns, or returns `None` if it belongs to another context.
    ///
    /// # Safety
    ///
    /// The stream must outlive the result.
    pub unsafe fn borrow(context: Context, raw: *mut c_void) -> Result<Option<Stream>> {
        // SAFETY: the stream is alive, the pointers are valid, and the destructor does nothing.
        unsafe {
            if context.get(|api, owner| api.cuStreamGetCtx(raw, owner))? != context.as_raw() {
                return Ok(None);
            }
            let store = |_: &Api, stream: *mut *mut c_void| {
                stream.write(raw);
                Ok(())
            };
            Ok(Some(Stream(Owned::new(context, |_, _| Ok(()), store)?)))
        }
    }

    /// The `CUstream`.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.raw
    }

    /// Waits until all its work has run.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        self.0.call(|api, stream| unsafe { api.cuStreamSynchronize(stream) })
    }

    /// Records `event` after the work that has been queued so far.
    pub fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: both are alive.
        self.0.call(|api, stream| unsafe { api.cuEventRecord(event.0.raw, stream) })
    }

    /// Makes later work wait for the latest recording of `event`.
    pub fn wait(&self, event: &Event) -> Result<()> {
        // SAFETY: both are alive.
        self.0.call(|api, stream| unsafe { api.cuStreamWaitEvent(stream, event.0.raw, 0) })
    }

    /// Queues a kernel. `params` has the address of each parameter's value.
    ///
    /// # Safety
    ///
    /// See [`Stream`]. The parameters must be what the kernel expects.
    #[inline]
    pub unsafe fn launch(
        &self,
        function: Function,
        grid: [u32; 3],
        block: [u32; 3],
        dynamic_shared: u32,
        params: &[*const u8],
    ) -> Result<()> {
        let ([x, y, z], [bx, by, bz]) = (grid, block);
        let (function, params, extra) = (function.as_raw(), params.as_ptr(), ptr::null_mut());
        let stream = self.0.raw;
        // SAFETY: the caller's promise. The function belongs to the context, so no other runs it.
        self.0.context.call_optimistically(|api| unsafe {
            api.cuLaunchKernel(function, x, y, z, bx, by, bz, dynamic_shared, stream, params, extra)
        })
    }

    /// Queues a copy between any two places of the host and this GPU.
    ///
    /// # Safety
    ///
    /// See [`Stream`].
    pub unsafe fn copy(&self, to: *mut u8, from: *const u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.0.call(|api, stream| unsafe { api.cuMemcpyAsync(to, from, bytes, stream) })
    }

    /// Queues a copy to this GPU from that of `peer`.
    ///
    /// # Safety
    ///
    /// See [`Stream`].
    pub unsafe fn copy_from_peer(
        &self,
        to: *mut u8,
        peer: Context,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        let (own, peer) = (self.0.context.as_raw(), peer.as_raw());
        // SAFETY: the caller's promise.
        self.0.call(|api, stream| unsafe {
            api.cuMemcpyPeerAsync(to, own, from, peer, bytes, stream)
        })
    }

    /// Queues a fill with `count` copies of `pattern`.
    ///
    /// # Safety
    ///
    /// See [`Stream`]. The address must be aligned to the pattern's length.
    ///
    /// # Panics
    ///
    /// Unless the pattern has 1, 2 or 4 bytes.
    pub unsafe fn fill(&self, to: *mut u8, pattern: &[u8], count: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.0.call(|api, stream| unsafe {
            match *pattern {
                [a] => api.cuMemsetD8Async(to, a, count, stream),
                [a, b] => api.cuMemsetD16Async(to, u16::from_ne_bytes([a, b]), count, stream),
                [a, b, c, d] => {
                    api.cuMemsetD32Async(to, u32::from_ne_bytes([a, b, c, d]), count, stream)
                }
                _ => panic!("a fill's pattern has {} bytes", pattern.len()),
            }
        })
    }

    /// Queues the move of a range of managed memory.
    ///
    /// # Safety
    ///
    /// See [`Stream`].
    pub unsafe fn prefetch(&self, address: *const u8, bytes: usize, to: Place) -> Result<()> {
        let to = to.id(self.0.context);
        // SAFETY: the caller's promise.
        self.0.call(|api, stream| unsafe { api.cuMemPrefetchAsync(address, bytes, to, stream) })
    }

    /// Queues the return of memory to its pool.
    ///
    /// # Safety
    ///
    /// The memory must have come from [`Pool::allocate`](super::Pool::allocate), and every use must come
    /// before this.
    pub unsafe fn free(&self, address: *mut u8) -> Result<()> {
        // SAFETY: the caller's promise.
        self.0.call(|api, stream| unsafe { api.cuMemFreeAsync(address, stream) })
    }

    /// Starts to record work into a graph, in place of running it. Other streams are not affected.
    pub fn begin_capture(&self) -> Result<()> {
        const RELAXED: c_int = 2;
        // SAFETY: the stream is alive.
        self.0.call(|api, stream| unsafe { api.cuStreamBeginCapture_v2(stream, RELAXED) })
    }

    /// Whether the stream is recording work for a graph, or has done so and failed.
    pub fn is_capturing(&self) -> Result<bool> {
        // SAFETY: the stream is alive and the pointer is valid.
        let status: c_int = self
            .0
            .context
            .get(|api, status| unsafe { api.cuStreamIsCapturing(self.0.raw, status) })?;
        Ok(status != 0)
    }

    /// Calls `action` once the graph that the stream is capturing, and every copy of it, has been destroyed and has
    /// stopped running. That call comes from one of the driver's threads, and must not use the driver.
    pub fn after_captured_graph(&self, action: Box<dyn FnOnce() + Send>) -> Result<()> {
        const NO_DESTRUCTOR_SYNC: u32 = 1;
        const MOVE: u32 = 1;
        unsafe extern "C" fn run(action: *mut c_void) {
            // SAFETY: the driver passes the box below, once.
            unsafe { Box::from_raw(action.cast::<Box<dyn FnOnce() + Send>>())() }
        }
        let action = Box::into_raw(Box::new(action)).cast();
        let (mut graph, mut object) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the stream is alive, and each pointer is valid or optional.
        self.0.call(|api, stream| unsafe {
            let (nodes, count) = (ptr::null_mut(), ptr::null_mut());
            api.cuStreamGetCaptureInfo_v2(stream, &mut 0, &mut 0, &mut graph, nodes, count)?;
            api.cuUserObjectCreate(&mut object, action, run, 1, NO_DESTRUCTOR_SYNC)?;
            api.cuGraphRetainUserObject(graph, object, 1, MOVE)
        })
    }

    /// The work since [`begin_capture`](Self::begin_capture), ready to run.
    pub fn end_capture(&self) -> Result<Graph> {
        let context = self.0.context;
        // SAFETY: the handles are alive, the pointers are valid, and the destructors suit them.
        unsafe {
            let graph = Owned::new(context, Api::cuGraphDestroy, |api, graph| {
                api.cuStreamEndCapture(self.0.raw, graph)
            })?;
            let instantiate = |api: &Api, to| api.cuGraphInstantiateWithFlags(to, graph.raw, 0);
            Owned::new(context, Api::cuGraphExecDestroy, instantiate).map(Graph)
        }
    }

    /// Queues a graph.
    ///
    /// # Safety
    ///
    /// See [`Stream`].
    pub unsafe fn launch_graph(&self, graph: &Graph) -> Result<()> {
        // SAFETY: the caller's promise.
        self.0.call(|api, stream| unsafe { api.cuGraphLaunch(graph.0.raw, stream) })
    }
}

/// Recorded work, ready to run. Launches in flight outlive it.
pub struct Graph(Owned);

/// The purpose of an event: timing or ordering. The values are `CUevent_flags`.
#[derive(Clone, Copy, Debug)]
pub enum EventKind {
    /// The event records the time, and a thread that waits for it sleeps instead of spinning.
    Timed = 1,
    /// The event only orders work, which is cheaper.
    Ordering = 2,
}

/// A point in a stream's work.
pub struct Event(Owned);

impl Event {
    /// Creates an event that has not been recorded yet.
    pub fn new(context: Context, kind: EventKind) -> Result<Event> {
        // SAFETY: the pointer is valid, and the destructor is that of an event.
        let owned = unsafe {
            Owned::new(context, Api::cuEventDestroy_v2, |api, event| {
                api.cuEventCreate(event, kind as u32)
            })
        };
        owned.map(Event)
    }

    /// Whether the work before the event has run.
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        let result = self.0.call(|api, event| unsafe { api.cuEventQuery(event) });
        Ok(unless(Status::NOT_READY, result)?.is_some())
    }

    /// Waits until the work before the event has run.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is alive.
        self.0.call(|api, event| unsafe { api.cuEventSynchronize(event) })
    }

    /// The milliseconds from `start` to this event. Both must be timed and done.
    pub fn since(&self, start: &Event) -> Result<f32> {
        // SAFETY: the events are alive and the pointer is valid.
        self.0
            .context
            .get(|api, time| unsafe { api.cuEventElapsedTime(time, start.0.raw, self.0.raw) })
    }
}
