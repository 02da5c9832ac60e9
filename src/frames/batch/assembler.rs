//! Queues the kernels that write windows into the arrays of a batch.

use std::sync::Arc;

use super::forcings::{ForcingAngles, rows_and_columns};
use crate::Result;
use crate::device::{Memory, Queue};
use crate::frames::prefetch::prefetcher::Prefetcher;
use crate::frames::prefetch::ring::FramePlace;
use crate::frames::sample::plan::{Part, PartContent, SamplePlan, StackPlan, VariablePart};
use crate::frames::stack::Forcing;
use crate::ops::forcing::{ForcingGrid, ForcingPlane, write_forcing};
use crate::ops::gather::{GatherAxis, GatherFrame, GatherShape, gather};

pub(super) struct Assembler {
    pub plan: Arc<SamplePlan>,
    /// By stack.
    forcing_grids: Vec<Option<ForcingGrid>>,
    /// For each prefetch ring, where its frames start among the places of a window. Last comes their number.
    first_places: Vec<usize>,
}

/// Consecutive samples of a batch, whose frames are resident.
pub(super) struct ReadyWindows<'a> {
    pub epoch: u64,
    /// The position in the batch of the first.
    pub first_sample: usize,
    pub windows: &'a [usize],
    /// As [`Prefetcher::take_if_ready`] lists them.
    pub places: &'a [FramePlace],
}

/// The samples of one stack that are being written.
struct StackTarget<'a> {
    stack: &'a StackPlan,
    /// The address of the first.
    address: usize,
    /// For each sample, the row and column at which its crop starts.
    origins: Vec<[u32; 2]>,
}

impl Assembler {
    /// `angles` is by stack.
    pub fn new(
        plan: Arc<SamplePlan>,
        angles: &[Option<ForcingAngles>],
        prefetcher: &Prefetcher,
    ) -> Result<Self> {
        let upload = |(stack, angles): (&StackPlan, &Option<ForcingAngles>)| {
            angles
                .as_ref()
                .map(|angles| angles.upload(stack, prefetcher.buffer.device()))
                .transpose()
        };
        let forcing_grids = plan.stacks.iter().zip(angles).map(upload).collect::<Result<_>>()?;
        let mut first_places = vec![0];
        for (index, ring) in prefetcher.rings.iter().enumerate() {
            first_places.push(first_places[index] + ring.group.windows.shape.len);
        }
        Ok(Self { plan, forcing_grids, first_places })
    }

    /// Queues the writing of `ready` into the batch whose arrays start at `targets`. `target_memories` are
    /// lent to the queue with the sources.
    ///
    /// # Safety
    /// No load may have started since the windows were taken. Each target must be an array on the device with
    /// space for these samples, whose part of it nothing else uses until the kernels have run.
    pub unsafe fn queue(
        &self,
        ready: &ReadyWindows<'_>,
        prefetcher: &Prefetcher,
        targets: &[usize],
        target_memories: &[Arc<Memory>],
        queue: &dyn Queue,
    ) -> Result<()> {
        let mut memories = self.source_memories(ready, prefetcher);
        memories.extend(target_memories.iter().map(Arc::as_ref));
        let queue_stack = |number: usize| {
            let target = self.stack_target(number, targets[number], ready);
            // SAFETY: the sources are lent to the queue, and the caller vouches for the targets.
            target.stack.parts.iter().try_for_each(|part| unsafe {
                match &part.content {
                    PartContent::Variable(variable) => {
                        let frames = self.gather_frames(&target, part, variable, ready, prefetcher);
                        gather(&gather_shape(target.stack, part, variable), &frames, queue)
                    }
                    PartContent::Forcing(forcing) => {
                        let grid =
                            self.forcing_grids[number].as_ref().expect("the stack has forcings");
                        write_forcing(
                            grid,
                            &self.forcing_planes(&target, part, *forcing, ready),
                            queue,
                        )
                    }
                }
            })
        };
        Memory::lend_all(&memories, queue, || (0..targets.len()).try_for_each(queue_stack))?
    }

    /// Each allocation that the kernels read, once.
    fn source_memories<'a>(
        &'a self,
        ready: &ReadyWindows<'_>,
        prefetcher: &'a Prefetcher,
    ) -> Vec<&'a Memory> {
        let tables = self
            .forcing_grids
            .iter()
            .flatten()
            .flat_map(|grid| [&grid.latitudes, &grid.longitudes]);
        let mut memories: Vec<&Memory> = tables.map(|table| &table.memory).collect();
        let places_of_windows = || ready.places.chunks(self.places_per_window());
        for (ring, places) in prefetcher.rings.iter().zip(self.first_places.windows(2)) {
            let of_ring =
                places_of_windows().flat_map(|of_window| &of_window[places[0]..places[1]]);
            let mut is_listed = vec![false; ring.slot_count()];
            let slots = of_ring
                .map(|place| place.slot)
                .filter(|&slot| !std::mem::replace(&mut is_listed[slot], true));
            let channel = ring.group.channels[0];
            memories.extend(slots.map(|slot| ring.block_in(slot).memory_of_frame(channel, 0).0));
        }
        let any_block = prefetcher.rings[0].block_in(ready.places[0].slot);
        let statics = prefetcher
            .buffer
            .channels()
            .iter()
            .enumerate()
            .filter(|(_, channel)| channel.is_static);
        memories.extend(statics.map(|(index, _)| any_block.memory_of_frame(index, 0).0));
        memories
    }

    fn places_per_window(&self) -> usize {
        self.first_places[self.first_places.len() - 1]
    }

    fn stack_target(
        &self,
        number: usize,
        batch_address: usize,
        ready: &ReadyWindows<'_>,
    ) -> StackTarget<'_> {
        let stack = &self.plan.stacks[number];
        let origin_of = |&window: &usize| {
            let by_axis =
                self.plan.crops.origin(number, ready.epoch, window).map(|point| point as u32);
            rows_and_columns(&by_axis[..stack.grid.len()], 0)
        };
        StackTarget {
            stack,
            address: batch_address + ready.first_sample * stack.sample_bytes(),
            origins: ready.windows.iter().map(origin_of).collect(),
        }
    }

    fn gather_frames(
        &self,
        target: &StackTarget<'_>,
        part: &Part,
        variable: &VariablePart,
        ready: &ReadyWindows<'_>,
        prefetcher: &Prefetcher,
    ) -> Vec<GatherFrame> {
        let ring_index = prefetcher.ring_of_channel[variable.channel];
        let ring = &prefetcher.rings[ring_index];
        let frame_of = |PartFrame { sample, frame, address }| {
            // A static channel is read through any block.
            let own_frame = variable.frames.get(frame).copied().unwrap_or(0);
            let place = ready.places
                [sample * self.places_per_window() + self.first_places[ring_index] + own_frame];
            let (memory, offset) =
                ring.block_in(place.slot).memory_of_frame(variable.channel, place.index_in_block);
            GatherFrame {
                source: memory.address() + offset,
                target: address,
                origin: target.origins[sample],
            }
        };
        target.frames_of(part).map(frame_of).collect()
    }

    fn forcing_planes(
        &self,
        target: &StackTarget<'_>,
        part: &Part,
        forcing: Forcing,
        ready: &ReadyWindows<'_>,
    ) -> Vec<ForcingPlane> {
        let numbering = &self.plan.numbering;
        let dating = &target.stack.forcing_steps;
        let plane_of = |PartFrame { sample, frame, address }| {
            let window = ready.windows[sample];
            let step = dating.windows.step(numbering.anchor_of(window), frame);
            let lead_micros = target.stack.lead_micros
                + numbering.drawn.lead_micros(numbering.draw_of(window))
                + target.stack.axes.lead_micros(part.axis_index);
            let coefficients =
                forcing.coefficients(dating.channel.steps.phase_after(step, lead_micros));
            ForcingPlane {
                target: address,
                origin: target.origins[sample],
                latitude: coefficients.latitude,
                longitude: coefficients.longitude,
            }
        };
        target.frames_of(part).map(plane_of).collect()
    }
}

/// Where the planes of a part lie in one frame of one sample.
struct PartFrame {
    sample: usize,
    frame: usize,
    address: usize,
}

impl StackTarget<'_> {
    fn frames_of(&self, part: &Part) -> impl Iterator<Item = PartFrame> + use<> {
        let stack = self.stack;
        let window_len = stack.window_len();
        let plane_bytes = stack.crop_shape.iter().product::<usize>() * stack.dtype.size();
        let frame_bytes = stack.plane_count() * plane_bytes;
        let sample_bytes = stack.sample_bytes();
        let start = self.address
            + part.axis_index * window_len * frame_bytes
            + part.planes.start * plane_bytes;
        (0..self.origins.len()).flat_map(move |sample| {
            (0..window_len).map(move |frame| PartFrame {
                sample,
                frame,
                address: start + sample * sample_bytes + frame * frame_bytes,
            })
        })
    }
}

fn gather_shape(stack: &StackPlan, part: &Part, variable: &VariablePart) -> GatherShape {
    let mut axes = Vec::new();
    let mut source_plane_stride = 1;
    for axis in (0..stack.grid.len()).rev() {
        let source_len = stack.grid[axis].len();
        let mut source_stride = 0;
        if variable.grid_axes[axis].is_some() {
            source_stride = source_plane_stride;
            source_plane_stride *= source_len;
        }
        axes.insert(0, GatherAxis { len: stack.crop_shape[axis], source_len, source_stride });
    }
    let [rows, columns] = rows_and_columns(&axes, GatherAxis::SINGLE);
    let planes = part.planes.len();
    let shape = GatherShape {
        planes,
        source_plane_stride,
        rows,
        columns,
        dtype: stack.dtype,
        sentinel: stack.sentinel,
    };
    if stack.is_cropped || variable.grid_axes.contains(&None) {
        return shape;
    }
    let one_row = GatherAxis::whole(planes * source_plane_stride, 1);
    GatherShape { planes: 1, rows: GatherAxis::SINGLE, columns: one_row, ..shape }
}
