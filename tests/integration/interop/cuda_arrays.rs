//! Copies into CUDA arrays, which only a GPU has.

use std::ptr;

use cust::prelude::Context;
use cust::sys::{self, CUarray_format};
use ncfeed::interop::CopyTarget;
use ncfeed::ops::Coarsener;
use ncfeed::{Device, Output, Result};

use super::storm;
use crate::support::{assert_refused, with_gpu};

const FLOAT: CUarray_format = CUarray_format::CU_AD_FORMAT_FLOAT;
const HALF: CUarray_format = CUarray_format::CU_AD_FORMAT_HALF;

/// The bytes of a new array of `[width, height, depth]`, once `fill` has had it as a target.
fn through_array(
    device: &Device,
    [width, height, depth]: [usize; 3],
    format: CUarray_format,
    channels: u32,
    fill: impl FnOnce(&mut CopyTarget) -> Result<()>,
) -> Result<Vec<u8>> {
    let _context = Context::new(cust::device::Device::get_device(0).unwrap()).unwrap();
    let descriptor = sys::CUDA_ARRAY3D_DESCRIPTOR {
        Width: width,
        Height: height,
        Depth: depth,
        Format: format,
        NumChannels: channels,
        Flags: 0,
    };
    let row_bytes = width * channels as usize * if format == FLOAT { 4 } else { 2 };
    let mut bytes = vec![0u8; row_bytes * height * depth.max(1)];
    let mut array = ptr::null_mut();
    // SAFETY: the array outlives the target, whose drop waits for the copy. `bytes` holds the whole array.
    unsafe {
        assert_eq!(sys::cuArray3DCreate_v2(&mut array, &descriptor) as u32, 0);
        let outcome =
            CopyTarget::cuda_array(device, array.cast()).and_then(|mut target| fill(&mut target));
        let mut copy = std::mem::MaybeUninit::<sys::CUDA_MEMCPY3D>::zeroed();
        let fields = copy.as_mut_ptr();
        (*fields).srcMemoryType = sys::CUmemorytype::CU_MEMORYTYPE_ARRAY;
        (*fields).srcArray = array;
        (*fields).dstMemoryType = sys::CUmemorytype::CU_MEMORYTYPE_HOST;
        (*fields).dstHost = bytes.as_mut_ptr().cast();
        (*fields).dstPitch = row_bytes;
        (*fields).dstHeight = height;
        (*fields).WidthInBytes = row_bytes;
        (*fields).Height = height;
        (*fields).Depth = depth.max(1);
        assert_eq!(sys::cuMemcpy3D_v2(fields) as u32, 0);
        assert_eq!(sys::cuArrayDestroy(array) as u32, 0);
        outcome.map(|()| bytes)
    }
}

#[test]
fn a_volume_and_a_plane_arrive_in_arrays_of_their_type() {
    with_gpu(|gpu| {
        let stream = gpu.stream().unwrap();
        for (output, format) in [(Output::F32, FLOAT), (Output::F16, HALF)] {
            let window = storm(&gpu, output).nth(2).unwrap().unwrap();
            let field = window[0].field("T").unwrap();
            let bytes = through_array(&gpu, [48, 37, 6], format, 1, |target| {
                field.copy_into(target, &stream)
            });
            assert!(bytes.unwrap() == field.to_bytes().unwrap());
        }
        let window = storm(&gpu, Output::F32).next().unwrap().unwrap();
        let mut coarsener = Coarsener::new(gpu.stream().unwrap(), &[6, 2, 2]).unwrap();
        let plane = coarsener.coarsen(&window[0].field("T").unwrap()).unwrap();
        let bytes =
            through_array(&gpu, [24, 19, 0], FLOAT, 1, |target| plane.copy_into(target, &stream));
        assert!(bytes.unwrap() == bytemuck::cast_slice::<f32, u8>(&plane.to_vec().unwrap()));
    });
}

#[test]
fn an_array_of_another_size_or_format_is_refused() {
    with_gpu(|gpu| {
        let window = storm(&gpu, Output::F32).next().unwrap().unwrap();
        let field = window[0].field("T").unwrap();
        for (size, format, channels, cause) in [
            ([37, 48, 6], FLOAT, 1, "the target is f32, 37 wide, 48 high and 6 deep"),
            ([48, 37, 0], FLOAT, 1, "and 1 deep"),
            ([48, 37, 6], HALF, 1, "the target is f16"),
            ([48, 37, 6], HALF, 2, "needs one channel"),
        ] {
            let fill = |target: &mut CopyTarget| field.copy_into(target, &gpu.stream()?);
            assert_refused(through_array(&gpu, size, format, channels, fill), &[cause]);
        }
    });
}

#[test]
fn ordinary_memory_and_a_field_of_another_device_are_refused() {
    with_gpu(|gpu| {
        let mut bytes = vec![0u8; 50_000];
        let start = bytes.as_mut_ptr().cast();
        // SAFETY: nothing is copied.
        let [on_gpu, on_host] = [&gpu, &Device::host()]
            .map(|device| unsafe { CopyTarget::memory(device, start, 50_000, None) });
        assert_refused(on_gpu, &["the GPU cannot use 50000 bytes"]);
        let window = storm(&gpu, Output::F32).next().unwrap().unwrap();
        let outcome =
            window[0].field("T").unwrap().copy_into(&mut on_host.unwrap(), &gpu.stream().unwrap());
        assert_refused(outcome, &["on cuda:0, but the target is on host"]);
    });
}
