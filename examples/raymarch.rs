//! A volume renderer of wind speed, which plays a series smoothly as an animated GIF.
//!
//! Each picture lies between the two steps of a window, so play runs on across files. The kernel is
//! kernels/examples/raymarch.cu, which samples 3-D textures. Without a GPU, the same
//! rays are traced here.
//!
//! ```sh
//! cargo run --release [--features cuda] --example raymarch [OUT.gif [SERIES]]
//! ```

#[cfg(feature = "cuda")]
#[path = "support/gpu.rs"]
mod gpu;
#[cfg(feature = "cuda")]
#[path = "support/texture.rs"]
mod texture;

use std::fs::File;
use std::io::BufWriter;

use ncfeed::{Field, Frames, Series};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SIZE: [u16; 2] = [320, 200];
const PIXELS: usize = SIZE[0] as usize * SIZE[1] as usize;
const SAMPLES: i32 = 96;
const PICTURES_PER_STEP: usize = 3;
/// In m/s: the speed that glows brightest.
const FASTEST: f32 = 55.0;

/// `Args` in the kernel.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Scene {
    /// The textures of U of both frames, and then V.
    winds: [u64; 4],
    pixels: u64,
    points: [i32; 3],
    size: [i32; 2],
    samples: i32,
    /// The first ray's start, and the steps to the next column, the next row and the next sample.
    camera: [[f32; 3]; 4],
    weight: f32,
    fastest: f32,
}

type Tracer = Box<dyn FnMut(Scene, &[Field<'_>; 4]) -> Result<Vec<u8>>>;

fn main() -> Result<()> {
    env_logger::init();
    let mut args = std::env::args().skip(1);
    let out = args.next().unwrap_or("raymarch.gif".into());
    let series = Series::open(args.next().unwrap_or("data/storm".into()))?;
    let mut frames = Frames::builder(&series).variables(["U", "V"]).window(2).build()?;
    let size = |name| -> Result<Vec<usize>> {
        Ok(frames.dimensions(name)?.iter().rev().map(|dim| dim.len()).collect())
    };
    let points: [usize; 3] = size("U")?.try_into().map_err(|_| "U is no volume")?;
    if size("V")? != points || points.contains(&0) {
        return Err("U and V are not on one grid".into());
    }
    let mut trace: Tracer = match frames.device().is_host() {
        #[cfg(feature = "cuda")]
        false => on_gpu(frames.device(), points)?,
        _ => Box::new(on_host),
    };

    let palette: Vec<u8> =
        (0..256).flat_map(|at| colorous::INFERNO.eval_rational(at, 256).as_array()).collect();
    let mut gif =
        gif::Encoder::new(BufWriter::new(File::create(&out)?), SIZE[0], SIZE[1], &palette)?;
    gif.set_repeat(gif::Repeat::Infinite)?;
    let (mut pictures, mut light) = (0, 0.0);
    for window in &mut frames {
        let window = window?;
        let winds = [
            window[0].field("U")?,
            window[1].field("U")?,
            window[0].field("V")?,
            window[1].field("V")?,
        ];
        for between in 0..PICTURES_PER_STEP {
            let scene = Scene {
                points: points.map(|len| len as i32),
                size: SIZE.map(i32::from),
                samples: SAMPLES,
                camera: camera(-0.5 + 0.012 * pictures as f32),
                weight: between as f32 / PICTURES_PER_STEP as f32,
                fastest: FASTEST,
                ..Scene::default()
            };
            let pixels = trace(scene, &winds)?;
            light += pixels.iter().map(|&pixel| f64::from(pixel)).sum::<f64>() / PIXELS as f64;
            pictures += 1;
            let (width, height) = (SIZE[0], SIZE[1]);
            gif.write_frame(&gif::Frame {
                width,
                height,
                delay: 6,
                buffer: pixels.into(),
                ..Default::default()
            })?;
        }
    }
    gif.into_inner()?.into_inner()?;
    println!(
        "{out}: {pictures} pictures on {}, of mean brightness {:.1}",
        frames.device(),
        light / f64::from(pictures)
    );
    Ok(())
}

/// Looks down at the box from the south, turned by `angle`. The levels take a third of its width.
fn camera(angle: f32) -> [[f32; 3]; 4] {
    let ((sin, cos), (down, level)) = (angle.sin_cos(), 0.55f32.sin_cos());
    let scaled = |[x, y, z]: [f32; 3], by: f32| [x * by, y * by, z * by * 3.0];
    let right = scaled([cos, sin, 0.0], 1.5 / f32::from(SIZE[0]));
    let below = scaled([sin * down, -cos * down, -level], 1.5 / f32::from(SIZE[0]));
    let forward = scaled([-sin * level, cos * level, -down], 1.5 / SAMPLES as f32);
    let whole = |axis: usize| {
        right[axis] * f32::from(SIZE[0])
            + below[axis] * f32::from(SIZE[1])
            + forward[axis] * SAMPLES as f32
    };
    [[0, 1, 2].map(|axis| 0.5 - whole(axis) / 2.0), right, below, forward]
}

#[cfg(feature = "cuda")]
fn on_gpu(device: &ncfeed::Device, size: [usize; 3]) -> Result<Tracer> {
    let gpu = gpu::Gpu::open(include_bytes!(concat!(env!("OUT_DIR"), "/raymarch.fatbin")))?;
    let textures =
        (0..4).map(|_| texture::VolumeTexture::new(device, size)).collect::<Result<Vec<_>>>()?;
    // Together, so that the textures and the pixels are freed while the context lives.
    let mut state = (textures, cust::memory::DeviceBuffer::from_slice(&[0u8; PIXELS])?, gpu);
    Ok(Box::new(move |mut scene, winds| {
        let (textures, pixels, gpu) = &mut state;
        for ((wind, volume), handle) in winds.iter().zip(textures).zip(&mut scene.winds) {
            wind.copy_into(&mut volume.target, &gpu.stream)?;
            *handle = volume.handle;
        }
        scene.pixels = pixels.as_device_ptr().as_raw();
        // SAFETY: the kernel's own arguments, whose memory outlives the wait below.
        unsafe { gpu.launch("raymarch", PIXELS, bytemuck::cast::<_, [u64; 15]>(scene)) }?;
        gpu.stream.synchronize()?;
        Ok(pixels.as_host_vec()?)
    }))
}

fn on_host(scene: Scene, winds: &[Field<'_>; 4]) -> Result<Vec<u8>> {
    let values =
        |at: usize| -> Result<&[f32]> { Ok(winds[at].as_slice()?.ok_or("not on the host")?) };
    let winds = [values(0)?, values(1)?, values(2)?, values(3)?];
    let speed_at = |place: [f32; 3]| {
        let mut sums = [0.0; 4];
        for corner in 0..8 {
            let (share, at) = (0..3).rev().fold((1.0, 0), |(share, at), axis| {
                let (last, upper) = (scene.points[axis] - 1, corner >> axis & 1);
                let exact = place[axis] * last as f32;
                let own = if upper == 1 { exact.fract() } else { 1.0 - exact.fract() };
                (share * own, at * scene.points[axis] + (exact as i32 + upper).min(last))
            });
            sums.iter_mut().zip(winds).for_each(|(sum, wind)| *sum += share * wind[at as usize]);
        }
        let speed = |frame: usize| f32::hypot(sums[frame], sums[2 + frame]).max(0.0); // missing is calm
        (1.0 - scene.weight) * speed(0) + scene.weight * speed(1)
    };
    let [eye, right, down, forward] = scene.camera;
    let ray = |pixel: usize| {
        let [column, row] =
            [pixel % SIZE[0] as usize, pixel / SIZE[0] as usize].map(|at| at as f32);
        let places = (0..SAMPLES).map(|sample| {
            [0, 1, 2]
                .map(|k| eye[k] + column * right[k] + row * down[k] + sample as f32 * forward[k])
        });
        let (mut light, mut clarity) = (0.0, 1.0);
        for place in places.filter(|place| place.iter().all(|own| (0.0..=1.0).contains(own))) {
            let glow = (speed_at(place) / scene.fastest).min(1.0);
            let opacity = ((0.5 + 25.0 * glow.powi(6)) / SAMPLES as f32).min(1.0);
            light += clarity * opacity * (0.3 + 0.7 * glow * glow);
            clarity *= 1.0 - opacity;
        }
        (255.0 * light) as u8
    };
    Ok((0..PIXELS).map(ray).collect())
}
