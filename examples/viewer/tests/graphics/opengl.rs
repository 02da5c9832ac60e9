//! OpenGL reads back what ncfeed has copied into its buffers and textures.

use std::ffi::c_void;

use glow::{HasContext, PixelPackData};
use khronos_egl as egl;
use ncfeed::interop::CopyTarget;
use ncfeed::{Device, Output};

use crate::{FRAMES, SHAPE, storm_frames};

/// Makes a context of the first EGL device current, with no window. It lasts as long as the process.
fn open_context() -> glow::Context {
    const PLATFORM_DEVICE: egl::Enum = 0x313f;
    type QueryDevices = unsafe extern "system" fn(i32, &mut *mut c_void, &mut i32) -> u32;
    // SAFETY: these are EGL's own functions, with the arguments that it specifies.
    unsafe {
        let egl =
            Box::leak(Box::new(egl::DynamicInstance::<egl::EGL1_5>::load_required().unwrap()));
        let query_devices: QueryDevices =
            std::mem::transmute(egl.get_proc_address("eglQueryDevicesEXT").unwrap());
        let mut device = std::ptr::null_mut();
        assert_eq!(query_devices(1, &mut device, &mut 0), egl::TRUE);
        let display =
            egl.get_platform_display(PLATFORM_DEVICE, device, &[egl::ATTRIB_NONE]).unwrap();
        egl.initialize(display).unwrap();
        egl.bind_api(egl::OPENGL_API).unwrap();
        let wanted =
            [egl::SURFACE_TYPE, egl::PBUFFER_BIT, egl::RENDERABLE_TYPE, egl::OPENGL_BIT, egl::NONE];
        let config = egl.choose_first_config(display, &wanted).unwrap().unwrap();
        let context = egl.create_context(display, config, None, &[egl::NONE]).unwrap();
        egl.make_current(display, None, None, Some(context)).unwrap();
        glow::Context::from_loader_function(|name| {
            egl.get_proc_address(name).map_or(std::ptr::null(), |function| function as _)
        })
    }
}

/// No call here waits for a stream: OpenGL's read is ordered after the copy. A field that does not fit comes last.
fn compare(
    gpu: &Device,
    output: Output,
    levels: usize,
    mut target: CopyTarget,
    read: impl Fn(&mut [u8]),
) {
    let stream = gpu.stream().unwrap();
    let mut expected = Vec::new();
    let read = |len| {
        let mut bytes = vec![0; len];
        read(&mut bytes);
        bytes
    };
    for (number, window) in storm_frames(gpu, output, levels).take(FRAMES).enumerate() {
        let window = window.unwrap();
        let field = window[0].field("U").unwrap();
        expected = field.to_bytes().unwrap();
        field.copy_into(&mut target, &stream).unwrap();
        assert!(read(expected.len()) == expected, "frame {number} as {output:?}");
    }
    let too_wide = storm_frames(gpu, Output::F64, levels).next().unwrap().unwrap();
    let error = too_wide[0].field("U").unwrap().copy_into(&mut target, &stream).unwrap_err();
    assert!(error.to_string().contains("the values are f64"), "{error}");
    assert!(read(expected.len()) == expected);
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs the `cuda` feature and a GPU")]
fn buffers_and_textures_get_the_bits_of_each_frame() {
    let gpu = Device::cuda(0).unwrap();
    let gl = open_context();
    let [depth, height, width] = SHAPE.map(|len| len as i32);
    // SAFETY: the context is current on this thread, and no buffer or texture is ever deleted.
    unsafe {
        let buffer = gl.create_buffer().unwrap();
        gl.bind_buffer(glow::ARRAY_BUFFER, Some(buffer));
        gl.buffer_data_size(glow::ARRAY_BUFFER, 4 * depth * height * width, glow::DYNAMIC_DRAW);
        let target = CopyTarget::gl_buffer(&gpu, buffer.0.get(), None).unwrap();
        compare(&gpu, Output::F32, SHAPE[0], target, |bytes| {
            gl.get_buffer_sub_data(glow::ARRAY_BUFFER, 0, bytes)
        });

        for (kind, output, format, element) in [
            (glow::TEXTURE_3D, Output::F32, glow::R32F, glow::FLOAT),
            (glow::TEXTURE_2D, Output::F16, glow::R16F, glow::HALF_FLOAT),
            (glow::TEXTURE_3D, Output::U16, glow::R16, glow::UNSIGNED_SHORT),
            (glow::TEXTURE_2D, Output::U8, glow::R8, glow::UNSIGNED_BYTE),
        ] {
            let texture = gl.create_texture().unwrap();
            gl.bind_texture(kind, Some(texture));
            let levels = if kind == glow::TEXTURE_2D { 1 } else { SHAPE[0] };
            match kind {
                glow::TEXTURE_2D => gl.tex_storage_2d(kind, 1, format, width, height),
                _ => gl.tex_storage_3d(kind, 1, format, width, height, depth),
            }
            let target = CopyTarget::gl_texture(&gpu, texture.0.get(), kind).unwrap();
            compare(&gpu, output, levels, target, |bytes| {
                gl.get_tex_image(kind, 0, glow::RED, element, PixelPackData::Slice(Some(bytes)));
            });
        }
        assert_eq!(gl.get_error(), glow::NO_ERROR);
        let error = CopyTarget::gl_texture(&gpu, 9999, glow::TEXTURE_3D).unwrap_err();
        assert!(error.to_string().contains("the OpenGL texture 9999"), "{error}");
    }
}
