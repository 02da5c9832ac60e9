//! Vulkan reads back what ncfeed has copied into its buffers and images, while the two take turns by semaphores.

use std::collections::VecDeque;
use std::sync::Mutex;

use ash::vk;
use ncfeed::interop::{CopyTarget, VulkanSemaphore};
use ncfeed::{DType, Device, Output};
use ncfeed_viewer::export;
use ncfeed_viewer::graphics::Graphics;

use crate::{FRAMES, SHAPE, storm_frames};

/// How many frames are queued before the first is compared, so that only the semaphores keep them apart.
const IN_FLIGHT: usize = 8;
const PATIENCE_NS: u64 = 30_000_000_000;

/// What the validation layer has said. wgpu passes that to the log.
struct Complaints(Mutex<Vec<String>>);

impl log::Log for Complaints {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("wgpu")
    }

    fn log(&self, record: &log::Record<'_>) {
        let message = record.args().to_string();
        if self.enabled(record.metadata()) && message.contains("VALIDATION") {
            self.0.lock().unwrap().push(message);
        }
    }

    fn flush(&self) {}
}

#[derive(Clone, Copy)]
enum Source {
    Buffer(vk::Buffer),
    Image(vk::Image, vk::Extent3D),
}

/// A target, and Vulkan's side of it. The test's objects last until the device is dropped, which it never is.
struct Shared {
    source: Source,
    target: CopyTarget,
}

fn shared_buffer(graphics: &Graphics, gpu: &Device, bytes: usize) -> Shared {
    let (buffer, _, memory) = export::buffer(graphics, bytes as u64).unwrap();
    // SAFETY: the memory is described as it was allocated.
    let target = unsafe { CopyTarget::vulkan_buffer(gpu, memory, bytes, None) }.unwrap();
    Shared { source: Source::Buffer(buffer), target }
}

fn shared_image(
    graphics: &Graphics,
    gpu: &Device,
    format: vk::Format,
    dtype: DType,
    shape: &[usize],
) -> Shared {
    let device = graphics.raw_device();
    let device = device.raw_device();
    let (kind, depth) = if shape.len() == 3 {
        (vk::ImageType::TYPE_3D, shape[0])
    } else {
        (vk::ImageType::TYPE_2D, 1)
    };
    let extent =
        vk::Extent3D { width: SHAPE[2] as u32, height: SHAPE[1] as u32, depth: depth as u32 };
    let mut external = vk::ExternalMemoryImageCreateInfo::default().handle_types(export::OPAQUE_FD);
    let description = vk::ImageCreateInfo::default()
        .image_type(kind)
        .format(format)
        .extent(extent)
        .mip_levels(1)
        .array_layers(1)
        .samples(vk::SampleCountFlags::TYPE_1)
        .usage(vk::ImageUsageFlags::SAMPLED | vk::ImageUsageFlags::TRANSFER_SRC)
        .push_next(&mut external);
    // SAFETY: the memory is made for this image, and both are described as they were made.
    unsafe {
        let image = device.create_image(&description, None).unwrap();
        let owner = vk::MemoryDedicatedAllocateInfo::default().image(image);
        let (memory, exported) =
            export::allocate(graphics, device.get_image_memory_requirements(image), owner).unwrap();
        device.bind_image_memory(image, memory, 0).unwrap();
        let target = CopyTarget::vulkan_image(gpu, exported, dtype, shape, false).unwrap();
        Shared { source: Source::Image(image, extent), target }
    }
}

/// Records and submits commands on wgpu's queue, which nothing else uses meanwhile.
struct Commands {
    device: ash::Device,
    queue: vk::Queue,
    pool: vk::CommandPool,
}

impl Commands {
    fn new(graphics: &Graphics) -> Self {
        let device = graphics.raw_device();
        let description =
            vk::CommandPoolCreateInfo::default().queue_family_index(device.queue_family_index());
        // SAFETY: the description is complete.
        let pool = unsafe { device.raw_device().create_command_pool(&description, None) }.unwrap();
        Self { device: device.raw_device().clone(), queue: device.raw_queue(), pool }
    }

    /// Returns a fence that fires when the commands have run. A binary semaphore ignores its value.
    unsafe fn submit(
        &self,
        wait: &[(vk::Semaphore, u64)],
        signal: (vk::Semaphore, u64),
        record: impl FnOnce(vk::CommandBuffer),
    ) -> vk::Fence {
        let allocation = vk::CommandBufferAllocateInfo::default()
            .command_pool(self.pool)
            .command_buffer_count(1);
        let (waits, wait_values): (Vec<_>, Vec<_>) = wait.iter().copied().unzip();
        let stages = vec![vk::PipelineStageFlags::ALL_COMMANDS; waits.len()];
        let (signals, signal_values) = ([signal.0], [signal.1]);
        let mut values = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&wait_values)
            .signal_semaphore_values(&signal_values);
        // SAFETY: the caller records valid commands.
        unsafe {
            let buffers = self.device.allocate_command_buffers(&allocation).unwrap();
            self.device.begin_command_buffer(buffers[0], &Default::default()).unwrap();
            record(buffers[0]);
            self.device.end_command_buffer(buffers[0]).unwrap();
            let submission = vk::SubmitInfo::default()
                .command_buffers(&buffers)
                .wait_semaphores(&waits)
                .wait_dst_stage_mask(&stages)
                .signal_semaphores(&signals)
                .push_next(&mut values);
            let fence = self.device.create_fence(&Default::default(), None).unwrap();
            self.device.queue_submit(self.queue, &[submission], fence).unwrap();
            fence
        }
    }

    unsafe fn make_general(&self, commands: vk::CommandBuffer, source: Source) {
        let Source::Image(image, _) = source else { return };
        let whole = vk::ImageSubresourceRange::default()
            .aspect_mask(vk::ImageAspectFlags::COLOR)
            .level_count(1)
            .layer_count(1);
        let barrier = vk::ImageMemoryBarrier::default()
            .image(image)
            .subresource_range(whole)
            .new_layout(vk::ImageLayout::GENERAL);
        let all = vk::PipelineStageFlags::ALL_COMMANDS;
        // SAFETY: the caller is recording.
        unsafe {
            self.device.cmd_pipeline_barrier(
                commands,
                all,
                all,
                Default::default(),
                &[],
                &[],
                &[barrier],
            )
        };
    }

    unsafe fn read_back(
        &self,
        commands: vk::CommandBuffer,
        source: Source,
        into: vk::Buffer,
        offset: u64,
        bytes: u64,
    ) {
        let first_level = vk::ImageSubresourceLayers::default()
            .aspect_mask(vk::ImageAspectFlags::COLOR)
            .layer_count(1);
        let to_host = vk::MemoryBarrier::default()
            .src_access_mask(vk::AccessFlags::TRANSFER_WRITE)
            .dst_access_mask(vk::AccessFlags::HOST_READ);
        // SAFETY: the caller is recording, and `into` has room.
        unsafe {
            match source {
                Source::Buffer(buffer) => {
                    self.device.cmd_copy_buffer(
                        commands,
                        buffer,
                        into,
                        &[vk::BufferCopy::default().dst_offset(offset).size(bytes)],
                    );
                }
                Source::Image(image, extent) => {
                    let region = vk::BufferImageCopy::default()
                        .buffer_offset(offset)
                        .image_subresource(first_level)
                        .image_extent(extent);
                    self.device.cmd_copy_image_to_buffer(
                        commands,
                        image,
                        vk::ImageLayout::GENERAL,
                        into,
                        &[region],
                    );
                }
            }
            let [transfer, host] = [vk::PipelineStageFlags::TRANSFER, vk::PipelineStageFlags::HOST];
            self.device.cmd_pipeline_barrier(
                commands,
                transfer,
                host,
                Default::default(),
                &[to_host],
                &[],
                &[],
            );
        }
    }
}

fn mapped_buffer(graphics: &Graphics, bytes: usize) -> (vk::Buffer, *const u8) {
    let device = graphics.raw_device();
    let device = device.raw_device();
    let description = vk::BufferCreateInfo::default()
        .size(bytes as u64)
        .usage(vk::BufferUsageFlags::TRANSFER_DST);
    let flags = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
    // SAFETY: the memory is made for this buffer.
    unsafe {
        let buffer = device.create_buffer(&description, None).unwrap();
        let requirements = device.get_buffer_memory_requirements(buffer);
        let memory_type = export::memory_type(graphics, requirements, flags).unwrap();
        let allocation = vk::MemoryAllocateInfo::default()
            .allocation_size(requirements.size)
            .memory_type_index(memory_type);
        let memory = device.allocate_memory(&allocation, None).unwrap();
        device.bind_buffer_memory(buffer, memory, 0).unwrap();
        (buffer, device.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default()).unwrap().cast())
    }
}

/// The only wait on the host is for the fence of a frame that was queued [`IN_FLIGHT`] frames ago.
fn compare(
    graphics: &Graphics,
    gpu: &Device,
    mut shared: Shared,
    kind: vk::SemaphoreType,
    output: Output,
    levels: usize,
) {
    const SLOT_BYTES: usize = 4 * SHAPE[0] * SHAPE[1] * SHAPE[2];
    let commands = Commands::new(graphics);
    let (read_back, mapped) = mapped_buffer(graphics, IN_FLIGHT * SLOT_BYTES);
    let [(filled, mut signals_filled), (emptied, mut awaits_emptied)] = [(); 2].map(|()| {
        let (semaphore, fd) = export::semaphore(graphics, kind).unwrap();
        let import = if kind == vk::SemaphoreType::TIMELINE {
            VulkanSemaphore::timeline
        } else {
            VulkanSemaphore::binary
        };
        (semaphore, import(gpu, fd).unwrap())
    });
    let stream = gpu.stream().unwrap();
    let source = shared.source;
    let mut queued = VecDeque::new();
    let check = |(number, fence, expected): (usize, vk::Fence, Vec<u8>)| {
        // SAFETY: once the fence has fired, nothing writes that part of the mapping.
        let actual = unsafe {
            commands.device.wait_for_fences(&[fence], true, PATIENCE_NS).unwrap();
            std::slice::from_raw_parts(mapped.add(number % IN_FLIGHT * SLOT_BYTES), expected.len())
        };
        assert!(actual == expected, "frame {number} as {output:?}");
    };
    // SAFETY: this is recorded by `submit`.
    unsafe { commands.submit(&[], (emptied, 1), |buffer| commands.make_general(buffer, source)) };
    for (number, window) in storm_frames(gpu, output, levels).take(FRAMES).enumerate() {
        if queued.len() == IN_FLIGHT {
            queued.pop_front().map(check);
        }
        let window = window.unwrap();
        let field = window[0].field("U").unwrap();
        let expected = field.to_bytes().unwrap();
        let turn = number as u64 + 1;
        awaits_emptied.wait(turn, &stream).unwrap();
        field.copy_into(&mut shared.target, &stream).unwrap();
        signals_filled.signal(turn, &stream).unwrap();
        let offset = (number % IN_FLIGHT * SLOT_BYTES) as u64;
        // SAFETY: this is recorded by `submit`, and the frame fits its slot.
        let fence = unsafe {
            let record = |buffer| {
                commands.read_back(buffer, source, read_back, offset, expected.len() as u64)
            };
            commands.submit(&[(filled, turn)], (emptied, turn + 1), record)
        };
        queued.push_back((number, fence, expected));
    }
    queued.into_iter().for_each(check);
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs the `cuda` feature and a GPU")]
fn buffers_and_images_get_the_bits_of_each_frame_and_validation_is_silent() {
    static COMPLAINTS: Complaints = Complaints(Mutex::new(Vec::new()));
    log::set_logger(&COMPLAINTS).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    let gpu = Device::cuda(0).unwrap();
    let flags = wgpu::InstanceFlags::VALIDATION | wgpu::InstanceFlags::DEBUG;
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        flags,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let graphics = Box::leak(Box::new(Graphics::open(&instance, &gpu, None).unwrap()));
    assert!(graphics.shares_frames);
    // A layer that is older than wgpu does not know all that wgpu asks of an adapter.
    COMPLAINTS.0.lock().unwrap().clear();

    let [levels, ..] = SHAPE;
    let (timeline, binary) = (vk::SemaphoreType::TIMELINE, vk::SemaphoreType::BINARY);
    let buffer = shared_buffer(graphics, &gpu, 4 * SHAPE.iter().product::<usize>());
    compare(graphics, &gpu, buffer, timeline, Output::F32, levels);
    let volume = shared_image(graphics, &gpu, vk::Format::R32_SFLOAT, DType::F32, &SHAPE);
    compare(graphics, &gpu, volume, timeline, Output::F32, levels);
    let plane = shared_image(graphics, &gpu, vk::Format::R16_SFLOAT, DType::F16, &SHAPE[1..]);
    compare(graphics, &gpu, plane, binary, Output::F16, 1);
    let codes = shared_image(graphics, &gpu, vk::Format::R8_UNORM, DType::U8, &SHAPE);
    compare(graphics, &gpu, codes, timeline, Output::U8, levels);
    assert_eq!(*COMPLAINTS.0.lock().unwrap(), [] as [String; 0]);

    // A buffer with no usage breaks a rule, which shows whether the layer was there to listen.
    // SAFETY: the buffer is never used.
    _ = unsafe {
        graphics
            .raw_device()
            .raw_device()
            .create_buffer(&vk::BufferCreateInfo::default().size(4), None)
    };
    println!("the validation layer was on: {}", !COMPLAINTS.0.lock().unwrap().is_empty());
}
