//! Runs the viewer without a window: to write its pictures, or to time it.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;
use std::time::{Duration, Instant};

use ncfeed::Frames;

use crate::Result;
use crate::graphics::{self, Graphics};
use crate::viewer::Viewer;

const FORMAT: wgpu::TextureFormat = wgpu::TextureFormat::Rgba8Unorm;
const PIXEL_BYTES: u32 = 4;
const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// A viewer that draws into a texture.
pub struct Offscreen {
    /// The viewer, for its controls.
    pub viewer: Viewer,
    graphics: Graphics,
    picture: wgpu::TextureView,
}

impl Offscreen {
    /// With pictures of `[width, height]`.
    pub fn new(frames: Frames, variable: &str, [width, height]: [u32; 2]) -> Result<Self> {
        let graphics = Graphics::open(&graphics::instance(), frames.device(), None)?;
        let picture = graphics.device.create_texture(&wgpu::TextureDescriptor {
            label: Some("picture"),
            size: wgpu::Extent3d { width, height, depth_or_array_layers: 1 },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format: FORMAT,
            usage: wgpu::TextureUsages::RENDER_ATTACHMENT | wgpu::TextureUsages::COPY_SRC,
            view_formats: &[],
            texture_binding_view_dimension: None,
        });
        let viewer = Viewer::new(&graphics, frames, variable, FORMAT)?;
        Ok(Self { viewer, graphics, picture: picture.create_view(&Default::default()) })
    }

    /// Ticks until the next step, or the one that is sought, is in the texture. Returns whether that took a wait.
    pub fn wait_for_step(&mut self) -> Result<bool> {
        let mut has_waited = false;
        while !self.viewer.tick()? || self.viewer.player.sought().is_some() {
            has_waited = true;
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(has_waited)
    }

    /// Draws, and returns the pixels as RGBA, row after row.
    pub fn pixels(&self) -> Result<Vec<u8>> {
        let Graphics { device, queue, .. } = &self.graphics;
        self.viewer.draw(&self.picture);
        let picture = self.picture.texture();
        let row_bytes = picture.width() * PIXEL_BYTES;
        let row_pitch = row_bytes.next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT);
        let buffer = &device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("pixels"),
            size: u64::from(row_pitch * picture.height()),
            usage: wgpu::BufferUsages::COPY_DST | wgpu::BufferUsages::MAP_READ,
            mapped_at_creation: false,
        });
        let mut encoder = device.create_command_encoder(&Default::default());
        let layout =
            wgpu::TexelCopyBufferLayout { bytes_per_row: Some(row_pitch), ..Default::default() };
        encoder.copy_texture_to_buffer(
            picture.as_image_copy(),
            wgpu::TexelCopyBufferInfo { buffer, layout },
            picture.size(),
        );
        queue.submit([encoder.finish()]);
        // A failure shows when the range is asked for.
        buffer.map_async(wgpu::MapMode::Read, .., drop);
        self.graphics.wait()?;
        let rows = buffer.get_mapped_range(..)?;
        Ok(rows
            .chunks(row_pitch as usize)
            .flat_map(|row| &row[..row_bytes as usize])
            .copied()
            .collect())
    }

    /// Draws, and waits until the picture is complete.
    fn finish_picture(&self) -> Result<()> {
        self.viewer.draw(&self.picture);
        self.graphics.wait()
    }
}

/// Writes `0000.png` and so on, one for each step.
pub fn write_pictures(frames: Frames, variable: &str, size: [u32; 2], folder: &Path) -> Result<()> {
    let mut offscreen = Offscreen::new(frames, variable, size)?;
    std::fs::create_dir_all(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    for step in 0..offscreen.viewer.step_count() {
        if step > 0 {
            offscreen.wait_for_step()?;
        }
        let path = folder.join(format!("{step:04}.png"));
        write_png(&path, size, &offscreen.pixels()?)
            .map_err(|error| format!("{}: {error}", path.display()))?;
        println!("{}: {}", path.display(), offscreen.viewer.caption());
    }
    Ok(())
}

fn write_png(path: &Path, [width, height]: [u32; 2], pixels: &[u8]) -> Result<()> {
    let mut encoder = png::Encoder::new(BufWriter::new(File::create(path)?), width, height);
    encoder.set_color(png::ColorType::Rgba);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels)?;
    Ok(writer.finish()?)
}

/// Prints the rate of play with a new step in every picture, and the time from a seek to its complete picture.
pub fn measure(frames: Frames, variable: &str, size: [u32; 2]) -> Result<()> {
    const PLAY_TIME: Duration = Duration::from_secs(3);
    const SEEKS: usize = 50;
    /// Long enough for prefetching to fill the ring, as it has when a user reaches for the slider.
    const PAUSE: Duration = Duration::from_millis(50);

    let mut offscreen = Offscreen::new(frames, variable, size)?;
    let Graphics { adapter, shares_frames, .. } = &offscreen.graphics;
    let way = if *shares_frames { "shared memory" } else { "host memory" };
    println!("drawing on {}, through {way}", adapter.get_info().name);
    offscreen.finish_picture()?;

    let start = Instant::now();
    let mut pictures = 0;
    while start.elapsed() < PLAY_TIME {
        offscreen.wait_for_step()?;
        offscreen.finish_picture()?;
        pictures += 1;
    }
    println!("play: {:.0} steps a second", f64::from(pictures) / start.elapsed().as_secs_f64());

    let mut cold_seeks = Vec::new();
    for seek in 0..SEEKS {
        std::thread::sleep(PAUSE);
        let step_count = offscreen.viewer.step_count();
        let step = (offscreen.viewer.wanted_step() + step_count / 2 + seek % 5) % step_count;
        let start = Instant::now();
        offscreen.viewer.player.seek(step)?;
        let was_cold = offscreen.wait_for_step()?;
        offscreen.finish_picture()?;
        cold_seeks.extend(was_cold.then(|| start.elapsed()));
    }
    cold_seeks.sort();
    match cold_seeks.last() {
        Some(slowest) => {
            let median = cold_seeks[cold_seeks.len() / 2];
            println!("{} cold seeks: median {median:.1?}, slowest {slowest:.1?}", cold_seeks.len());
        }
        None => {
            println!("no seek was cold; give a --memory that holds less than half of the series")
        }
    }
    Ok(())
}
