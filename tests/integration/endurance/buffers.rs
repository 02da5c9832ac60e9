//! The calls of a stress run on the `GpuBuffer` that all its threads share.

use std::sync::Arc;

use ncfeed::{
    DataHandle, Device, GpuBuffer, Inflate, Result, Series, Span, Ticket, Transfer, testing,
};

use super::archive::{FILE_STEPS, FRAME_LEN, SAFE_STEPS, STEPS, VARIABLES, check_handle};
use super::caller::Caller;
use super::faults;
use crate::support::Random;

const SLOTS: usize = 8;
const SLOT_STEPS: usize = 6;

#[derive(Default)]
pub struct Slots {
    /// With the steps that were asked for. Its buffer may be gone.
    ticket: Option<(Ticket, Vec<usize>)>,
    held: Option<DataHandle>,
}

/// The threads, the reads, where to inflate and how to transfer.
pub fn any_options(device: &Device, random: &mut Random) -> (usize, usize, Inflate, Transfer) {
    let transfer = Some(*random.one_of(Transfer::ALL)).filter(|&own| device.supports(own));
    let inflate = *random.one_of(Inflate::ALL);
    (1 + random.below(3), 1 + random.below(6), inflate, transfer.unwrap_or_default())
}

pub fn build(series: &Series, device: &Device, random: &mut Random) -> Result<Arc<GpuBuffer>> {
    let (threads, reads, inflate, transfer) = any_options(device, random);
    let builder = GpuBuffer::builder(series).variables(VARIABLES).device(device.clone());
    let builder = builder.threads(threads).reads(reads).inflate(inflate).transfer(transfer);
    // The least of these leaves two staging buffers for all threads.
    let builder = builder.slots(SLOTS).slot_steps(SLOT_STEPS).memory(400_000 << random.below(8));
    testing::steer_reads(testing::choose_as_on_a_gpu(builder), faults::before_a_read)
        .build()
        .map(Arc::new)
}

/// With the faults gone, no slot is stuck and no staging is lost.
pub fn assert_recovered(buffer: &GpuBuffer) {
    (0..SLOTS).for_each(|slot| drop(buffer.load_steps(..SAFE_STEPS, slot).unwrap()));
    (0..SLOTS).for_each(|slot| check_handle(&buffer.handle(slot).unwrap()).unwrap());
}

fn steps_of(file: usize) -> Vec<usize> {
    (FILE_STEPS[..file].iter().sum()..).take(FILE_STEPS[file]).collect()
}

impl Caller<'_> {
    fn buffer(&self) -> Arc<GpuBuffer> {
        Arc::clone(&self.shared.buffer.lock())
    }

    /// The old one is dropped by whichever thread lets go of it last.
    pub fn replace_buffer(&mut self) -> Result<()> {
        let series = self.shared.series.lock().clone();
        let mut buffer = build(&series, &self.shared.device, &mut self.random)?;
        std::mem::swap(&mut buffer, &mut self.shared.buffer.lock());
        Ok(())
    }

    pub fn load(&mut self) -> Result<()> {
        let [slot, file, start, count, stride] =
            [SLOTS, FILE_STEPS.len(), STEPS, SLOT_STEPS, 3].map(|limit| self.random.below(limit));
        let range = start..STEPS.min(start + count * (stride + 1) + 1);
        self.slots.ticket = Some(if self.is_one_in(2) {
            (self.buffer().load_file(file, slot)?, steps_of(file))
        } else {
            let span = Span::from(range.clone()).step_by(stride + 1);
            (self.buffer().load_steps(span, slot)?, range.step_by(stride + 1).collect())
        });
        Ok(())
    }

    pub fn handle(&mut self) -> Result<()> {
        let (slot, time) = (self.random.below(SLOTS), self.short_time());
        let ticket = self.slots.ticket.clone().filter(|_| self.random.below(3) > 0);
        let handle = match (&ticket, self.random.below(5)) {
            (Some((ticket, _)), 0) => ticket.try_handle()?,
            (Some((ticket, _)), 1) => ticket.try_handle_for(time)?,
            (Some((ticket, _)), 2) => Some(ticket.handle_timeout(time)?),
            (Some((ticket, _)), _) => Some(ticket.handle()?),
            (None, 0) => self.buffer().try_handle(slot)?,
            (None, 1) => self.buffer().try_handle_for(slot, time)?,
            (None, 2) => Some(self.buffer().handle_timeout(slot, time)?),
            (None, _) => Some(self.buffer().handle(slot)?),
        };
        let Some(handle) = handle else { return Ok(()) };
        let steps: Vec<usize> = handle.steps().collect();
        assert!(ticket.is_none_or(|(_, asked)| asked == steps), "a ticket gave other steps");
        check_handle(&handle)?;
        self.count("right handles");
        let (name, index) = (self.random.one_of(&VARIABLES), self.random.below(steps.len()));
        self.start_late_read(&handle.frame(name, index)?, steps[index])?;
        if self.is_one_in(5) {
            self.slots.held = Some(handle);
        }
        Ok(())
    }

    pub fn cancel(&mut self) -> Result<()> {
        self.slots.ticket.iter().for_each(|(ticket, _)| ticket.cancel());
        Ok(())
    }

    /// Whatever was loaded meanwhile, it still has its data.
    pub fn drop_handle(&mut self) -> Result<()> {
        self.slots.held.take().map_or(Ok(()), |handle| check_handle(&handle))
    }

    pub fn size_and_axis(&mut self) -> Result<()> {
        let (buffer, file) = (self.buffer(), self.random.below(FILE_STEPS.len()));
        assert_eq!(buffer.size(file)?.elements("w")?, FILE_STEPS[file] * FRAME_LEN);
        let hours = buffer.axis::<u32>(file, "time")?;
        assert!(hours.values().iter().map(|&hour| hour as usize).eq(steps_of(file)));
        Ok(())
    }
}
