//! `ncfeed_load_options`, which frames and buffers both take.

use std::ffi::c_int;
use std::time::Duration;

use ncfeed::{Channel, Device, FramesBuilder, GpuBufferBuilder};

use crate::args::{
    ArrayPtr, StrPtr, apply_options, non_zero, require_handle, unknown_option, versioned_struct,
};
use crate::device;
use crate::status::{Result, invalid_argument};

versioned_struct! {
    pub struct LoadOptions {
        variables: ArrayPtr<StrPtr>,
        variable_count: usize,
        channels: ArrayPtr<Option<&'static Channel>>,
        channel_count: usize,
        device: StrPtr,
        output: StrPtr,
        sentinel: Option<&'static f64>,
        memory: usize,
        threads: usize,
        reads: usize,
        node_rank: usize,
        node_ranks: usize,
        inflate: StrPtr,
        transfer: StrPtr,
        placement: StrPtr,
        no_verify_checksums: c_int,
        reserved: c_int,
    }
}

macro_rules! apply_to_builders {
    ($($name:ident: $builder:ty),+) => {$(
        pub fn $name(&self, builder: $builder, device: Device) -> Result<$builder> {
            if self.reserved != 0 {
                return Err(unknown_option());
            }
            let builder = builder.variables(self.channels()?).device(device);
            let builder = builder.verify_checksums(self.no_verify_checksums == 0);
            Ok(apply_options!(builder.share_node(self.node_rank, self.node_ranks.max(1));
                output: self.output.parse()?,
                sentinel: self.sentinel.copied(),
                memory: non_zero(self.memory),
                threads: non_zero(self.threads),
                reads: non_zero(self.reads),
                inflate: self.inflate.parse()?,
                transfer: self.transfer.parse()?,
                placement: self.placement.parse()?,
            ))
        }
    )+};
}

impl LoadOptions {
    apply_to_builders!(apply_to_frames: FramesBuilder, apply_to_buffer: GpuBufferBuilder);

    pub fn device(&self) -> Result<Device> {
        device::open(&self.device)
    }

    fn channels(&self) -> Result<Vec<Channel>> {
        let variables = self.variables.get(self.variable_count, "variables")?.iter();
        let channels = self.channels.get(self.channel_count, "channels")?.iter();
        let whole_variables = variables.map(|name| name.get("a variable").map(Channel::new));
        whole_variables.chain(channels.map(|channel| require_handle(*channel).cloned())).collect()
    }
}

/// `None` for `NCFEED_WAIT`.
pub fn timeout(seconds: f64) -> Result<Option<Duration>> {
    match seconds {
        ..0.0 => Ok(None),
        0.0.. => Ok(Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))),
        _ => Err(invalid_argument("the timeout is not a number")),
    }
}
