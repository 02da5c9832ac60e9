//! Opens a Vulkan device through wgpu: the GPU that holds the frames, where there is one.

use ash::{khr, vk};
use wgpu::hal::api::Vulkan;

use crate::Result;

/// A wgpu device with its queue.
#[derive(Clone)]
pub struct Graphics {
    /// The GPU, or a software driver.
    pub adapter: wgpu::Adapter,
    /// The logical device.
    pub device: wgpu::Device,
    /// Its one queue.
    pub queue: wgpu::Queue,
    /// Whether it is the GPU that holds the frames, and can export memory and semaphores to ncfeed.
    pub shares_frames: bool,
}

/// `WGPU_VALIDATION=1` turns Vulkan's validation layer on, as a debug build does.
pub fn instance() -> wgpu::Instance {
    wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env())
}

impl Graphics {
    /// Any adapter will do for frames on the host, as long as it can draw to `surface`.
    pub fn open(
        instance: &wgpu::Instance,
        frames_on: &ncfeed::Device,
        surface: Option<&wgpu::Surface<'_>>,
    ) -> Result<Self> {
        let mut adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::VULKAN));
        adapters
            .retain(|adapter| surface.is_none_or(|surface| adapter.is_surface_supported(surface)));
        let holds_frames = |adapter: &wgpu::Adapter| frames_on.uuid() == Some(uuid(adapter));
        let adapter = adapters.into_iter().min_by_key(|adapter| {
            (!holds_frames(adapter), adapter.get_info().device_type == wgpu::DeviceType::Cpu)
        });
        let adapter = adapter.ok_or("there is no Vulkan driver that can draw here")?;
        let shares_frames = holds_frames(&adapter);
        log::info!("drawing on {}, with frames on {frames_on}", adapter.get_info().name);

        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & wgpu::Features::FLOAT32_FILTERABLE,
            required_limits: adapter.limits(),
            ..Default::default()
        };
        let (device, queue) = match shares_frames {
            true => open_with_semaphore_export(&adapter, &descriptor)?,
            false => pollster::block_on(adapter.request_device(&descriptor))?,
        };
        Ok(Self { adapter, device, queue, shares_frames })
    }

    /// wgpu's own Vulkan objects, for what wgpu has no call for.
    pub fn raw_device(&self) -> impl std::ops::Deref<Target = wgpu::hal::vulkan::Device> {
        // SAFETY: callers destroy nothing that wgpu owns.
        unsafe { self.device.as_hal::<Vulkan>() }.expect("the only back end is Vulkan")
    }

    /// Sleeps until all that was submitted to this device has ended.
    pub fn wait(&self) -> Result<()> {
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        Ok(())
    }
}

fn uuid(adapter: &wgpu::Adapter) -> [u8; 16] {
    let mut identifiers = vk::PhysicalDeviceIDProperties::default();
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut identifiers);
    // SAFETY: this only reads the adapter's properties.
    unsafe {
        let adapter = adapter.as_hal::<Vulkan>().expect("the only back end is Vulkan");
        let instance = adapter.shared_instance().raw_instance();
        instance.get_physical_device_properties2(adapter.raw_physical_device(), &mut properties);
    }
    identifiers.device_uuid
}

/// wgpu asks for the extension that exports memory, but not for the one that exports semaphores.
fn open_with_semaphore_export(
    adapter: &wgpu::Adapter,
    descriptor: &wgpu::DeviceDescriptor<'_>,
) -> Result<(wgpu::Device, wgpu::Queue)> {
    let wgpu::DeviceDescriptor { required_features, required_limits, memory_hints, .. } =
        descriptor;
    // SAFETY: the device is opened from this adapter with these features, and only gains an extension.
    unsafe {
        let raw_adapter = adapter.as_hal::<Vulkan>().expect("the only back end is Vulkan");
        let opened = raw_adapter.open_with_callback(
            *required_features,
            required_limits,
            memory_hints,
            Some(Box::new(|args| args.extensions.push(khr::external_semaphore_fd::NAME))),
        )?;
        Ok(adapter.create_device_from_hal(opened, descriptor)?)
    }
}
