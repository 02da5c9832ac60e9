//! `ncfeed_channel`.

use std::ffi::c_int;

use ncfeed::{Channel, Span};

use crate::args::{List, Out, Text, free, given, with_stated};
use crate::status::{Result, Status, guard, invalid};

/// A failure leaves the channel as it was.
fn change(channel: Option<&mut Channel>, how: impl FnOnce(Channel) -> Result<Channel>) -> Status {
    guard(|| {
        let channel = given(channel)?;
        *channel = how(channel.clone())?;
        Ok(())
    })
}

fn along(
    channel: Option<&mut Channel>,
    dimension: Text,
    how: impl FnOnce(Channel, &str) -> Result<Channel>,
) -> Status {
    change(channel, |own| how(own, dimension.get("the dimension")?))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_new(
    variable: Text,
    name: Text,
    channel: Out<Option<Box<Channel>>>,
) -> Status {
    let new =
        || Ok(with_stated!(Channel::new(variable.get("the variable")?); named: name.optional()?));
    guard(|| channel.give(new))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_free(channel: Option<Box<Channel>>) {
    free(channel);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_select(
    channel: Option<&mut Channel>,
    dimension: Text,
    start: usize,
    end: usize,
    stride: usize,
) -> Status {
    along(channel, dimension, |own, name| {
        Ok(own.select(name, Span::from(start..end).step_by(stride)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_pick(
    channel: Option<&mut Channel>,
    dimension: Text,
    indices: List<usize>,
    count: usize,
) -> Status {
    along(channel, dimension, |own, name| {
        Ok(own.pick(name, indices.get(count, "indices")?.to_vec()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_at(
    channel: Option<&mut Channel>,
    dimension: Text,
    values: List<f64>,
    count: usize,
) -> Status {
    along(channel, dimension, |own, name| Ok(own.at(name, values.get(count, "values")?.to_vec())))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_between(
    channel: Option<&mut Channel>,
    dimension: Text,
    from: f64,
    to: f64,
) -> Status {
    along(channel, dimension, |own, name| Ok(own.between(name, from, to)))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_flip(channel: Option<&mut Channel>, dimension: Text) -> Status {
    along(channel, dimension, |own, name| Ok(own.flip(name)))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_normalise(
    channel: Option<&mut Channel>,
    dimension: Text,
    means: List<f64>,
    stds: List<f64>,
    count: usize,
) -> Status {
    change(channel, |own| {
        match (dimension.optional()?, means.get(count, "means")?, stds.get(count, "stds")?) {
            (Some(name), means, stds) => {
                Ok(own.normalise_along(name, means.to_vec(), stds.to_vec()))
            }
            (None, [mean], [std]) => Ok(own.normalise(*mean, *std)),
            _ => Err(invalid(format!("without a dimension there is one mean, not {count}"))),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_treat_as_static(
    channel: Option<&mut Channel>,
    is_static: c_int,
) -> Status {
    change(channel, |own| Ok(own.treat_as_static(is_static != 0)))
}
