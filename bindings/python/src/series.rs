//! `Series` and `Steps`, and the descriptions of variables and dimensions.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use ncfeed::{Direction, VariableInfo};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::Result;
use crate::geometry::Geometry;
use crate::lease::Lease;
use crate::options::{self, ChannelArguments, Keywords};
use crate::read;
use crate::storage::{self, PathOrUrl, StorageArguments};
use crate::stored::{self, FileRun, FileTexts, StoredAttributes};
use crate::values::Values;
use crate::wait;

#[pyclass(frozen, module = "ncfeed._core")]
pub struct Series(pub ncfeed::Series);

#[pymethods]
impl Series {
    #[staticmethod]
    fn open(py: Python<'_>, paths: Vec<PathBuf>, keywords: Keywords<'_>) -> Result<Self> {
        let builder = options::series(&keywords)?;
        wait::on_helper_thread(py, |is_abandoned| {
            Ok(Self(builder.cancel_on(is_abandoned).open(paths)?))
        })
    }

    #[staticmethod]
    fn index(
        py: Python<'_>,
        paths: Vec<PathBuf>,
        out: PathBuf,
        keywords: Keywords<'_>,
    ) -> Result<Self> {
        let builder = options::series(&keywords)?;
        wait::on_helper_thread(py, |is_abandoned| {
            Ok(Self(builder.cancel_on(is_abandoned).index(paths, out)?))
        })
    }

    fn refresh(&self, py: Python<'_>) -> Result<Self> {
        let series = self.0.clone();
        wait::on_helper_thread(py, move |_| Ok(Self(series.refresh()?)))
    }

    fn with_storage(&self, py: Python<'_>, arguments: StorageArguments) -> Result<Self> {
        let storage = storage::options(arguments)?;
        wait::without_gil(py, || Ok(Self(self.0.with_storage(&storage)?)))
    }

    #[staticmethod]
    fn join(py: Python<'_>, parts: Vec<(String, Py<Self>)>, align: &str) -> Result<Self> {
        let parts = parts.iter().map(|(name, series)| (name, &series.get().0));
        wait::without_gil(py, || Ok(Self(ncfeed::Series::join(parts, align.parse()?)?)))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> Result<Self> {
        // This takes no lock, so it is safe after any fork and skips the fork check. An error while
        // unpickling would kill a process pool's worker.
        py.detach(|| Ok(Self(ncfeed::Series::from_bytes(bytes)?)))
    }

    fn to_bytes(&self, py: Python<'_>) -> Result<Vec<u8>> {
        wait::without_gil(py, || Ok(self.0.to_bytes()))
    }

    fn paths(&self) -> Vec<PathOrUrl> {
        self.0.paths().map(Into::into).collect()
    }

    fn formats(&self) -> Vec<String> {
        self.0.formats()
    }

    fn skipped(&self) -> Vec<Skipped> {
        self.0.skipped().map(Skipped::new).collect()
    }

    fn variables(&self) -> Vec<Variable> {
        self.0.variables().iter().map(Variable::new).collect()
    }

    fn only_variable(&self) -> Result<String> {
        Ok(self.0.only_variable()?.name().into())
    }

    fn steps(&self, py: Python<'_>, variable: &str) -> Result<Steps> {
        py.detach(|| Ok(Steps(self.0.steps(variable)?)))
    }

    fn common_steps(&self, py: Python<'_>) -> Result<Steps> {
        py.detach(|| Ok(Steps(self.0.common_steps()?)))
    }

    fn dimensions(&self, py: Python<'_>, channel: ChannelArguments<'_>) -> Result<Vec<Dimension>> {
        let series = self.0.clone();
        let channel = options::channel(&channel)?;
        wait::on_helper_thread(py, move |_| Ok(Dimension::all(&series.dimensions(&channel)?)?))
    }

    fn geometry(
        &self,
        py: Python<'_>,
        channel: ChannelArguments<'_>,
        step: usize,
    ) -> Result<Geometry> {
        let series = self.0.clone();
        let channel = options::channel(&channel)?;
        wait::on_helper_thread(py, move |_| Ok(Geometry(series.geometry(&channel, step)?)))
    }

    fn global_attributes(&self, py: Python<'_>, file: usize) -> Result<Vec<(String, Attribute)>> {
        let series = self.0.clone();
        wait::on_helper_thread(py, move |_| Ok(attributes(&series.global_attributes(file)?)))
    }

    fn stored_global_attributes(&self, py: Python<'_>) -> Result<StoredAttributes> {
        let series = self.0.clone();
        wait::on_kept_thread(py, move |_| Ok(stored::all_attributes(&series.global_attributes(0)?)))
    }

    fn stored_attributes(&self, variable: &str) -> Result<StoredAttributes> {
        Ok(stored::all_attributes(&self.0.variable(variable)?.attributes()))
    }

    fn is_chars(&self, variable: &str) -> Result<bool> {
        Ok(self.0.variable(variable)?.is_chars())
    }

    fn files_with(&self, variable: &str) -> Result<Self> {
        Ok(Self(self.0.files_with(variable)?))
    }

    fn allowing(&self, difference: &str) -> Result<Self> {
        Ok(Self(self.0.allowing(difference.parse()?)))
    }

    fn read(&self, channel: ChannelArguments<'_>, keywords: Keywords<'_>) -> Result<Values> {
        read::into_host_memory(&self.0, &channel, &keywords)
    }

    fn read_onto(
        &self,
        device: String,
        channel: ChannelArguments<'_>,
        keywords: Keywords<'_>,
    ) -> Result<Lease> {
        read::onto_device(&self.0, &channel, &keywords, device)
    }

    fn check(&self, py: Python<'_>, variable: String) -> Result<()> {
        let series = self.0.clone();
        wait::on_kept_thread(py, move |_| Ok(series.check(&variable)?))
    }
}

/// The fields of the Python class `Skipped`.
#[derive(IntoPyObject)]
pub struct Skipped {
    path: PathOrUrl,
    message: String,
    steps: Vec<usize>,
}

impl Skipped {
    pub fn new(file: &ncfeed::Skipped) -> Self {
        Self {
            path: file.path().into(),
            message: file.error().to_string(),
            steps: file.steps().into(),
        }
    }
}

#[derive(IntoPyObject)]
pub enum Attribute {
    Text(String),
    Numbers(Vec<f64>),
}

pub fn attributes(attributes: &ncfeed::Attributes) -> Vec<(String, Attribute)> {
    let value = |name| match attributes.text(name) {
        Some(text) => Attribute::Text(text.into()),
        None => Attribute::Numbers(attributes.numbers(name).unwrap_or_default()),
    };
    attributes.names().map(|name| (name.into(), value(name))).collect()
}

/// The fields of the Python class `VariableInfo`.
#[derive(IntoPyObject)]
struct Variable {
    name: String,
    dtype: Option<String>,
    dimensions: Vec<String>,
    shape: Vec<usize>,
    step_axis: Option<usize>,
    attributes: Vec<(String, Attribute)>,
    is_data: bool,
    chunks: Option<Vec<usize>>,
    filters: Vec<String>,
    library_reason: Option<String>,
}

impl Variable {
    fn new(info: &VariableInfo) -> Self {
        Self {
            name: info.name().into(),
            dtype: info.dtype().map(|dtype| dtype.to_string()),
            dimensions: info.dimensions().into_iter().map(Into::into).collect(),
            shape: info.shape(),
            step_axis: info.step_axis(),
            attributes: attributes(&info.attributes()),
            is_data: info.is_data(),
            chunks: info.chunks().map(Into::into),
            filters: info.filters(),
            library_reason: info.library_reason().map(Into::into),
        }
    }
}

/// The fields of the Python class `Dimension`.
#[derive(IntoPyObject)]
pub struct Dimension {
    name: String,
    size: usize,
    direction: Option<&'static str>,
    coordinate: Option<String>,
    values: Option<Vec<f64>>,
    units: Option<String>,
    /// For each station its name, and the latitude, the longitude and the distance of its cell.
    stations: Option<Vec<(String, f64, f64, f64)>>,
}

impl Dimension {
    pub fn all(dimensions: &[ncfeed::Dimension]) -> ncfeed::Result<Vec<Self>> {
        dimensions.iter().map(Self::new).collect()
    }

    fn new(dimension: &ncfeed::Dimension) -> ncfeed::Result<Self> {
        let coordinate = dimension.coordinate()?;
        let coordinate = coordinate.as_ref();
        let describe_cell = |cell: &ncfeed::StationCell| {
            (cell.station().name().into(), cell.latitude(), cell.longitude(), cell.distance_km())
        };
        Ok(Self {
            name: dimension.name().into(),
            size: dimension.len(),
            direction: dimension.direction().map(Direction::name),
            coordinate: coordinate.map(|coordinate| coordinate.name().into()),
            values: coordinate.map(|coordinate| coordinate.values().into()),
            units: coordinate
                .and_then(|coordinate| coordinate.text_attribute("units"))
                .map(Into::into),
            stations: dimension.stations().map(|cells| cells.iter().map(describe_cell).collect()),
        })
    }
}

#[pyclass(frozen, module = "ncfeed._core")]
pub struct Steps(pub ncfeed::Steps);

#[pymethods]
impl Steps {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn calendar(&self) -> Option<&'static str> {
        self.0.calendar()
    }

    /// The path of each file, and the start and exclusive end of its steps.
    fn files(&self) -> Vec<(PathOrUrl, usize, usize)> {
        let files = self.0.paths().zip(self.0.by_file());
        files.map(|(path, steps)| (path.into(), steps.start, steps.end)).collect()
    }

    /// The first step of each file, and then the number of steps.
    fn file_starts(&self) -> Vec<usize> {
        self.0.by_file().map(|steps| steps.start).chain([self.0.len()]).collect()
    }

    fn has_same_files(&self, other: &Self) -> bool {
        self.0.paths().map(Path::as_os_str).eq(other.0.paths().map(Path::as_os_str))
    }

    fn file_runs(&self, attributes: Vec<String>) -> Vec<FileRun> {
        stored::file_runs(&self.0, &attributes)
    }

    fn file_texts(&self, py: Python<'_>, files: Vec<usize>) -> Result<Vec<FileTexts>> {
        let steps = self.0.clone();
        wait::on_kept_thread(py, move |is_abandoned| {
            let wanted = files.into_iter().take_while(|_| !is_abandoned.load(Ordering::Relaxed));
            wanted.map(|file| Ok(stored::file_texts(&steps, file)?)).collect()
        })
    }

    /// Four `i64` for each step: year, month, day and microseconds of the day. All four are zero
    /// for a step without a time.
    fn dates<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        const BYTES_PER_STEP: usize = size_of::<[i64; 4]>();
        let len = self.0.len().min(isize::MAX as usize / BYTES_PER_STEP) * BYTES_PER_STEP;
        PyBytes::new_with(py, len, |bytes| {
            for (step, out) in bytes.chunks_exact_mut(BYTES_PER_STEP).enumerate() {
                let Some(time) = self.0.time(step) else { continue };
                let (year, month, day) = time.date();
                let time_of_day = time.time_of_day();
                let parts = [year.into(), month.into(), day.into(), time_of_day.as_micros() as i64];
                out.copy_from_slice(parts.map(i64::to_ne_bytes).as_flattened());
            }
            Ok(())
        })
    }

    fn at(&self, time: &str) -> Result<Option<usize>> {
        Ok(self.0.at(time.parse()?))
    }

    fn nearest(&self, time: &str) -> Result<Option<usize>> {
        Ok(self.0.nearest(time.parse()?))
    }

    fn seconds_between(&self, start: &str, end: &str) -> Result<f64> {
        let no_times =
            || ncfeed::Error::InvalidArgument("the steps have no times, and so no calendar".into());
        let calendar = self.0.calendar().ok_or_else(no_times)?;
        Ok(ncfeed::Time::seconds_between(calendar, start.parse()?, end.parse()?)?)
    }

    fn gaps(&self) -> Vec<(usize, usize)> {
        self.0.gaps()
    }
}
