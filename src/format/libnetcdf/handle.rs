//! Keeps libnetcdf to the file that was checked, and away from what a failed read leaves behind.
//!
//! libhdf5 keeps what it has half read, be it values or a header, and serves every opener of the file from
//! that until the last has closed. So a failure closes all handles, and each opens again when it is next used.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::failure::{Failure, attempt};
use super::libhdf5::{self, Objects};
use crate::store::{FileVersion, LocalCopy};
use crate::{Error, Result};

/// One for the process, as libhdf5's own table is. It is locked only under libhdf5's lock.
static OPEN_FILES: Mutex<OpenFiles> =
    Mutex::new(OpenFiles { open: BTreeMap::new(), suspect: BTreeSet::new() });

/// A file's device and its number there.
type Inode = (u64, u64);

struct OpenFiles {
    /// By the key of their handle.
    open: BTreeMap<u64, (netcdf::File, Objects)>,
    /// Other code of the process may have kept these open through a failure.
    suspect: BTreeSet<Inode>,
}

impl OpenFiles {
    /// Closes every file after a failure in the file of the handle `key`.
    fn recover(&mut self, key: u64, inode: Inode, failure: &Failure) {
        // To close it, libnetcdf might free attributes that it has not yet allocated.
        if failure.may_leave_partial_state()
            && let Some((file, objects)) = self.open.remove(&key)
        {
            std::mem::forget(file);
            objects.close();
        }
        // Another file may link to this one.
        self.open.clear();
        self.suspect.insert(inode);
    }

    /// Refuses a file that other code has kept open since a read of it failed.
    fn refuse_if_suspect(&mut self, path: &Path, absolute: &Path, inode: Inode) -> Result<()> {
        if self.suspect.contains(&inode) && libhdf5::is_open(absolute) {
            let fault = "a read failed, and libhdf5 may give wrong values of the file until it is \
                         closed; close it wherever else this process has it open";
            return Err(Error::io(path, io::Error::new(io::ErrorKind::ResourceBusy, fault)));
        }
        self.suspect.remove(&inode);
        Ok(())
    }
}

/// A file that libnetcdf can open.
pub(in crate::format) struct LocalFile {
    /// libnetcdf takes a file by its name, which may come to name another file than the one that was checked.
    absolute: PathBuf,
    pub checked: FileVersion,
    /// Keeps the file, if it is a temporary copy.
    copy: Option<Arc<LocalCopy>>,
}

impl LocalFile {
    pub fn original(absolute: &Path, checked: FileVersion) -> Self {
        Self { absolute: absolute.into(), checked, copy: None }
    }

    pub fn copy(copy: Arc<LocalCopy>) -> Self {
        Self { absolute: copy.path.to_path_buf(), checked: copy.version, copy: Some(copy) }
    }

    pub fn is_copy(&self) -> bool {
        self.copy.is_some()
    }
}

pub(super) struct Handle {
    key: u64,
    file: LocalFile,
}

impl Handle {
    pub fn new(file: LocalFile) -> Self {
        static KEYS: AtomicU64 = AtomicU64::new(0);
        Self { key: KEYS.fetch_add(1, Relaxed), file }
    }

    pub fn absolute(&self) -> &Path {
        &self.file.absolute
    }

    /// Runs `work` on the open file. An error says that it could not read `what`.
    pub fn with<T>(
        &self,
        path: &Path,
        what: &str,
        work: impl FnOnce(&netcdf::File) -> netcdf::Result<T>,
    ) -> Result<T> {
        self.guard(path, what, |open_files| {
            let (file, _) = match open_files.open.entry(self.key) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    match Objects::opened_by(|| netcdf::open(self.absolute())) {
                        (Ok(file), objects) => entry.insert((file, objects)),
                        (Err(error), left_open) => {
                            left_open.close();
                            return Err(error);
                        }
                    }
                }
            };
            work(file)
        })
    }

    /// For `work` that reads the header through libhdf5 alone.
    pub fn without_libnetcdf(&self, path: &Path, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.guard(path, "its header", |_| Ok(work()))?
    }

    fn guard<T>(
        &self,
        path: &Path,
        what: &str,
        work: impl FnOnce(&mut OpenFiles) -> netcdf::Result<T>,
    ) -> Result<T> {
        // The wait for the lock can be long, so it comes first.
        libhdf5::quietly(|| {
            let mut open_files = OPEN_FILES.lock();
            let inode = self.check(path)?;
            open_files.refuse_if_suspect(path, self.absolute(), inode)?;
            let outcome = attempt(|| work(&mut open_files)).map_err(|failure| {
                open_files.recover(self.key, inode, &failure);
                failure.into_error(path, what)
            });
            // What was opened may be another file, and the name may yet come back.
            self.check(path).inspect_err(|_| drop(open_files.open.remove(&self.key))).and(outcome)
        })
    }

    /// libhdf5 reads zeros past the end of a file that has shrunk, and can loop on those for ever.
    fn check(&self, path: &Path) -> Result<Inode> {
        let metadata = self.absolute().metadata().map_err(|cause| Error::io(path, cause))?;
        let inode = (metadata.dev(), metadata.ino());
        let now = FileVersion::from(metadata);
        let is_same = now.is_same_file(&self.file.checked) && now.len >= self.file.checked.len;
        is_same.then_some(inode).ok_or_else(|| Error::Changed { path: path.into() })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        libhdf5::quietly(|| drop(OPEN_FILES.lock().open.remove(&self.key)));
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use crate::Error;
    use crate::format::libnetcdf::{LibraryFile, LocalFile};
    use crate::store::{LocalStore, Store};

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
            let version = LocalStore.cache_tag(&path).unwrap().version;
            change();
            let file = LocalFile::original(&path, version);
            assert!(matches!(LibraryFile::open(&path, file), Err(Error::Changed { .. })));
        }
    }
}
