//! Writes means as a NetCDF file.

use std::path::Path;

use super::groups::GroupTimes;
use super::record::Means;
use crate::dataset::{GroupAxis, OutputChannel, OutputPlan, StepAxis};
use crate::{DType, Grouping, Result};

impl Means {
    /// Writes a NetCDF-4 file, with the coordinates and attributes of the channels. The file is written in
    /// place: for one that appears whole or not at all, write to another name and then rename it.
    pub fn write_netcdf(&self, path: impl AsRef<Path>) -> Result<()> {
        let lead = &*self.lead;
        let keys = self.keys();
        let axis = match self.grouping {
            Grouping::Step => StepAxis::Steps(keys.iter().map(|&step| step as usize).collect()),
            grouping => {
                let times: Option<Vec<GroupTimes>> =
                    self.groups.iter().map(|group| group.times).collect();
                let times = times
                    .map(|times| times.iter().map(|times| (times.first, times.span)).collect());
                StepAxis::Groups(GroupAxis { grouping, keys, times })
            }
        };
        let mut channels = Vec::new();
        for means in &self.channels {
            channels.push(OutputChannel {
                channel: &means.channel,
                ndim: means.ndim,
                dtype: DType::F64,
                fill: f64::NAN,
                has_steps: true,
                cell_methods: Some(self.cell_methods(&means.channel.name, axis.name(lead))?),
            });
        }
        let history = format!("mean by {}", self.grouping);
        let plan = OutputPlan::new(lead, &axis, self.probes, &channels, &history)?;
        let mut file = plan.file.create(path.as_ref())?;
        for (means, name) in self.channels.iter().zip(&plan.channel_names) {
            file.write(name, 0, &means.values)?;
        }
        file.close()
    }
}
