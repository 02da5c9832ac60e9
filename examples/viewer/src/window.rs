//! Runs the viewer in a window, with a tick for each refresh of the screen.

use std::sync::Arc;

use ncfeed::Frames;
use winit::application::ApplicationHandler;
use winit::dpi::PhysicalSize;
use winit::event::{KeyEvent, MouseButton, WindowEvent};
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::keyboard::{Key, NamedKey};
use winit::window::{Window, WindowId};

use crate::Result;
use crate::controls::Handle;
use crate::graphics::{self, Graphics};
use crate::viewer::Viewer;

/// Returns when the window has been closed.
pub fn run(frames: Frames, variable: &str, size: [u32; 2]) -> Result<()> {
    let event_loop = EventLoop::new()
        .map_err(|error| format!("no window can be opened, so try --out: {error}"))?;
    let mut application =
        Application { frames: Some(frames), variable, size, open: None, outcome: Ok(()) };
    event_loop.run_app(&mut application)?;
    application.outcome
}

struct Application<'a> {
    /// Until the window opens.
    frames: Option<Frames>,
    variable: &'a str,
    size: [u32; 2],
    open: Option<OpenWindow>,
    outcome: Result<()>,
}

impl Application<'_> {
    fn end_on_error(&mut self, event_loop: &ActiveEventLoop, outcome: Result<()>) {
        if outcome.is_err() {
            self.outcome = outcome;
            event_loop.exit();
        }
    }
}

impl ApplicationHandler for Application<'_> {
    fn resumed(&mut self, event_loop: &ActiveEventLoop) {
        let Some(frames) = self.frames.take() else { return };
        let opened = OpenWindow::new(event_loop, frames, self.variable, self.size);
        let outcome = opened.map(|open| self.open = Some(open));
        self.end_on_error(event_loop, outcome);
    }

    fn window_event(&mut self, event_loop: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        let outcome = self.open.as_mut().map_or(Ok(()), |open| open.handle(event_loop, event));
        self.end_on_error(event_loop, outcome);
    }

    /// The surface must go while the connection to the display is open.
    fn exiting(&mut self, _: &ActiveEventLoop) {
        self.open = None;
    }
}

struct OpenWindow {
    viewer: Viewer,
    graphics: Graphics,
    surface: wgpu::Surface<'static>,
    configuration: wgpu::SurfaceConfiguration,
    window: Arc<Window>,
    pointer: [f32; 2],
    dragged: Option<Handle>,
}

impl OpenWindow {
    fn new(
        event_loop: &ActiveEventLoop,
        frames: Frames,
        variable: &str,
        [width, height]: [u32; 2],
    ) -> Result<Self> {
        let attributes =
            Window::default_attributes().with_inner_size(PhysicalSize::new(width, height));
        let window = Arc::new(event_loop.create_window(attributes)?);
        let instance = graphics::instance();
        let surface = instance.create_surface(Arc::clone(&window))?;
        let graphics = Graphics::open(&instance, frames.device(), Some(&surface))?;
        let usual = surface
            .get_default_config(&graphics.adapter, width, height)
            .ok_or("the GPU cannot draw to the window")?;
        let format = usual.format.remove_srgb_suffix();
        let configuration = wgpu::SurfaceConfiguration {
            format,
            present_mode: wgpu::PresentMode::AutoVsync,
            ..usual
        };
        surface.configure(&graphics.device, &configuration);
        let viewer = Viewer::new(&graphics, frames, variable, format)?;
        Ok(Self {
            viewer,
            graphics,
            surface,
            configuration,
            window,
            pointer: [0.0; 2],
            dragged: None,
        })
    }

    fn size(&self) -> [f32; 2] {
        [self.configuration.width as f32, self.configuration.height as f32]
    }

    fn handle(&mut self, event_loop: &ActiveEventLoop, event: WindowEvent) -> Result<()> {
        match event {
            WindowEvent::CloseRequested => event_loop.exit(),
            WindowEvent::Resized(size) => {
                self.configuration.width = size.width.max(1);
                self.configuration.height = size.height.max(1);
                self.surface.configure(&self.graphics.device, &self.configuration);
            }
            WindowEvent::MouseInput { state, button: MouseButton::Left, .. } => {
                self.dragged = state
                    .is_pressed()
                    .then(|| self.viewer.controls.handle_at(self.pointer, self.size()));
                self.move_pointer(self.pointer)?;
            }
            WindowEvent::CursorMoved { position, .. } => self.move_pointer(position.into())?,
            WindowEvent::KeyboardInput {
                event: KeyEvent { logical_key: Key::Named(key), state, .. },
                ..
            } if state.is_pressed() => {
                self.press(event_loop, key)?;
            }
            WindowEvent::RedrawRequested => self.redraw()?,
            _ => {}
        }
        Ok(())
    }

    fn move_pointer(&mut self, to: [f32; 2]) -> Result<()> {
        let from = std::mem::replace(&mut self.pointer, to);
        let Some(handle) = self.dragged else { return Ok(()) };
        let size = self.size();
        self.viewer.controls.drag(handle, from, to, size);
        if handle == Handle::Time {
            let last_step = self.viewer.step_count() - 1;
            self.pause_at((self.viewer.controls.time * last_step as f32).round() as usize)?;
        }
        Ok(())
    }

    fn press(&mut self, event_loop: &ActiveEventLoop, key: NamedKey) -> Result<()> {
        let one_level = 1.0 / (self.viewer.level_count() - 1).max(1) as f32;
        let level = self.viewer.controls.level;
        match key {
            NamedKey::Escape => event_loop.exit(),
            NamedKey::Space => self.viewer.player.is_playing ^= true,
            NamedKey::ArrowLeft => self.pause_at(self.viewer.wanted_step().saturating_sub(1))?,
            NamedKey::ArrowRight => self.pause_at(self.viewer.wanted_step() + 1)?,
            NamedKey::ArrowUp => self.viewer.controls.level = (level + one_level).min(1.0),
            NamedKey::ArrowDown => self.viewer.controls.level = (level - one_level).max(0.0),
            _ => {}
        }
        Ok(())
    }

    fn pause_at(&mut self, step: usize) -> Result<()> {
        self.viewer.player.is_playing = false;
        self.viewer.player.seek(step.min(self.viewer.step_count() - 1))
    }

    fn redraw(&mut self) -> Result<()> {
        self.window.request_redraw();
        self.viewer.tick()?;
        self.window.set_title(&self.viewer.caption());
        match self.surface.get_current_texture() {
            wgpu::CurrentSurfaceTexture::Success(picture)
            | wgpu::CurrentSurfaceTexture::Suboptimal(picture) => {
                self.viewer.draw(&picture.texture.create_view(&Default::default()));
                self.graphics.queue.present(picture);
            }
            wgpu::CurrentSurfaceTexture::Outdated => {
                self.surface.configure(&self.graphics.device, &self.configuration)
            }
            wgpu::CurrentSurfaceTexture::Timeout | wgpu::CurrentSurfaceTexture::Occluded => {}
            _ => return Err("the window's surface was lost".into()),
        }
        Ok(())
    }
}
