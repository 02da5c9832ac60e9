//! Copies into memory of the caller's, and coarser levels of detail. examples/viewer tests Vulkan and OpenGL.

mod coarsening;
#[cfg(feature = "cuda")]
mod cuda_arrays;

use std::fs::File;
use std::ptr;

use ncfeed::interop::{CopyTarget, VulkanMemory, VulkanSemaphore};
use ncfeed::{Array, DType, Device, Frames, Output, Series};

use crate::support::{Folder, assert_refused, numbered, on_both_back_ends};

on_both_back_ends!(
    rows_land_at_their_pitch_and_the_gaps_stay,
    a_field_that_does_not_fit_leaves_the_target_as_it_was,
    each_copy_has_its_own_frame_although_the_frame_is_dropped_at_once,
    what_is_no_handle_is_refused,
);

const UNTOUCHED: u8 = 0xa5;

fn storm(device: &Device, output: Output) -> Frames {
    let builder = Frames::builder(&Series::open("data/storm").unwrap()).variables(["T"]);
    builder.device(device.clone()).output(output).build().unwrap()
}

/// Bytes on the device, and a target for them, which is dropped first.
struct Buffer {
    target: CopyTarget,
    array: Array<u8>,
}

impl Buffer {
    fn new(device: &Device, bytes: usize, row_pitch: Option<usize>) -> Self {
        let mut array = Array::from_slice(device, &vec![UNTOUCHED; bytes]).unwrap();
        let start = array.on_mut(&device.stream().unwrap(), |view| view.mut_ptr()).unwrap();
        // SAFETY: the array outlives the target, and is read only once the copies have ended.
        let target = unsafe { CopyTarget::memory(device, start.cast(), bytes, row_pitch) };
        Self { target: target.unwrap(), array }
    }

    fn into_bytes(self) -> Vec<u8> {
        drop(self.target);
        self.array.to_vec().unwrap()
    }
}

fn rows_land_at_their_pitch_and_the_gaps_stay(device: Device) {
    for output in [Output::F32, Output::F16, Output::F64] {
        let window = storm(&device, output).nth(3).unwrap().unwrap();
        let field = window[0].field("T").unwrap();
        let row_bytes = 48 * field.dtype().size();
        for row_pitch in [None, Some(row_bytes + 1), Some(512)] {
            let gap = vec![UNTOUCHED; row_pitch.map_or(0, |pitch| pitch - row_bytes)];
            let expected =
                Vec::from_iter(field.to_bytes().unwrap().chunks(row_bytes)).join(&gap[..]);
            let mut buffer = Buffer::new(&device, expected.len(), row_pitch);
            field.copy_into(&mut buffer.target, &device.stream().unwrap()).unwrap();
            assert!(buffer.into_bytes() == expected, "{output:?} at {row_pitch:?}");
        }
    }
}

fn a_field_that_does_not_fit_leaves_the_target_as_it_was(device: Device) {
    let window = storm(&device, Output::F32).next().unwrap().unwrap();
    let field = window[0].field("T").unwrap();
    for (bytes, row_pitch, cause) in [
        (42_623, None, "they need 42624 bytes, but the target has 42623"),
        (42_624, Some(193), "they need 42845 bytes"),
        (42_624, Some(usize::MAX), "but the target has 42624"),
        (99_999, Some(191), "a row has 192 bytes, but the target's pitch is 191"),
    ] {
        let mut buffer = Buffer::new(&device, bytes, row_pitch);
        let outcome = field.copy_into(&mut buffer.target, &device.stream().unwrap());
        assert_refused(outcome, &["f32, 48 wide, 37 high and 6 deep", cause]);
        assert!(buffer.into_bytes() == vec![UNTOUCHED; bytes]);
    }
}

fn each_copy_has_its_own_frame_although_the_frame_is_dropped_at_once(device: Device) {
    let folder = Folder::with_series(&[1; 12]);
    let builder = Frames::builder(&Series::open(folder.path()).unwrap()).device(device.clone());
    let streams = [(); 2].map(|()| device.stream().unwrap());
    let mut shared = Buffer::new(&device, 128, None);
    let mut buffers = Vec::new();
    for (step, window) in builder.build().unwrap().enumerate() {
        let mut buffer = Buffer::new(&device, 128, None);
        for target in [&mut buffer.target, &mut shared.target] {
            window.as_ref().unwrap()[0]
                .field("v")
                .unwrap()
                .copy_into(target, &streams[step % 2])
                .unwrap();
        }
        buffers.push(buffer);
    }
    buffers.push(shared);
    let bytes: Vec<u8> = buffers.into_iter().flat_map(Buffer::into_bytes).collect();
    assert!(bytes == bytemuck::cast_slice::<f32, u8>(&numbered((0..12).chain([11]))));
}

fn what_is_no_handle_is_refused(device: Device) {
    let fd = || File::open("Cargo.toml").unwrap().into();
    let memory = |offset| {
        let mut memory = VulkanMemory::new(fd(), 4096);
        memory.offset = offset;
        memory
    };
    let cause = if device.is_host() { "needs a CUDA device" } else { "the GPU cannot use" };
    // SAFETY: each handle is refused before it is used.
    unsafe {
        assert_refused(CopyTarget::memory(&device, ptr::null_mut(), 8, None), &["are no memory"]);
        assert_refused(CopyTarget::cuda_array(&device, ptr::null_mut()), &[cause]);
        assert_refused(CopyTarget::vulkan_buffer(&device, memory(0), 4096, None), &[cause]);
        assert_refused(
            CopyTarget::vulkan_buffer(&device, memory(1), 4096, None),
            &["at offset 1", "has 4096"],
        );
        assert_refused(
            CopyTarget::vulkan_image(&device, memory(0), DType::F32, &[32, 33], false),
            &["4224 bytes"],
        );
        assert_refused(
            CopyTarget::vulkan_image(&device, memory(0), DType::U8, &[9], false),
            &["2 or 3 dimensions"],
        );
        assert_refused(CopyTarget::gl_buffer(&device, 7, None), &[cause]);
    }
    assert_refused(VulkanSemaphore::timeline(&device, fd()), &[cause]);
    assert_eq!(device.uuid().is_none(), device.is_host());
}
