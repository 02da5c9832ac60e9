//! Saves statistics as a NetCDF file, and restores them. docs/statistics.md lists what the file holds.
//!
//! **Version 1 is frozen**: stored files and pickles must open in every later release.

use std::path::Path;

use super::levels::LevelDimension;
use super::moments::{Moments, PlaneSummary};
use super::record::{ChannelEntry, Statistics, StatisticsData, Weights};
use crate::decode::{Decoding, Transform};
use crate::format::{
    Contents, NewFile, NewVariable, OpenFile, ScanOptions, Scanner, limits, read_slices,
};
use crate::layout::{Attribute, Slice};
use crate::store::Stores;
use crate::{DType, Error, Reader, Result, StorageOptions};

const VERSION_ATTRIBUTE: &str = "ncfeed_statistics_version";
const VERSION: i32 = 1;

impl Statistics {
    /// Writes a small NetCDF file, which [`Self::load`] and other programs read. It appears whole or
    /// not at all. A URL is reached with the default [`StorageOptions`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Stores::new(&StorageOptions::default()).write(path.as_ref(), self.to_bytes())
    }

    /// Reads a file that [`Self::save`] wrote. The result has the same bits, and still merges.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let location = Stores::new(&StorageOptions::default()).locate(path.as_ref())?;
        restore(&Scanner::default().scan(&location, &ScanOptions::with_reader(Reader::Direct))?)
    }

    /// The contents of the file that [`Self::save`] writes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let labels = self.labels();
        let label_len = labels.iter().map(String::len).fold(1, usize::max);
        let mut variables = vec![label_variable(&labels, label_len)];
        variables.extend(self.columns().into_iter().map(|(name, values)| NewVariable {
            name: name.into(),
            dimensions: vec![0],
            attributes: Vec::new(),
            contents: Contents::Doubles(values),
        }));
        let dimensions = vec![("channel", labels.len()), ("label_length", label_len)];
        NewFile { dimensions, attributes: self.attributes(), variables }.encode()
    }

    /// Restores what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        restore(&Scanner::default().scan_bytes("saved statistics".as_ref(), bytes.into())?)
    }

    /// The variables that have a number for each plane.
    fn columns(&self) -> Vec<(&'static str, Vec<f64>)> {
        let mut columns = vec![
            ("mean", self.mean()),
            ("std", self.std()),
            ("min", self.min()),
            ("max", self.max()),
            ("missing", self.of_planes(|plane| plane.missing as f64)),
            ("weight", self.of_planes(|plane| plane.values.weight)),
            ("squares", self.of_planes(|plane| plane.values.squares)),
        ];
        if let Some(tendency_std) = self.tendency_std() {
            columns.extend([
                ("tendency_mean", self.of_planes(|plane| plane.tendency.mean())),
                ("tendency_std", tendency_std),
                ("tendency_weight", self.of_planes(|plane| plane.tendency.weight)),
                ("tendency_squares", self.of_planes(|plane| plane.tendency.squares)),
            ]);
        }
        columns
    }

    fn attributes(&self) -> Vec<(String, Contents)> {
        let mut attributes = vec![
            (VERSION_ATTRIBUTE.into(), Contents::Integer(VERSION)),
            ("step_count".into(), Contents::Doubles(vec![self.step_count() as f64])),
        ];
        let mut add = |name: String, contents| attributes.push((name, contents));
        if let Some(weights) = self.weights() {
            add("weights".into(), Contents::text(&weights.to_string()));
        }
        if let Some(tendency) = self.tendency() {
            add("tendency".into(), Contents::text(&tendency.to_string()));
        }
        for (number, ChannelEntry { name, transform, levels }) in self.0.channels.iter().enumerate()
        {
            let channel = format!("channel_{number}");
            add(channel.clone(), Contents::text(name));
            add(format!("{channel}_clamp"), Contents::Doubles(vec![transform.low, transform.high]));
            add(format!("{channel}_log1p"), Contents::Integer(transform.takes_log1p.into()));
            for (number, LevelDimension { name, indices, values }) in levels.iter().enumerate() {
                let dimension = format!("{channel}_dimension_{number}");
                add(dimension.clone(), Contents::text(name));
                let indices = indices.iter().map(|&index| index as f64).collect();
                add(format!("{dimension}_indices"), Contents::Doubles(indices));
                if let Some(values) = values {
                    add(format!("{dimension}_values"), Contents::Doubles(values.clone()));
                }
            }
        }
        attributes
    }
}

fn label_variable(labels: &[String], label_len: usize) -> NewVariable {
    let mut text = vec![0; labels.len() * label_len];
    for (row, label) in text.chunks_mut(label_len).zip(labels) {
        row[..label.len()].copy_from_slice(label.as_bytes());
    }
    NewVariable {
        name: "channel".into(),
        dimensions: vec![0, 1],
        attributes: vec![("_Encoding".into(), Contents::text("utf-8"))],
        contents: Contents::Text(text),
    }
}

fn restore(open: &OpenFile) -> Result<Statistics> {
    let saved = SavedStatistics { open, attributes: open.global_attributes(|_| true)? };
    saved.check_version()?;
    let mut channels = Vec::new();
    while let Some(channel) = saved.channel(&format!("channel_{}", channels.len()))? {
        channels.push(channel);
    }
    let tendency = saved.text("tendency").map(str::parse).transpose();
    let tendency = tendency.map_err(|_| saved.invalid("tendency"))?;
    let plane_count = channels.iter().map(ChannelEntry::plane_count).fold(0, usize::saturating_add);
    let [step_count] = saved.exactly("step_count")?;
    Ok(Statistics::new(StatisticsData {
        planes: saved.planes(plane_count, tendency.is_some())?,
        channels,
        weights: saved.text("weights").map(Weights::from),
        tendency,
        step_count: step_count as u64,
    }))
}

struct SavedStatistics<'a> {
    open: &'a OpenFile,
    attributes: Vec<(String, Attribute)>,
}

impl SavedStatistics<'_> {
    fn check_version(&self) -> Result<()> {
        let fault = match self.numbers(VERSION_ATTRIBUTE).as_deref() {
            Some(&[version]) if version == f64::from(VERSION) => return Ok(()),
            Some(&[version]) => format!(
                "its statistics have format version {version}, and this ncfeed reads version {VERSION}"
            ),
            _ => format!("it holds no statistics of ncfeed: it lacks {VERSION_ATTRIBUTE}"),
        };
        Err(Error::mismatch(&self.open.file.path, fault))
    }

    /// `None` after the last channel.
    fn channel(&self, key: &str) -> Result<Option<ChannelEntry>> {
        let Some(name) = self.text(key) else { return Ok(None) };
        let [low, high] = self.exactly(&format!("{key}_clamp"))?;
        let [log1p] = self.exactly(&format!("{key}_log1p"))?;
        let mut levels = Vec::new();
        while let Some(dimension) = self.dimension(&format!("{key}_dimension_{}", levels.len()))? {
            levels.push(dimension);
        }
        let transform = Transform { low, high, takes_log1p: log1p != 0.0 };
        Ok(Some(ChannelEntry { name: name.into(), transform, levels }))
    }

    /// `None` after a channel's last dimension.
    fn dimension(&self, key: &str) -> Result<Option<LevelDimension>> {
        let Some(name) = self.text(key) else { return Ok(None) };
        let indices = self.numbers(&format!("{key}_indices")).unwrap_or_default();
        let values = self.numbers(&format!("{key}_values"));
        if indices.is_empty() || values.as_ref().is_some_and(|values| values.len() != indices.len())
        {
            return Err(self.invalid(key));
        }
        let indices = indices.iter().map(|&index| index as usize).collect();
        Ok(Some(LevelDimension { name: name.into(), indices, values }))
    }

    fn planes(&self, count: usize, has_tendency: bool) -> Result<Vec<PlaneSummary>> {
        let values = self.moments("", count)?;
        let tendency = match has_tendency {
            true => self.moments("tendency_", count)?,
            false => vec![Moments::EMPTY; count],
        };
        let min = self.column("min", count)?;
        let max = self.column("max", count)?;
        let missing = self.column("missing", count)?;
        let plane = |index: usize| PlaneSummary {
            values: values[index],
            tendency: tendency[index],
            min: if min[index].is_nan() { PlaneSummary::EMPTY.min } else { min[index] },
            max: if max[index].is_nan() { PlaneSummary::EMPTY.max } else { max[index] },
            missing: missing[index] as u64,
        };
        Ok((0..count).map(plane).collect())
    }

    fn moments(&self, prefix: &str, count: usize) -> Result<Vec<Moments>> {
        let column = |name| self.column(&format!("{prefix}{name}"), count);
        let columns = column("weight")?.into_iter().zip(column("mean")?).zip(column("squares")?);
        let moments =
            columns.map(|((weight, centre), squares)| Moments { weight, centre, squares });
        Ok(moments
            .map(|moments| if moments.is_empty() { Moments::EMPTY } else { moments })
            .collect())
    }

    fn column(&self, name: &str, count: usize) -> Result<Vec<f64>> {
        let file = &self.open.file;
        let index = file.header.find(name).ok_or_else(|| self.invalid(name))?;
        let variable = &file.header.variables[index];
        if count == 0 || variable.dtype != Some(DType::F64) || variable.shape() != [count] {
            return Err(self.invalid(name));
        }
        limits::check_axis(&file.path, file.bytes(), variable, 0)?;
        let slices = vec![Slice::all(count)];
        let bytes = read_slices(self.open, index, &Decoding::raw(DType::F64), slices)?;
        Ok(bytemuck::pod_collect_to_vec(&bytes))
    }

    fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    fn text(&self, name: &str) -> Option<&str> {
        match self.attribute(name)? {
            Attribute::Text(text) => Some(text),
            Attribute::Numbers(..) => None,
        }
    }

    fn numbers(&self, name: &str) -> Option<Vec<f64>> {
        match self.attribute(name)? {
            Attribute::Numbers(_, values) => {
                Some(values.iter().map(|value| value.as_f64()).collect())
            }
            Attribute::Text(_) => None,
        }
    }

    fn exactly<const N: usize>(&self, name: &str) -> Result<[f64; N]> {
        self.numbers(name)
            .and_then(|values| values.try_into().ok())
            .ok_or_else(|| self.invalid(name))
    }

    fn invalid(&self, name: &str) -> Error {
        let fault = format!("{name} is absent, or does not fit the rest of the statistics");
        Error::damaged(&self.open.file.path, fault)
    }
}
