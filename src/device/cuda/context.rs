//! A GPU's primary context, with the kernels loaded into it. Every resource holds one.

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

/// All are looked up at once, because loading one later would wait for the caller's kernels.
const KERNELS: [&str; 6] = ["colour", "decode", "fill", "gather", "inflate", "reduce"];

pub(super) struct Context {
    /// The `CUmodule`. `None` until the kernels are loaded.
    module: Option<usize>,
    functions: Vec<(&'static str, usize)>,
    /// `CUevent`s that nobody holds: untimed ones, and timed ones.
    pub spare_events: Mutex<[Vec<usize>; 2]>,
    /// The `CUdevice`.
    pub device: i32,
    /// The `CUcontext`, retained until this is dropped.
    primary: usize,
}

/// Keeps the context current on this thread, and restores the one before when dropped.
///
/// While any thread captures a graph, CUDA by default refuses all threads their waits and
/// allocations, and breaks the capture off. Nothing that is captured depends on ours, so this also
/// takes the thread out of that rule.
pub(super) struct Current {
    capture_mode: u32,
    _on_this_thread: PhantomData<*const ()>,
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: undoes what `enter` did on this thread, with valid places for the results.
        unsafe {
            driver::cuThreadExchangeStreamCaptureMode(&mut self.capture_mode);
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
        let _current = self.enter()?;
        let mut module = ptr::null_mut();
        // SAFETY: `module` is a place for the result, and a fatbin states its own length.
        let status = unsafe { driver::cuModuleLoadData(&mut module, FATBIN.0.as_ptr().cast()) };
        check("loading the kernels", status)?;
        self.module = Some(module as usize);
        for name in KERNELS {
            let symbol = CString::new(name).expect("a kernel's name has no NUL");
            let mut function = ptr::null_mut();
            // SAFETY: the module is loaded, and `function` is a place for the result.
            let status =
                unsafe { driver::cuModuleGetFunction(&mut function, module, symbol.as_ptr()) };
            check("loading a kernel", status)?;
            self.functions.push((name, function as usize));
        }
        Ok(())
    }

    pub fn handle(&self) -> driver::CUcontext {
        self.primary as driver::CUcontext
    }

    pub fn enter(&self) -> Result<Current> {
        // SAFETY: the context is retained for as long as `self` lives.
        check("entering the GPU's context", unsafe { driver::cuCtxPushCurrent_v2(self.handle()) })?;
        let mut capture_mode = driver::CAPTURE_MODE_RELAXED;
        // SAFETY: `capture_mode` is a mode, and a place for the one before.
        unsafe { driver::cuThreadExchangeStreamCaptureMode(&mut capture_mode) };
        Ok(Current { capture_mode, _on_this_thread: PhantomData })
    }

    pub fn function(&self, name: &str) -> driver::CUfunction {
        let found = self.functions.iter().find(|(known, _)| *known == name);
        found.expect("every kernel is listed in KERNELS").1 as driver::CUfunction
    }

    /// Runs a destructor with the context current. It fails only if the context is dead already.
    pub fn clean_up(&self, work: impl FnOnce() -> Result<()>) {
        if let Err(error) = self.enter().and_then(|_current| work()) {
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
            events.into_iter().flatten().try_for_each(|event| {
                // SAFETY: each spare event is live, and is destroyed only here.
                check("destroying an event", unsafe { driver::cuEventDestroy_v2(event as _) })
            })
        });
        // SAFETY: balances the call in `retain`, after the last use of the context.
        unsafe { driver::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}
