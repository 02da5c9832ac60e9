//! Draws the volume and the sliders with one shader, volume.wgsl.

use bytemuck::{Pod, Zeroable};

use crate::controls::{Controls, ROW_PIXELS};
use crate::graphics::Graphics;

/// `Scene` in volume.wgsl.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Scene {
    flips: [f32; 3],
    row_pixels: f32,
    size: [f32; 2],
    angles: [f32; 2],
    values: [f32; 2],
    colours: [f32; 2],
    time: f32,
    level: f32,
    unused: [f32; 2],
}

/// How the texture's values and axes are to be read.
#[derive(Debug, Clone, Copy)]
pub struct VolumeInfo {
    /// The values at the two ends of the colour slider.
    pub values: [f32; 2],
    /// Whether x runs west, y south, and z down.
    pub flips: [bool; 3],
}

/// A pipeline for one texture and one format of picture.
pub struct Renderer {
    graphics: Graphics,
    pipeline: wgpu::RenderPipeline,
    bindings: wgpu::BindGroup,
    scene: wgpu::Buffer,
}

impl Renderer {
    /// `format` must not be sRGB, since the shader's colours are encoded already.
    pub fn new(graphics: &Graphics, volume: &wgpu::Texture, format: wgpu::TextureFormat) -> Self {
        let device = &graphics.device;
        let can_filter = device.features().contains(wgpu::Features::FLOAT32_FILTERABLE);
        let filter = if can_filter { wgpu::FilterMode::Linear } else { wgpu::FilterMode::Nearest };
        let sampler = device.create_sampler(&wgpu::SamplerDescriptor {
            mag_filter: filter,
            min_filter: filter,
            ..Default::default()
        });
        let scene = device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("scene"),
            size: size_of::<Scene>() as u64,
            usage: wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        let layout = bind_group_layout(device, can_filter);
        let view = volume.create_view(&Default::default());
        let resources = [
            scene.as_entire_binding(),
            wgpu::BindingResource::TextureView(&view),
            wgpu::BindingResource::Sampler(&sampler),
        ];
        let entries = (0..)
            .zip(resources)
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource });
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &layout,
            entries: &Vec::from_iter(entries),
        });
        Self {
            graphics: graphics.clone(),
            pipeline: pipeline(device, &layout, format),
            bindings,
            scene,
        }
    }

    /// Submits one picture.
    pub fn draw(&self, picture: &wgpu::TextureView, info: VolumeInfo, controls: Controls) {
        let scene = Scene {
            flips: info.flips.map(f32::from),
            row_pixels: ROW_PIXELS,
            size: [picture.texture().width() as f32, picture.texture().height() as f32],
            angles: controls.angles,
            values: info.values,
            colours: controls.colours,
            time: controls.time,
            level: controls.level,
            unused: [0.0; 2],
        };
        self.graphics.queue.write_buffer(&self.scene, 0, bytemuck::bytes_of(&scene));
        let mut encoder = self.graphics.device.create_command_encoder(&Default::default());
        let attachment = wgpu::RenderPassColorAttachment {
            view: picture,
            depth_slice: None,
            resolve_target: None,
            ops: Default::default(),
        };
        let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
            color_attachments: &[Some(attachment)],
            ..Default::default()
        });
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.draw(0..3, 0..1);
        drop(pass);
        self.graphics.queue.submit([encoder.finish()]);
    }
}

fn bind_group_layout(device: &wgpu::Device, can_filter: bool) -> wgpu::BindGroupLayout {
    let types = [
        wgpu::BindingType::Buffer {
            ty: wgpu::BufferBindingType::Uniform,
            has_dynamic_offset: false,
            min_binding_size: None,
        },
        wgpu::BindingType::Texture {
            sample_type: wgpu::TextureSampleType::Float { filterable: can_filter },
            view_dimension: wgpu::TextureViewDimension::D3,
            multisampled: false,
        },
        wgpu::BindingType::Sampler(match can_filter {
            true => wgpu::SamplerBindingType::Filtering,
            false => wgpu::SamplerBindingType::NonFiltering,
        }),
    ];
    let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::FRAGMENT,
        ty,
        count: None,
    };
    let entries = Vec::from_iter((0..).zip(types).map(entry));
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries,
    })
}

fn pipeline(
    device: &wgpu::Device,
    bindings: &wgpu::BindGroupLayout,
    format: wgpu::TextureFormat,
) -> wgpu::RenderPipeline {
    let module = &device.create_shader_module(wgpu::include_wgsl!("volume.wgsl"));
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        bind_group_layouts: &[Some(bindings)],
        ..Default::default()
    });
    device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
        label: Some("volume"),
        layout: Some(&layout),
        vertex: wgpu::VertexState {
            module,
            entry_point: None,
            compilation_options: Default::default(),
            buffers: &[],
        },
        primitive: Default::default(),
        depth_stencil: None,
        multisample: Default::default(),
        fragment: Some(wgpu::FragmentState {
            module,
            entry_point: None,
            compilation_options: Default::default(),
            targets: &[Some(format.into())],
        }),
        multiview_mask: None,
        cache: None,
    })
}
