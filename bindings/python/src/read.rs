//! `Series.read`.

use crate::errors::Result;
use crate::lease::Lease;
use crate::options::{self, ChannelArguments, Keywords};
use crate::values::Values;
use crate::{device, wait};

pub fn into_host_memory(
    series: &ncfeed::Series,
    channel: &ChannelArguments<'_>,
    keywords: &Keywords<'_>,
) -> Result<Values> {
    let builder = options::read(series, channel, keywords)?;
    wait::on_kept_thread(keywords.py(), |is_abandoned| {
        Ok(builder.cancel_on(is_abandoned).load()?.into())
    })
}

pub fn onto_device(
    series: &ncfeed::Series,
    channel: &ChannelArguments<'_>,
    keywords: &Keywords<'_>,
    device: String,
) -> Result<Lease> {
    let builder = options::read(series, channel, keywords)?;
    let lease = wait::on_kept_thread(keywords.py(), move |is_abandoned| {
        let device = device::open(&device)?;
        let on_host = ncfeed::Lease::from(builder.cancel_on(is_abandoned).load()?);
        Ok(if device.is_host() { on_host } else { on_host.array(0)?.to_device(&device)? })
    })?;
    Ok(Lease::new(lease))
}
