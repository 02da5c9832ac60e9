//! Series that an earlier ncfeed saved, pointed at a copy of their file.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use tempfile::TempDir;

/// Where the file lay when its series was saved.
const SAVED_FOLDER: &str = "/tmp/ncfeed-00000000";
/// When it had been modified.
const SAVED_MODIFIED: Duration = Duration::from_secs(1_000_000_000);

/// A copy of a fixture, in a folder whose name is as long as that of [`SAVED_FOLDER`].
pub struct SavedFileCopy {
    folder: TempDir,
    path: PathBuf,
}

impl SavedFileCopy {
    pub fn new(fixture: impl AsRef<Path>) -> Self {
        let folder =
            tempfile::Builder::new().prefix("ncfeed-").rand_bytes(8).tempdir_in("/tmp").unwrap();
        let path = folder.path().join(fixture.as_ref().file_name().unwrap());
        fs::copy(fixture, &path).unwrap();
        let copy = Self { folder, path };
        copy.set_modified(SAVED_MODIFIED);
        copy
    }

    /// The bytes of the series at `saved`, with the copy's folder in place of the saved one.
    pub fn series_bytes(&self, saved: impl AsRef<Path>) -> Vec<u8> {
        // Each byte of a path is saved as a signed variable-length integer.
        let encode = |byte: u8| if byte < 64 { vec![2 * byte] } else { vec![2 * byte, 1] };
        let [old, new] = [SAVED_FOLDER, self.folder.path().to_str().unwrap()]
            .map(|path| path.bytes().flat_map(encode).collect::<Vec<u8>>());
        let saved = fs::read(saved).unwrap();
        let (first_line, compressed) = saved.split_at(b"ncfeed-series/1\n".len());
        let mut payload = zstd::decode_all(compressed).unwrap();
        while let Some(at) = payload.windows(old.len()).position(|found| found == old) {
            payload.splice(at..at + old.len(), new.clone());
        }
        [first_line, &zstd::encode_all(&payload[..], 1).unwrap()].concat()
    }

    /// Gives the copy another time of modification than the saved one.
    pub fn touch(&self) {
        self.set_modified(2 * SAVED_MODIFIED);
    }

    fn set_modified(&self, since_epoch: Duration) {
        File::open(&self.path).unwrap().set_modified(UNIX_EPOCH + since_epoch).unwrap();
    }
}
