//! A volume viewer on wgpu. It is a library too, so that its tests can share the set-up of Vulkan.
//!
//! ```text
//! Controls ─▶ Player ─▶ Upload ─▶ 3-D texture ─▶ Renderer ─▶ a window, or pictures off screen
//! ```

pub mod controls;
pub mod export;
pub mod graphics;
pub mod offscreen;
pub mod player;
pub mod renderer;
pub mod upload;
pub mod viewer;
pub mod window;

/// An example only shows its errors.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
