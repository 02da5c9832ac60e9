//! The form of a channel's values: its output type, its sentinel and its range.

use super::channel::Channel;
use crate::decode::Quantisation;
use crate::{Error, Output, Result};

/// The form of the values in the frames of all channels, and whether the values are verified.
#[derive(Clone, Copy)]
pub(crate) struct OutputOptions {
    pub output: Output,
    /// What is written for missing values in a floating type. `None` means NaN.
    pub sentinel: Option<f64>,
    /// If not, inflating may stop after the last wanted element of a chunk.
    pub verifies_checksums: bool,
    /// Whether a frame that has no stored chunk counts as bad.
    pub skips_absent: bool,
}

impl OutputOptions {
    /// Fails unless the output type can hold the sentinel.
    pub fn sentinel_bits(&self) -> Result<Option<u64>> {
        let Some(value) = self.sentinel else { return Ok(None) };
        let fault = match self.output.decoded_type() {
            Some(dtype) if dtype.is_float() => match dtype.sentinel_bits(value) {
                Some(bits) => return Ok(Some(bits)),
                None => format!("{dtype} cannot hold the sentinel {value:?}"),
            },
            Some(dtype) => {
                format!("{dtype} frames have 0 for missing, so they cannot have a sentinel")
            }
            None => "raw frames are not masked, so they cannot have a sentinel".into(),
        };
        Err(Error::InvalidArgument(fault))
    }

    /// With the channel's own output type, if it has one. The sentinel is only for floating types.
    pub(super) fn for_channel(self, channel: &Channel) -> Self {
        let Some(output) = channel.own_output() else { return self };
        Self { output, sentinel: self.sentinel.filter(|_| output.is_float()), ..self }
    }

    /// Fails unless the channel has a range if, and only if, the output type needs one.
    pub(super) fn quantisation(&self, channel: &Channel) -> Result<Option<Quantisation>> {
        let name = channel.name();
        let output = self.output;
        let fault = match (output.decoded_type().filter(|dtype| !dtype.is_float()), channel.range) {
            (None, None) => return Ok(None),
            (Some(dtype), Some([low, high])) => match Quantisation::new(dtype, low, high) {
                Some(quantisation) => return Ok(Some(quantisation)),
                None => {
                    format!("{name} cannot be spread over the range from {low:?} up to {high:?}")
                }
            },
            (Some(_), None) => format!("{name} needs a range, because its output is {output}"),
            (None, Some(_)) => {
                format!("{name} has a range, so its output must be u8 or u16, not {output}")
            }
        };
        Err(Error::InvalidArgument(fault))
    }
}
