//! Copies into textures and into the memory of Vulkan and OpenGL, in stream order.
//!
//! A [`CopyTarget`] wraps a raw handle once, and [`Field::copy_into`](crate::Field::copy_into) then fills it on
//! the device. A [`VulkanSemaphore`] orders those copies with Vulkan's queues. Nothing here depends on a
//! graphics crate.

mod last_use;
mod semaphore;
mod target;

pub use self::semaphore::VulkanSemaphore;
pub use self::target::CopyTarget;
pub use super::foreign::VulkanMemory;
