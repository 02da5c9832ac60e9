//! A 3-D texture for an example's own kernel, which ncfeed fills. It calls the driver, because cust's arrays of
//! `F32` hold halves.

use std::error::Error;
use std::{mem, ptr};

use cust::sys;
use ncfeed::Device;
use ncfeed::interop::CopyTarget;

/// A texture of `f32` that interpolates, and the target by which fields get into it. The context must be
/// current when it is dropped.
pub struct VolumeTexture {
    pub target: CopyTarget,
    /// The `cudaTextureObject_t`.
    pub handle: u64,
    /// Last, so that the target is dropped first.
    _objects: DriverObjects,
}

struct DriverObjects {
    array: sys::CUarray,
    texture: u64,
}

impl Drop for DriverObjects {
    fn drop(&mut self) {
        // SAFETY: both were made by `VolumeTexture::new`, and the target has waited for its copies.
        unsafe {
            sys::cuTexObjectDestroy(self.texture);
            sys::cuArrayDestroy(self.array);
        }
    }
}

impl VolumeTexture {
    /// The device's primary context must be current.
    pub fn new(
        device: &Device,
        [width, height, depth]: [usize; 3],
    ) -> Result<Self, Box<dyn Error>> {
        let check = |status| match status {
            sys::CUresult::CUDA_SUCCESS => Ok(()),
            _ => Err(format!("making a texture failed with {status:?}")),
        };
        let descriptor = sys::CUDA_ARRAY3D_DESCRIPTOR {
            Width: width,
            Height: height,
            Depth: depth,
            Format: sys::CUarray_format::CU_AD_FORMAT_FLOAT,
            NumChannels: 1,
            Flags: 0,
        };
        let mut array = ptr::null_mut();
        let mut handle = 0;
        // SAFETY: zero is a value of each field of both descriptors, and the array outlives the target.
        unsafe {
            check(sys::cuArray3DCreate_v2(&mut array, &descriptor))?;
            let mut resource: sys::CUDA_RESOURCE_DESC = mem::zeroed();
            resource.resType = sys::CUresourcetype::CU_RESOURCE_TYPE_ARRAY;
            resource.res.array.hArray = array;
            let mut sampling: sys::CUDA_TEXTURE_DESC = mem::zeroed();
            sampling.addressMode = [sys::CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP; 3];
            sampling.filterMode = sys::CUfilter_mode::CU_TR_FILTER_MODE_LINEAR;
            check(sys::cuTexObjectCreate(&mut handle, &resource, &sampling, ptr::null()))?;
            let _objects = DriverObjects { array, texture: handle };
            Ok(Self { target: CopyTarget::cuda_array(device, array.cast())?, handle, _objects })
        }
    }
}
