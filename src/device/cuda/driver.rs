//! The calls that ncfeed makes to the CUDA driver. `interop` has those for textures and graphics APIs.
//!
//! `cust::sys` declares these too, but as returning an enum from CUDA 11.4. Any call can return a
//! newer status, which would be an invalid value of that enum. So the status is an integer here, and
//! cust supplies only the handle types. `library` finds the functions at run time.

use std::ffi::{c_char, c_void};

pub(super) use cust::sys::{CUcontext, CUevent, CUfunction, CUmodule, CUstream};

use super::library::driver_functions;

pub(super) type Status = u32;

pub(super) const SUCCESS: Status = 0;
pub(super) const OUT_OF_MEMORY: Status = 2;
pub(super) const NOT_INITIALIZED: Status = 3;
pub(super) const STUB_LIBRARY: Status = 34;
pub(super) const DEVICE_UNAVAILABLE: Status = 46;
pub(super) const NO_DEVICE: Status = 100;
pub(super) const INVALID_IMAGE: Status = 200;
pub(super) const NO_BINARY_FOR_GPU: Status = 209;
pub(super) const UNSUPPORTED_PTX_VERSION: Status = 222;
pub(super) const NOT_READY: Status = 600;
pub(super) const ILLEGAL_ADDRESS: Status = 700;
pub(super) const ALREADY_PINNED: Status = 712;
pub(super) const LAUNCH_FAILED: Status = 719;
pub(super) const SYSTEM_DRIVER_MISMATCH: Status = 803;
pub(super) const COMPAT_NOT_SUPPORTED_ON_DEVICE: Status = 804;
pub(super) const CAPTURE_IMPLICIT: Status = 906;

pub(super) const MEMHOSTALLOC_PORTABLE: u32 = 1;
pub(super) const MEMHOSTREGISTER_PORTABLE: u32 = 1;
pub(super) const MEMHOSTREGISTER_DEVICEMAP: u32 = 2;
pub(super) const MEMHOSTREGISTER_READ_ONLY: u32 = 8;
pub(super) const MEM_ATTACH_GLOBAL: u32 = 1;
pub(super) const MEM_ADVISE_SET_ACCESSED_BY: u32 = 5;
pub(super) const STREAM_NON_BLOCKING: u32 = 1;
pub(super) const CAPTURE_MODE_RELAXED: u32 = 2;
pub(super) const EVENT_BLOCKING_SYNC: u32 = 1;
pub(super) const EVENT_DISABLE_TIMING: u32 = 2;

pub(super) const DEVICE_CPU: i32 = -1;
pub(super) const ATTRIBUTE_MULTIPROCESSOR_COUNT: u32 = 16;
pub(super) const ATTRIBUTE_CAN_MAP_HOST_MEMORY: u32 = 19;
pub(super) const ATTRIBUTE_CONCURRENT_MANAGED_ACCESS: u32 = 89;
pub(super) const ATTRIBUTE_HOST_REGISTER_SUPPORTED: u32 = 99;

driver_functions! {
    pub fn cuInit(flags: u32) -> Status;
    pub fn cuDriverGetVersion(version: *mut i32) -> Status;
    pub fn cuGetErrorString(status: Status, text: *mut *const c_char) -> Status;

    pub fn cuDeviceGetCount(count: *mut i32) -> Status;
    pub fn cuDeviceGet(device: *mut i32, ordinal: i32) -> Status;
    pub fn cuDeviceGetName(text: *mut c_char, capacity: i32, device: i32) -> Status;
    pub fn cuDeviceGetUuid(uuid: *mut [u8; 16], device: i32) -> Status;
    pub fn cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32) -> Status;
    pub fn cuDeviceGetPCIBusId(text: *mut c_char, capacity: i32, device: i32) -> Status;
    pub fn cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: i32) -> Status;
    pub fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Status;

    pub fn cuCtxEnablePeerAccess(peer: CUcontext, flags: u32) -> Status;
    pub fn cuCtxSynchronize() -> Status;
    pub fn cuCtxPushCurrent_v2(context: CUcontext) -> Status;
    pub fn cuCtxPopCurrent_v2(context: *mut CUcontext) -> Status;

    pub fn cuModuleLoadData(module: *mut CUmodule, image: *const c_void) -> Status;
    pub fn cuModuleGetFunction(
        function: *mut CUfunction,
        module: CUmodule,
        name: *const c_char,
    ) -> Status;
    pub fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        thread_blocks: *mut i32,
        function: CUfunction,
        threads: i32,
        dynamic_shared_bytes: usize,
    ) -> Status;
    pub fn cuModuleUnload(module: CUmodule) -> Status;

    pub fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize) -> Status;
    pub fn cuMemAlloc_v2(start: *mut u64, bytes: usize) -> Status;
    pub fn cuMemFree_v2(start: u64) -> Status;
    pub fn cuMemHostAlloc(start: *mut *mut c_void, bytes: usize, flags: u32) -> Status;
    pub fn cuMemFreeHost(start: *mut c_void) -> Status;
    pub fn cuMemHostRegister_v2(start: *mut c_void, bytes: usize, flags: u32) -> Status;
    pub fn cuMemHostUnregister(start: *mut c_void) -> Status;
    pub fn cuMemHostGetDevicePointer_v2(mapped: *mut u64, start: *mut c_void, flags: u32)
    -> Status;
    pub fn cuMemAllocManaged(start: *mut u64, bytes: usize, flags: u32) -> Status;
    pub fn cuMemAdvise(start: u64, bytes: usize, advice: u32, device: i32) -> Status;
    pub fn cuMemPrefetchAsync(start: u64, bytes: usize, device: i32, stream: CUstream) -> Status;
    pub fn cuMemcpyAsync(to: u64, from: u64, bytes: usize, stream: CUstream) -> Status;

    pub fn cuStreamCreateWithPriority(stream: *mut CUstream, flags: u32, priority: i32) -> Status;
    pub fn cuStreamGetCtx(stream: CUstream, context: *mut CUcontext) -> Status;
    pub fn cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32) -> Status;
    pub fn cuStreamIsCapturing(stream: CUstream, state: *mut u32) -> Status;
    pub fn cuThreadExchangeStreamCaptureMode(mode: *mut u32) -> Status;
    pub fn cuStreamQuery(stream: CUstream) -> Status;
    pub fn cuStreamSynchronize(stream: CUstream) -> Status;
    pub fn cuStreamDestroy_v2(stream: CUstream) -> Status;

    pub fn cuEventCreate(event: *mut CUevent, flags: u32) -> Status;
    pub fn cuEventRecord(event: CUevent, stream: CUstream) -> Status;
    pub fn cuEventQuery(event: CUevent) -> Status;
    pub fn cuEventSynchronize(event: CUevent) -> Status;
    pub fn cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent) -> Status;
    pub fn cuEventDestroy_v2(event: CUevent) -> Status;

    pub fn cuLaunchHostFunc(
        stream: CUstream,
        work: unsafe extern "C" fn(*mut c_void),
        data: *mut c_void,
    ) -> Status;
    pub fn cuLaunchKernel(
        function: CUfunction,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared_bytes: u32,
        stream: CUstream,
        parameters: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> Status;
}
