//! The driver's functions, as `cuda.h` declares them.
//!
//! Where a function has several versions, the table names the oldest that does the job, so that
//! older drivers work.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;

use super::{Error, Result, Status};
use crate::sys::library::{Library, table};

/// Any of the driver's opaque handles.
pub(super) type Handle = *mut c_void;

/// `CUmemPoolProps`.
#[repr(C)]
pub(crate) struct PoolProperties {
    pub allocation_type: c_int,
    pub handle_types: c_int,
    pub location_type: c_int,
    pub location_id: c_int,
    pub reserved: [u64; 9],
}

/// `CUmemAccessDesc`.
#[repr(C)]
pub(crate) struct AccessDescription {
    pub location_type: c_int,
    pub location_id: c_int,
    pub flags: c_int,
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(crate) struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub dynamic_shared: c_uint,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub count: c_uint,
}

/// `CUlaunchAttribute`, for the values that are up to three integers.
#[repr(C)]
pub(crate) struct LaunchAttribute {
    pub id: u64,
    pub value: [c_uint; 3],
    pub unused: [c_uint; 13],
}

table! {
    Api -> Error {
        fn cuInit(flags: c_uint);
        fn cuDriverGetVersion(version: *mut c_int);
        fn cuGetErrorName(status: c_int, text: *mut *const c_char);
        fn cuGetErrorString(status: c_int, text: *mut *const c_char);

        fn cuDeviceGetCount(count: *mut c_int);
        fn cuDeviceGet(device: *mut c_int, ordinal: c_int);
        fn cuDeviceGetName(name: *mut c_char, len: c_int, device: c_int);
        fn cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: c_int);
        fn cuDeviceTotalMem_v2(bytes: *mut usize, device: c_int);
        fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);

        fn cuCtxGetCurrent(context: *mut Handle);
        fn cuCtxSetCurrent(context: Handle);
        fn cuCtxSynchronize();
        fn cuCtxGetLimit(value: *mut usize, limit: c_int);
        fn cuCtxSetLimit(limit: c_int, value: usize);

        fn cuDeviceCanAccessPeer(can: *mut c_int, device: c_int, peer: c_int);
        fn cuCtxEnablePeerAccess(peer: Handle, flags: c_uint);
        fn cuMemPoolSetAccess(pool: Handle, access: *const AccessDescription, count: usize);

        fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
        fn cuMemAlloc_v2(address: *mut *mut u8, bytes: usize);
        fn cuMemAllocManaged(address: *mut *mut u8, bytes: usize, flags: c_uint);
        fn cuMemHostAlloc(address: *mut *mut u8, bytes: usize, flags: c_uint);
        fn cuMemFree_v2(address: *mut u8);
        fn cuMemFreeHost(address: *mut u8);
        fn cuMemPoolCreate(pool: *mut Handle, properties: *const PoolProperties);
        fn cuMemPoolDestroy(pool: Handle);
        fn cuMemPoolSetAttribute(pool: Handle, attribute: c_int, value: *mut u64);
        fn cuMemPoolTrimTo(pool: Handle, keep: usize);
        fn cuMemAllocFromPoolAsync(address: *mut *mut u8, bytes: usize, pool: Handle, stream: Handle);
        fn cuMemFreeAsync(address: *mut u8, stream: Handle);
        fn cuMemAdvise(address: *const u8, bytes: usize, advice: c_int, device: c_int);
        fn cuMemPrefetchAsync(address: *const u8, bytes: usize, device: c_int, stream: Handle);
        fn cuMemcpyAsync(to: *mut u8, from: *const u8, bytes: usize, stream: Handle);
        fn cuMemcpyPeerAsync(
            to: *mut u8, to_context: Handle, from: *const u8, from_context: Handle,
            bytes: usize, stream: Handle,
        );
        fn cuMemsetD8Async(to: *mut u8, value: u8, count: usize, stream: Handle);
        fn cuMemsetD16Async(to: *mut u8, value: u16, count: usize, stream: Handle);
        fn cuMemsetD32Async(to: *mut u8, value: u32, count: usize, stream: Handle);

        fn cuStreamCreate(stream: *mut Handle, flags: c_uint);
        fn cuStreamDestroy_v2(stream: Handle);
        fn cuStreamGetCtx(stream: Handle, context: *mut Handle);
        fn cuStreamGetId(stream: Handle, id: *mut u64);
        fn cuStreamSynchronize(stream: Handle);
        fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint);
        fn cuStreamBeginCapture_v2(stream: Handle, mode: c_int);
        fn cuStreamIsCapturing(stream: Handle, status: *mut c_int);
        fn cuStreamGetCaptureInfo_v2(
            stream: Handle, status: *mut c_int, id: *mut u64, graph: *mut Handle,
            dependencies: *mut *const Handle, count: *mut usize,
        );
        fn cuThreadExchangeStreamCaptureMode(mode: *mut c_int);
        fn cuStreamEndCapture(stream: Handle, graph: *mut Handle);

        fn cuEventCreate(event: *mut Handle, flags: c_uint);
        fn cuEventDestroy_v2(event: Handle);
        fn cuEventRecord(event: Handle, stream: Handle);
        fn cuEventQuery(event: Handle);
        fn cuEventSynchronize(event: Handle);
        fn cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle);

        fn cuGraphInstantiateWithFlags(executable: *mut Handle, graph: Handle, flags: u64);
        fn cuGraphLaunch(executable: Handle, stream: Handle);
        fn cuGraphDestroy(graph: Handle);
        fn cuGraphExecDestroy(executable: Handle);
        fn cuGraphRetainUserObject(graph: Handle, object: Handle, count: c_uint, flags: c_uint);
        fn cuUserObjectCreate(
            object: *mut Handle, data: *mut c_void, destroy: unsafe extern "C" fn(*mut c_void),
            count: c_uint, flags: c_uint,
        );

        fn cuModuleLoadDataEx(
            module: *mut Handle, image: *const c_void,
            count: c_uint, options: *mut c_int, values: *mut *mut c_void,
        );
        fn cuLinkCreate_v2(
            count: c_uint, options: *mut c_int, values: *mut *mut c_void, linker: *mut Handle,
        );
        fn cuLinkAddData_v2(
            linker: Handle, kind: c_int, data: *mut c_void, size: usize, name: *const c_char,
            count: c_uint, options: *mut c_int, values: *mut *mut c_void,
        );
        fn cuLinkComplete(linker: Handle, cubin: *mut *mut c_void, size: *mut usize);
        fn cuLinkDestroy(linker: Handle);
        fn cuModuleUnload(module: Handle);
        fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
        fn cuModuleGetFunctionCount(count: *mut c_uint, module: Handle);
        fn cuModuleEnumerateFunctions(functions: *mut Handle, count: c_uint, module: Handle);
        fn cuModuleGetGlobal_v2(
            address: *mut *mut u8, bytes: *mut usize, module: Handle, name: *const c_char,
        );
        fn cuFuncGetName(name: *mut *const c_char, function: Handle);
        fn cuFuncGetAttribute(value: *mut c_int, attribute: c_int, function: Handle);
        fn cuFuncSetAttribute(function: Handle, attribute: c_int, value: c_int);
        fn cuFuncGetParamInfo(function: Handle, index: usize, offset: *mut usize, size: *mut usize);
        fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
            blocks: *mut c_int, function: Handle, threads: c_int, dynamic_shared: usize,
        );
        fn cuLaunchKernel(
            function: Handle,
            grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
            block_x: c_uint, block_y: c_uint, block_z: c_uint,
            dynamic_shared: c_uint, stream: Handle,
            params: *const *const u8, extra: *mut *mut c_void,
        );
        fn cuLaunchKernelEx(
            config: *const LaunchConfig, function: Handle,
            params: *const *const u8, extra: *mut *mut c_void,
        );
        fn cuOccupancyMaxActiveClusters(
            clusters: *mut c_int, function: Handle, config: *const LaunchConfig,
        );
        fn cuTensorMapEncodeTiled(
            map: *mut c_void, element: c_int, rank: c_uint, address: *mut u8,
            sizes: *const u64, strides: *const u64, tile: *const u32, steps: *const u32,
            interleave: c_int, swizzle: c_int, promotion: c_int, fill: c_int,
        );
    }
}

impl Api {
    /// Loads the driver's library, without starting it.
    pub(super) fn load() -> Result<Api> {
        // SAFETY: the driver's library is made to be loaded by any process.
        Ok(Api::new(unsafe { Library::open(crate::sys::DRIVER_LIBRARY) }?))
    }

    #[inline]
    fn check(&self, call: &'static str, status: c_int) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(self.error(call, status)) }
    }

    #[cold]
    fn error(&self, call: &'static str, status: c_int) -> Error {
        let status = Status(status);
        if status == Status::NOT_READY {
            // This status is the usual answer to a poll, which should not allocate.
            return Error::Call { call, status, description: String::new() };
        }
        // Do not describe a failure of the describing functions themselves, which would recurse.
        let described = (!call.starts_with("cuGetError")).then(|| {
            let (mut name, mut text) = (ptr::null(), ptr::null());
            // SAFETY: on success, each call stores the address of a static C string.
            let [name, text] = unsafe {
                self.cuGetErrorName(status.0, &mut name).ok()?;
                self.cuGetErrorString(status.0, &mut text).ok()?;
                [name, text].map(|text| CStr::from_ptr(text).to_string_lossy())
            };
            Some(format!("{text} ({name})"))
        });
        let description = described.flatten().unwrap_or_else(|| format!("error {}", status.0));
        Error::Call { call, status, description }
    }
}

/// Calls `call` with an out-parameter, and returns the value that it stores there.
#[inline]
pub(super) fn output<T: Default>(call: impl FnOnce(&mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}
