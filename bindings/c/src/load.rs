//! `ncfeed_load_options`, which frames and buffers both take.

use std::ffi::c_int;
use std::time::Duration;

use ncfeed::{Channel, Device, FramesBuilder, GpuBufferBuilder};

use crate::args::{List, Text, given, sizable, stated, with_stated};
use crate::status::{Result, invalid};

sizable! {
    pub struct Load {
        variables: List<Text>,
        variable_count: usize,
        channels: List<Option<&'static Channel>>,
        channel_count: usize,
        device: Text,
        output: Text,
        sentinel: Option<&'static f64>,
        memory: usize,
        threads: usize,
        reads: usize,
        node_rank: usize,
        node_ranks: usize,
        inflate: Text,
        transfer: Text,
        placement: Text,
    }
}

macro_rules! appliers {
    ($($name:ident: $builder:ty),+) => {$(
        pub fn $name(&self, builder: $builder, device: Device) -> Result<$builder> {
            let builder = builder.variables(self.channels()?).device(device);
            Ok(with_stated!(builder.share_node(self.node_rank, self.node_ranks.max(1));
                output: self.output.word()?,
                sentinel: self.sentinel.copied(),
                memory: stated(self.memory),
                threads: stated(self.threads),
                reads: stated(self.reads),
                inflate: self.inflate.word()?,
                transfer: self.transfer.word()?,
                placement: self.placement.word()?,
            ))
        }
    )+};
}

impl Load {
    appliers!(for_frames: FramesBuilder, for_buffer: GpuBufferBuilder);

    pub fn device(&self) -> Result<Device> {
        Ok(self.device.optional()?.unwrap_or("auto").parse()?)
    }

    fn channels(&self) -> Result<Vec<Channel>> {
        let whole = self.variables.get(self.variable_count, "variables")?.iter();
        let own = self.channels.get(self.channel_count, "channels")?.iter();
        let whole = whole.map(|name| name.get("a variable").map(Channel::new));
        whole.chain(own.map(|channel| given(*channel).cloned())).collect()
    }
}

pub fn device_number(device: &Device) -> c_int {
    device.ordinal().map_or(-1, |ordinal| ordinal as c_int)
}

/// `None` for `NCFEED_WAIT`.
pub fn timeout(seconds: f64) -> Result<Option<Duration>> {
    match seconds {
        ..0.0 => Ok(None),
        0.0.. => Ok(Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))),
        _ => Err(invalid("the timeout is not a number")),
    }
}
