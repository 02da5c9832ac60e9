//! Writes small synthetic files through libnetcdf.

use std::path::{Path, PathBuf};

use netcdf::{AttributeValue, Endianness, NcTypeDescriptor, Options};

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        super::set_up();
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// A file for each of `lengths`, with that many steps of [`numbered`] values.
    pub fn with_series(lengths: &[usize]) -> Self {
        let (folder, mut first) = (Self::new(), 0);
        for (file, &steps) in lengths.iter().enumerate() {
            let spec = Spec::new(&[steps, 4, 8]).first_hour(first).deflate(&[1, 4, 8]);
            spec.write(&folder.join(&format!("{file}.nc")), &numbered(first..first + steps));
            first += steps;
        }
        folder
    }

    /// The same, with the chunks so far apart that each takes a read of its own.
    pub fn with_scattered_series(lengths: &[usize]) -> Self {
        let (folder, mut first) = (Self::new(), 0);
        for (number, &steps) in lengths.iter().enumerate() {
            let path = folder.join(&format!("{number}.nc"));
            Spec::new(&[0, 4, 8]).deflate(&[1, 4, 8]).write::<f32>(&path, &[]);
            let mut file = netcdf::append(path).unwrap();
            file.add_dimension("padding", 1024).unwrap();
            let mut bounds = file.add_variable::<f64>("bounds", &["time", "padding"]).unwrap();
            bounds.set_chunking(&[1, 1024]).unwrap();
            file.variable_mut("time").unwrap().put_attribute("bounds", "bounds").unwrap();
            for (at, step) in (first..first + steps).enumerate() {
                let variable = |file: &mut netcdf::FileMut, name, values: &[f32]| {
                    let ndim = file.variable(name).unwrap().dimensions().len();
                    let mut extents = vec![netcdf::Extent::from(..); ndim];
                    extents[0] = (at..at + 1).into();
                    file.variable_mut(name).unwrap().put_values(values, extents).unwrap();
                    file.sync().unwrap();
                };
                variable(&mut file, "time", &[step as f32]);
                variable(&mut file, "v", &numbered([step]));
                variable(&mut file, "bounds", &[0.0; 1024]);
            }
            first += steps;
        }
        folder
    }
}

/// The values of these steps of [`Folder::with_series`]: no two in a series are alike.
pub fn numbered(steps: impl IntoIterator<Item = usize>) -> Vec<f32> {
    steps.into_iter().flat_map(|step| (0..32).map(move |at| (100 * step + at) as f32)).collect()
}

#[derive(Debug, Clone, Copy)]
pub enum Format {
    Cdf1,
    Cdf2,
    Cdf5,
    Netcdf4,
}

impl Format {
    pub const CLASSIC: [Self; 3] = [Self::Cdf1, Self::Cdf2, Self::Cdf5];

    pub fn create(self, path: &Path) -> netcdf::FileMut {
        let options = match self {
            Self::Cdf1 => Options::empty(),
            Self::Cdf2 => Options::_64BIT_OFFSET,
            Self::Cdf5 => Options::_64BIT_DATA,
            Self::Netcdf4 => Options::NETCDF4,
        };
        netcdf::create_with(path, options).unwrap()
    }
}

/// A file with one variable, by default `v`. One dimension is `time`; the others are by default
/// `d0`, `d1` and so on.
#[derive(Debug, Clone)]
pub struct Spec {
    pub shape: Vec<usize>,
    pub time_axis: usize,
    pub unlimited: bool,
    pub format: Format,
    pub chunks: Option<Vec<usize>>,
    /// With or without shuffle.
    pub deflate: Option<bool>,
    pub big_endian: bool,
    pub hours: Vec<f64>,
    pub name: &'static str,
    pub dimensions: Vec<String>,
    /// Each with its name, and the name of its dimension.
    pub coordinates: Vec<(&'static str, &'static str, Vec<f64>)>,
    pub attributes: Vec<(&'static str, AttributeValue)>,
    pub time_attributes: Vec<(&'static str, &'static str)>,
}

impl Spec {
    pub fn new(shape: &[usize]) -> Self {
        Self {
            shape: shape.to_vec(),
            time_axis: 0,
            unlimited: true,
            format: Format::Netcdf4,
            chunks: None,
            deflate: None,
            big_endian: false,
            hours: (0..*shape.iter().max().unwrap()).map(|hour| hour as f64).collect(),
            name: "v",
            dimensions: (0..shape.len()).map(|axis| format!("d{axis}")).collect(),
            coordinates: Vec::new(),
            attributes: Vec::new(),
            time_attributes: vec![("units", "hours since 2020-01-01")],
        }
    }

    pub fn format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    pub fn deflate(self, chunks: &[usize]) -> Self {
        Self { chunks: Some(chunks.to_vec()), deflate: Some(true), ..self }
    }

    pub fn first_hour(self, first_hour: usize) -> Self {
        Self { hours: self.hours.iter().map(|hour| hour + first_hour as f64).collect(), ..self }
    }

    /// Steps of the shape that [`numbered`] fills, at these hours.
    pub fn at(hours: impl IntoIterator<Item = usize>) -> Self {
        let hours: Vec<f64> = hours.into_iter().map(|hour| hour as f64).collect();
        Self { hours: hours.clone(), ..Self::new(&[hours.len(), 4, 8]) }
            .dimensions(["time", "lat", "lon"])
    }

    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub fn dimensions<const N: usize>(self, names: [&str; N]) -> Self {
        Self { dimensions: names.map(String::from).into(), ..self }
    }

    pub fn coordinate(mut self, name: &'static str, along: &'static str, values: &[f64]) -> Self {
        self.coordinates.push((name, along, values.into()));
        self
    }

    pub fn time_with(mut self, name: &'static str, text: &'static str) -> Self {
        self.time_attributes.push((name, text));
        self
    }

    /// Writes the [`numbered`] values of its hours.
    pub fn write_in(&self, folder: &Folder, name: &str) -> PathBuf {
        let values = numbered(self.hours.iter().map(|&hour| hour as usize));
        self.write(&folder.join(name), &values[..self.shape.iter().product()])
    }

    pub fn with(mut self, name: &'static str, value: impl Into<AttributeValue>) -> Self {
        self.attributes.push((name, value.into()));
        self
    }

    pub fn write<T: NcTypeDescriptor + Copy>(&self, path: &Path, values: &[T]) -> PathBuf {
        let mut file = self.format.create(path);
        let name = |axis: usize| {
            if axis == self.time_axis { "time".into() } else { self.dimensions[axis].clone() }
        };
        let names: Vec<String> = (0..self.shape.len()).map(name).collect();
        for (name, &len) in names.iter().zip(&self.shape) {
            file.add_dimension(name, if name == "time" && self.unlimited { 0 } else { len })
                .unwrap();
        }
        let mut time = file.add_variable::<f64>("time", &["time"]).unwrap();
        for &(name, text) in &self.time_attributes {
            time.put_attribute(name, text).unwrap();
        }
        for (name, along, _) in &self.coordinates {
            file.add_variable::<f64>(name, &[along]).unwrap();
        }

        let mut v = file
            .add_variable::<T>(self.name, &names.iter().map(String::as_str).collect::<Vec<_>>())
            .unwrap();
        if let Some(chunks) = &self.chunks {
            v.set_chunking(chunks).unwrap();
        }
        if let Some(shuffle) = self.deflate {
            v.set_compression(1, shuffle).unwrap();
        }
        if self.big_endian {
            v.set_endianness(Endianness::Big).unwrap();
        }
        for (name, value) in &self.attributes {
            v.put_attribute(name, value.clone()).unwrap();
        }
        file.enddef().unwrap();
        for (name, _, values) in &self.coordinates {
            file.variable_mut(name).unwrap().put_values(values, ..).unwrap();
        }

        let steps = self.shape[self.time_axis];
        if steps > 0 {
            file.variable_mut("time").unwrap().put_values(&self.hours[..steps], 0..steps).unwrap();
            let ranges: Vec<_> = self.shape.iter().map(|&len| 0..len).collect();
            file.variable_mut(self.name).unwrap().put_values(values, ranges).unwrap();
        }
        path.into()
    }
}
