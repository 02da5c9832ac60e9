//! Loads the driver's library at run time, so that one build runs with a driver or without.
//!
//! No `cu*` symbol is defined or imported here. So other CUDA code in the process, such as PyTorch or
//! a caller's own use of cust, binds to the driver as it would without ncfeed. All share one copy of
//! the driver, because the dynamic loader knows a library by its name.

use std::sync::LazyLock;

use libloading::Library;

/// The driver's own status for a call that it is too old for.
pub(super) const CALL_REQUIRES_NEWER_DRIVER: u32 = 36;

/// The driver, or the dynamic loader's reason for not loading it. It is never unloaded.
static LIBRARY: LazyLock<Result<Library, String>> = LazyLock::new(|| {
    // SAFETY: the driver's initialisers may run at any time, on any thread.
    unsafe { Library::new("libcuda.so.1") }.map_err(|cause| cause.to_string())
});

/// Why the driver cannot be loaded, or `None` if it is loaded.
pub(super) fn load_error() -> Option<&'static str> {
    LIBRARY.as_ref().err().map(String::as_str)
}

/// The driver's function of exactly this name, with any suffix such as `_v2`.
///
/// # Safety
/// `Function` must be a pointer to a function of that function's signature.
pub(super) unsafe fn find<Function: Copy>(name: &str) -> Option<Function> {
    let library = LIBRARY.as_ref().ok()?;
    // SAFETY: the same contract. The pointer stays valid, because the library stays loaded.
    let symbol = unsafe { library.get::<Function>(name.as_bytes()) };
    symbol.inspect_err(|_| log::warn!("the NVIDIA driver lacks {name}")).ok().map(|symbol| *symbol)
}

/// Takes declarations as an `extern` block does, and defines functions that call the driver's.
///
/// Each is looked up at its first call, so a driver that lacks one function still serves the others.
/// A function that is not found returns `CALL_REQUIRES_NEWER_DRIVER`.
macro_rules! driver_functions {
    ($(pub fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> Status;)*) => {$(
        #[allow(non_snake_case, clippy::too_many_arguments)]
        pub unsafe fn $name($($argument: $type),*) -> Status {
            use $crate::device::cuda::library::{CALL_REQUIRES_NEWER_DRIVER, find};

            type Function = unsafe extern "C" fn($($type),*) -> Status;
            static FUNCTION: std::sync::OnceLock<Option<Function>> = std::sync::OnceLock::new();
            // SAFETY: the declaration is the driver's, and the caller keeps that function's contract.
            unsafe {
                match FUNCTION.get_or_init(|| find::<Function>(stringify!($name))) {
                    Some(function) => function($($argument),*),
                    None => CALL_REQUIRES_NEWER_DRIVER,
                }
            }
        }
    )*};
}

pub(super) use driver_functions;
