//! What the targets share: a bound on memory, places to write inputs to, and plain compressors.

pub mod blosc;
pub mod filters;
pub mod heap;
pub mod series;
pub mod streams;
pub mod values;

use std::path::{Path, PathBuf};

use ncfeed::{Error, Result};

/// A file in the temporary folder, which goes when this is dropped.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new(bytes: &[u8]) -> Self {
        let path = std::env::temp_dir().join(format!("ncfeed-fuzz-{}.nc", std::process::id()));
        std::fs::write(&path, bytes).unwrap();
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        drop(std::fs::remove_file(&self.0));
    }
}

/// A folder in the temporary folder, which goes when this is dropped.
pub struct ScratchFolder(PathBuf);

impl Default for ScratchFolder {
    fn default() -> Self {
        Self(std::env::temp_dir().join(format!("ncfeed-fuzz-{}.zarr", std::process::id())))
    }
}

impl ScratchFolder {
    pub fn write(&self, key: &str, bytes: &[u8]) {
        let path = self.0.join(key);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        drop(std::fs::remove_dir_all(&self.0));
    }
}

/// The value, or else an error that blames the input and is safe to print.
pub fn accepted<T>(outcome: Result<T>) -> Option<T> {
    let check = |error: &Error| {
        assert!(!matches!(error, Error::Panicked { .. } | Error::OutOfMemory { .. }), "{error}");
        assert!(!error.to_string().contains(char::is_control), "{error:?}");
    };
    outcome.inspect_err(check).ok()
}

/// The library turns a panic of these crates into an error. Any other still ends the run.
pub fn let_dependencies_panic() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map_or("", |location| location.file());
        if !["/hdf5-reader-", "/netcdf-"].iter().any(|name| file.contains(name)) {
            abort(panic);
        }
    }));
}
