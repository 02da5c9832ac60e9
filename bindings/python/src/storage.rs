//! Storage options, the callback for credentials, and paths that may be URLs.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use ncfeed::{Credentials, StorageOptions};
use pyo3::prelude::*;

use crate::errors::Result;
use crate::process;

type Pairs = Vec<(String, String)>;

/// The options, and a function that returns credentials with their expiry in seconds since 1970.
pub type StorageArguments = (Pairs, Option<Py<PyAny>>);

pub fn options((pairs, callback): StorageArguments) -> Result<StorageOptions> {
    let mut options = StorageOptions::default();
    for (key, value) in pairs {
        options = options.set(&key, value)?;
    }
    Ok(match callback {
        Some(callback) => options.credentials(move || call(&callback)),
        None => options,
    })
}

/// This is the one place where an engine thread takes the GIL. Nothing joins that thread, and a load that
/// waits for it can be cancelled, so a caller who holds the GIL cannot deadlock with it.
fn call(callback: &Py<PyAny>) -> std::result::Result<Credentials, Box<dyn Error + Send + Sync>> {
    let attached = |py: Python<'_>| {
        let returned = callback.call0(py).and_then(|returned| returned.extract(py));
        returned.map_err(|error| error.to_string())
    };
    let returned = if process::is_exiting() { None } else { Python::try_attach(attached) };
    let (pairs, expiry): (Pairs, Option<f64>) = returned.ok_or("the interpreter is exiting")??;
    let mut credentials = Credentials::default();
    for (key, value) in pairs {
        credentials = credentials.set(&key, value)?;
    }
    let Some(seconds) = expiry else { return Ok(credentials) };
    let time = UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds)?);
    Ok(credentials.expires(time.ok_or("the expiry is too far off")?))
}

/// `pathlib` would drop one of a URL's two slashes.
#[derive(IntoPyObject)]
pub enum PathOrUrl {
    Path(PathBuf),
    Url(String),
}

impl From<&Path> for PathOrUrl {
    fn from(path: &Path) -> Self {
        let has_scheme =
            |text: &&str| text.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'));
        path.to_str()
            .filter(has_scheme)
            .map_or_else(|| Self::Path(path.into()), |url| Self::Url(url.into()))
    }
}
