//! An identifier of libhdf5 that closes itself.

use hdf5_metno_sys::h5::herr_t;
use hdf5_metno_sys::h5i::hid_t;

/// An open HDF5 object. It must be dropped under the lock.
pub(super) struct Id(pub hid_t, unsafe extern "C" fn(hid_t) -> herr_t);

impl Id {
    pub fn new(id: hid_t, close: unsafe extern "C" fn(hid_t) -> herr_t) -> Option<Self> {
        (id >= 0).then(|| Self(id, close))
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        // SAFETY: the object is open, and this is the function that closes its kind.
        unsafe { (self.1)(self.0) };
    }
}
