//! A GPU's primary context, with the kernels loaded into it. Every resource keeps it alive.

use std::ffi::CString;
use std::marker::PhantomData;
use std::ptr;

use parking_lot::Mutex;

use super::driver;
use super::status::check;
use crate::Result;

/// The driver reads a fatbin's headers in place, and `include_bytes!` alone promises no alignment.
#[repr(C, align(16))]
struct Aligned<T: ?Sized>(T);

static FATBIN: &Aligned<[u8]> =
    &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/ncfeed.fatbin")));

/// All kernels are looked up at once, because loading one later would wait for the caller's kernels.
const KERNELS: &[&str] = &[
    "coarsen",
    "colour",
    "decode",
    "decode_and_mark",
    "decode_and_quantise",
    "decode_and_transform",
    "fill",
    "forcing",
    "gather",
    "histogram_clear",
    "histogram_count",
    "inflate_emit",
    "inflate_find",
    "inflate_finish",
    "inflate_fletcher",
    "inflate_link",
    "inflate_measure",
    "inflate_place",
    "inflate_verify",
    "inflate_windows",
    "lz4_decompress",
    "point_sums_add",
    "reduce",
    "reduce_any_type",
    "statistics_keep",
    "statistics_sum",
    "zstd_bit_planes",
    "zstd_emit",
    "zstd_link",
    "zstd_literals",
    "zstd_resolve",
    "zstd_sequences",
    "zstd_verify",
    "zstd_walk",
];

pub(super) struct Context {
    /// The `CUmodule`. `None` until the kernels are loaded.
    module: Option<usize>,
    /// The `CUfunction` of each of [`KERNELS`], in that order.
    functions: Vec<usize>,
    pub spare_events: Mutex<SpareEvents>,
    /// The `CUdevice`.
    pub device: i32,
    /// The `CUcontext`, retained until this is dropped.
    primary: usize,
}

/// The `CUevent`s that are not in use.
#[derive(Default)]
pub(super) struct SpareEvents {
    timed: Vec<usize>,
    untimed: Vec<usize>,
}

impl SpareEvents {
    pub fn of_kind(&mut self, timed: bool) -> &mut Vec<usize> {
        if timed { &mut self.timed } else { &mut self.untimed }
    }
}

/// Keeps the context current on this thread, and restores the previous context when dropped.
///
/// While any thread captures a graph, CUDA by default fails waits and allocations on every thread,
/// and invalidates the capture. No captured work depends on ncfeed's calls, so the guard also puts
/// this thread in the relaxed capture mode.
pub(super) struct ContextGuard {
    previous_capture_mode: u32,
    _on_this_thread: PhantomData<*const ()>,
}

impl Drop for ContextGuard {
    fn drop(&mut self) {
        // SAFETY: undoes what `enter` did on this thread, with valid places for the results.
        unsafe {
            driver::cuThreadExchangeStreamCaptureMode(&mut self.previous_capture_mode);
            driver::cuCtxPopCurrent_v2(&mut ptr::null_mut());
        }
    }
}

impl Context {
    /// Retains the primary context of a `CUdevice`. The thread's current context does not change.
    pub fn retain(device: i32) -> Result<Self> {
        let mut primary = ptr::null_mut();
        // SAFETY: `primary` is a place for the result.
        check("opening the GPU", unsafe {
            driver::cuDevicePrimaryCtxRetain(&mut primary, device)
        })?;
        let mut context = Self {
            module: None,
            functions: Vec::new(),
            spare_events: Mutex::default(),
            device,
            primary: primary as usize,
        };
        context.load_kernels()?;
        Ok(context)
    }

    fn load_kernels(&mut self) -> Result<()> {
        let _guard = self.enter()?;
        let mut module = ptr::null_mut();
        // SAFETY: `module` is a place for the result, and a fatbin states its own length.
        let status = unsafe { driver::cuModuleLoadData(&mut module, FATBIN.0.as_ptr().cast()) };
        check("loading the kernels", status)?;
        self.module = Some(module as usize);
        for &name in KERNELS {
            let symbol = CString::new(name).expect("a kernel's name has no NUL");
            let mut function = ptr::null_mut();
            // SAFETY: the module is loaded, and `function` is a place for the result.
            let status =
                unsafe { driver::cuModuleGetFunction(&mut function, module, symbol.as_ptr()) };
            check("loading a kernel", status)?;
            self.functions.push(function as usize);
        }
        Ok(())
    }

    pub fn handle(&self) -> driver::CUcontext {
        self.primary as driver::CUcontext
    }

    pub fn enter(&self) -> Result<ContextGuard> {
        // SAFETY: the context is retained for as long as `self` lives.
        check("entering the GPU's context", unsafe { driver::cuCtxPushCurrent_v2(self.handle()) })?;
        let mut capture_mode = driver::CAPTURE_MODE_RELAXED;
        // SAFETY: `capture_mode` is a mode, and a place for the previous mode.
        unsafe { driver::cuThreadExchangeStreamCaptureMode(&mut capture_mode) };
        Ok(ContextGuard { previous_capture_mode: capture_mode, _on_this_thread: PhantomData })
    }

    pub fn function(&self, name: &str) -> driver::CUfunction {
        let index = KERNELS.iter().position(|known| *known == name);
        self.functions[index.expect("every kernel is listed in KERNELS")] as driver::CUfunction
    }

    /// Runs a destructor with the context current. Errors mean a dead context, and are only logged.
    pub fn clean_up(&self, work: impl FnOnce() -> Result<()>) {
        if let Err(error) = self.enter().and_then(|_guard| work()) {
            log::debug!("{error}");
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Some(module) = self.module {
            // SAFETY: every stream holds the context, so none is left to launch these kernels.
            let unload = || unsafe { driver::cuModuleUnload(module as driver::CUmodule) };
            self.clean_up(|| check("unloading the kernels", unload()));
        }
        let events = std::mem::take(self.spare_events.get_mut());
        self.clean_up(|| {
            events.untimed.into_iter().chain(events.timed).try_for_each(|event| {
                // SAFETY: each spare event is live, and is destroyed only here.
                check("destroying an event", unsafe { driver::cuEventDestroy_v2(event as _) })
            })
        });
        // SAFETY: balances the call in `retain`, after the last use of the context.
        unsafe { driver::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}
