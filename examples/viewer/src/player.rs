//! Decides which step is shown. It never waits for a load.

use std::task::Poll;

use ncfeed::{Frames, Window};

use crate::Result;

/// Frames that play, pause and scrub.
pub struct Player {
    /// They loop.
    pub frames: Frames,
    /// Whether each tick goes on to the next step.
    pub is_playing: bool,
    /// The step that was sought last, until it has been given.
    sought: Option<usize>,
}

impl Player {
    /// Starts playing.
    pub fn new(frames: Frames) -> Self {
        Self { frames, is_playing: true, sought: None }
    }

    /// A slider may call this on every tick.
    pub fn seek(&mut self, step: usize) -> Result<()> {
        self.sought = Some(self.frames.seek(step)?);
        Ok(())
    }

    /// The step that is on its way, after a seek.
    pub fn sought(&self) -> Option<usize> {
        self.sought
    }

    /// The window to show from now on, or `None` to keep the last.
    pub fn tick(&mut self) -> Result<Option<Window>> {
        if !self.is_playing && self.sought.is_none() {
            return Ok(None);
        }
        let Poll::Ready(Some(window)) = self.frames.poll() else { return Ok(None) };
        let window = window?;
        self.sought.take_if(|step| *step == window[0].step());
        Ok(Some(window))
    }
}
