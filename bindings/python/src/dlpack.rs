//! Exports arrays as DLPack capsules, in both version 1.0 and the older unversioned format.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::sync::Arc;

use ncfeed::{DType, Device, LeasedArray};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::lease::SharedLease;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

/// DLPack's `DLTensor`.
#[repr(C)]
struct Tensor {
    data: *const c_void,
    /// DLPack's `DLDevice`: the device type and the device number.
    device: [i32; 2],
    ndim: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// DLPack's `DLManagedTensor`.
#[repr(C)]
struct Unversioned {
    tensor: Tensor,
    context: *mut Context,
    deleter: unsafe extern "C" fn(*mut Self),
}

/// DLPack's `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut Context,
    deleter: unsafe extern "C" fn(*mut Self),
    flags: u64,
    tensor: Tensor,
}

/// Owns the memory that a [`Tensor`] points to.
struct Context {
    _shape_and_strides: [Vec<i64>; 2],
    _lease: Arc<SharedLease>,
}

trait ManagedTensor {
    /// The capsule's name. A consumer renames the capsule when it takes ownership of the tensor.
    const NAME: &CStr;

    fn context(&self) -> *mut Context;
}

impl ManagedTensor for Unversioned {
    const NAME: &CStr = c"dltensor";

    fn context(&self) -> *mut Context {
        self.context
    }
}

impl ManagedTensor for Versioned {
    const NAME: &CStr = c"dltensor_versioned";

    fn context(&self) -> *mut Context {
        self.context
    }
}

/// # Safety
/// `managed` must come from [`capsule`], and not be used again.
unsafe extern "C" fn delete<M: ManagedTensor>(managed: *mut M) {
    // SAFETY: the managed tensor and its context both come from a `Box`, and are deleted only here.
    drop(unsafe { Box::from_raw(Box::from_raw(managed).context()) });
}

unsafe extern "C" fn delete_unless_consumed<M: ManagedTensor>(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the capsule, under the GIL. A capsule with its original name still owns
    // the tensor.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) == 1 {
            delete::<M>(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast());
        }
    }
}

fn capsule<M: ManagedTensor>(py: Python<'_>, managed: M) -> PyResult<Bound<'_, PyCapsule>> {
    let managed = NonNull::from(Box::leak(Box::new(managed)));
    // SAFETY: the pointer has the type that the capsule's name promises, and is deleted once: by
    // the capsule, by its consumer, or here if the capsule cannot be created.
    unsafe {
        let destructor = Some(delete_unless_consumed::<M> as ffi::PyCapsule_Destructor);
        PyCapsule::new_with_pointer_and_destructor(py, managed.cast(), M::NAME, destructor)
            .inspect_err(|_| delete(managed.as_ptr()))
    }
}

/// A tensor that keeps its memory leased until its deleter runs.
pub struct ExportedTensor {
    tensor: Tensor,
    context: Box<Context>,
}

impl ExportedTensor {
    pub fn new(array: &LeasedArray<'_>, device: &Device, lease: &Arc<SharedLease>) -> Self {
        let shape: Vec<i64> = array.shape().iter().map(|&len| len as i64).collect();
        let strides: Vec<i64> =
            (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
        let tensor = Tensor {
            data: array.ptr(),
            device: device.ordinal().map_or([CPU, 0], |ordinal| [CUDA, ordinal as i32]),
            ndim: shape.len() as i32,
            type_code: match array.dtype() {
                DType::I8 | DType::I16 | DType::I32 | DType::I64 => 0,
                DType::U8 | DType::U16 | DType::U32 | DType::U64 => 1,
                DType::Bf16 => 4,
                _ => 2,
            },
            bits: 8 * array.dtype().size() as u8,
            lanes: 1,
            shape: shape.as_ptr(),
            strides: strides.as_ptr(),
            byte_offset: 0,
        };
        let context = Context { _shape_and_strides: [shape, strides], _lease: Arc::clone(lease) };
        Self { tensor, context: Box::new(context) }
    }

    pub fn unversioned(self, py: Python<'_>) -> PyResult<Bound<'_, PyCapsule>> {
        let tensor = self.tensor;
        let context = Box::into_raw(self.context);
        capsule(py, Unversioned { tensor, context, deleter: delete })
    }

    pub fn versioned(self, py: Python<'_>, is_copy: bool) -> PyResult<Bound<'_, PyCapsule>> {
        let tensor = self.tensor;
        let context = Box::into_raw(self.context);
        let flags = if is_copy { IS_COPIED } else { READ_ONLY };
        capsule(py, Versioned { version: [1, 0], context, deleter: delete, flags, tensor })
    }
}
