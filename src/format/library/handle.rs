//! Keeps libnetcdf to the file that was checked, and away from what a failed read leaves behind.
//!
//! Both libraries keep the buffer of a failed read as if it were filled, and libhdf5 serves every opener
//! of the file from it until the last has closed. So a failed read closes all handles, and each opens
//! again when it is next used.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::libhdf5;
use crate::error::catch_panic;
use crate::format::header::Variable;
use crate::format::input::{Identity, Stamp};
use crate::{Error, Result};

/// libnetcdf's code for any failure inside HDF5.
const NC_EHDFERR: i32 = -101;

/// One for the process, as libhdf5's own table is. It is locked only under libhdf5's lock.
static TABLE: Mutex<Table> = Mutex::new(Table { open: BTreeMap::new(), suspect: BTreeSet::new() });

struct Table {
    /// By the key of their handle.
    open: BTreeMap<u64, netcdf::File>,
    /// Other code of the process may keep these open, and a spoilt buffer with them.
    suspect: BTreeSet<Identity>,
}

pub(super) struct Handle {
    key: u64,
    /// libnetcdf takes a file by its name, which may come to mean another than the one that was checked.
    absolute: PathBuf,
    checked: Stamp,
}

impl Handle {
    pub fn open(path: &Path, absolute: &Path, checked: Stamp) -> Result<Self> {
        static KEYS: AtomicU64 = AtomicU64::new(0);
        let handle = Self { key: KEYS.fetch_add(1, Relaxed), absolute: absolute.into(), checked };
        handle.call(path, "its header", |_| Ok(()))?;
        Ok(handle)
    }

    pub fn absolute(&self) -> &Path {
        &self.absolute
    }

    /// For `work` that reads no values. An error says that it could not read `what`.
    pub fn call<T>(
        &self,
        path: &Path,
        what: &str,
        work: impl FnOnce(&netcdf::File) -> netcdf::Result<T>,
    ) -> Result<T> {
        self.guard(path, |table| {
            let file = self.file(path, table)?;
            call(path, what, || work(file))
        })
    }

    /// For `work` that reads values of `variable`.
    pub fn read(
        &self,
        path: &Path,
        variable: &Variable,
        work: impl FnOnce(&netcdf::File) -> netcdf::Result<()>,
    ) -> Result<()> {
        self.guard(path, |table| {
            let (file, mut is_of_hdf5) = (self.file(path, table)?, false);
            let note = |error: &_| is_of_hdf5 = matches!(error, netcdf::Error::Netcdf(NC_EHDFERR));
            call(path, &variable.name, || work(file).inspect_err(note)).inspect_err(|_| {
                // Not this file's alone: others may link to it.
                table.open.clear();
                // Filtered chunks do not pass through that buffer.
                if is_of_hdf5 && variable.filters.is_empty() {
                    table.suspect.insert(self.checked.identity);
                }
            })
        })
    }

    fn file<'t>(&self, path: &Path, table: &'t mut Table) -> Result<&'t netcdf::File> {
        if table.suspect.contains(&self.checked.identity) {
            let is_open = libhdf5::has_open_datasets(&self.absolute);
            if call(path, "its header", || is_open.ok_or(netcdf::Error::Netcdf(NC_EHDFERR)))? {
                let fault = "a read failed, and libhdf5 may give wrong values of the file until \
                             it is closed; close it wherever else this process has it open";
                return Err(Error::io(path, io::Error::new(io::ErrorKind::ResourceBusy, fault)));
            }
            table.suspect.remove(&self.checked.identity);
        }
        Ok(match table.open.entry(self.key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(call(path, "its header", || netcdf::open(&self.absolute))?)
            }
        })
    }

    /// Runs `work` on the file that was checked, or not at all. libhdf5 reads zeros past the end of
    /// one that has shrunk, and can loop on those for ever.
    fn guard<T>(&self, path: &Path, work: impl FnOnce(&mut Table) -> Result<T>) -> Result<T> {
        let check = || {
            let about = self.absolute.metadata().map_err(|cause| Error::io(path, cause))?;
            let now = Stamp::from(about);
            let is_same = now.identity == self.checked.identity && now.len >= self.checked.len;
            is_same.then_some(()).ok_or_else(|| Error::Changed { path: path.into() })
        };
        // The wait for the lock can be long, so it comes first.
        libhdf5::quietly(|| {
            let mut table = TABLE.lock();
            check()?;
            let outcome = work(&mut table);
            // What was opened may be another file, and the name may yet come back.
            check().inspect_err(|_| drop(table.open.remove(&self.key))).and(outcome)
        })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        libhdf5::quietly(|| drop(TABLE.lock().open.remove(&self.key)));
    }
}

/// The `netcdf` crate reports some failures by panicking.
fn call<T>(path: &Path, what: &str, work: impl FnOnce() -> netcdf::Result<T>) -> Result<T> {
    let cause = match catch_panic("the netcdf crate", || Ok(work())) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(netcdf::Error::Netcdf(NC_EHDFERR))) => {
            let fault = format!(
                "libnetcdf cannot read {what} (HDF error); fetch the file again, or, if it is \
                 sound, try HDF5_USE_FILE_LOCKING=FALSE, which some file systems need"
            );
            return Err(Error::damaged(path, fault));
        }
        Ok(Err(netcdf::Error::Netcdf(errno @ 1..))) => {
            return Err(Error::io(path, io::Error::from_raw_os_error(errno)));
        }
        Ok(Err(error)) => error,
        Err(panic) => {
            return Err(Error::damaged(path, format!("libnetcdf cannot read {what}: {panic}")));
        }
    };
    Err(Error::unsupported(path, format!("libnetcdf cannot read {what}: {cause}")))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use crate::Error;
    use crate::format::input::Input;

    #[test]
    fn libnetcdf_is_not_given_a_file_that_was_replaced_or_cut_after_its_check() {
        let folder = tempfile::tempdir().unwrap();
        let [path, other] = ["a.nc", "b.nc"].map(|name| folder.path().join(name));
        let copy = |to| fs::copy("tests/fixtures/filters.nc", to).unwrap();
        let replace = || {
            copy(&other);
            fs::rename(&other, &path).unwrap();
        };
        let cut = || fs::File::options().write(true).open(&path).unwrap().set_len(3000).unwrap();
        for change in [&replace as &dyn Fn(), &cut] {
            copy(&path);
            let input = Input::open(&path, &path).unwrap();
            change();
            assert!(matches!(input.library(), Err(Error::Changed { .. })));
        }
    }
}
