//! A GPU's primary context, with the kernels loaded into it. Every resource holds one.

use std::marker::PhantomData;
use std::ptr;

use cust::module::Module;
use parking_lot::Mutex;

use super::driver;
use super::status::{check, failure};
use crate::Result;

const FATBIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/ncfeed.fatbin"));

/// All are looked up at once, because loading one later would wait for the caller's kernels.
const KERNELS: [&str; 6] = ["colour", "decode", "fill", "gather", "inflate", "reduce"];

pub(super) struct Context {
    /// `None` only while starting and dropping.
    module: Option<Module>,
    functions: Vec<(&'static str, usize)>,
    /// `CUevent`s that nobody holds: untimed ones, and timed ones.
    pub spare_events: Mutex<[Vec<usize>; 2]>,
    /// The `CUdevice`.
    pub device: i32,
    primary: cust::context::Context,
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
    pub fn retain(device: cust::device::Device) -> Result<Self> {
        // cust makes the context current as it retains it, so put the caller's back.
        let mut before = ptr::null_mut();
        // SAFETY: `before` is a place for the result.
        check("reading the current context", unsafe { driver::cuCtxGetCurrent(&mut before) })?;
        let primary = cust::context::Context::new(device).map_err(failure("opening the GPU"))?;
        // SAFETY: `before` is null, or was current a moment ago.
        check("restoring the current context", unsafe { driver::cuCtxSetCurrent(before) })?;

        let mut context = Self {
            module: None,
            functions: Vec::new(),
            spare_events: Mutex::default(),
            device: device.as_raw(),
            primary,
        };
        let _current = context.enter()?;
        let module = Module::from_fatbin(FATBIN, &[]).map_err(failure("loading the kernels"))?;
        for name in KERNELS {
            let function = module.get_function(name).map_err(failure("loading a kernel"))?;
            context.functions.push((name, function.to_raw() as usize));
        }
        context.module = Some(module);
        Ok(context)
    }

    pub fn handle(&self) -> driver::CUcontext {
        self.primary.as_raw()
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
        let (module, events) = (self.module.take(), std::mem::take(self.spare_events.get_mut()));
        self.clean_up(|| {
            drop(module);
            events.into_iter().flatten().try_for_each(|event| {
                // SAFETY: each spare event is live, and is destroyed only here.
                check("destroying an event", unsafe { driver::cuEventDestroy_v2(event as _) })
            })
        });
    }
}
