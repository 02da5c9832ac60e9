//! What a file says about its variables, the same from either read path.

use std::fmt;
use std::sync::Arc;

use super::zarr::{ZarrArray, ZarrRoot};
use crate::DType;
use crate::codec::{Codec, CodecChain};
use crate::decode::Number;

/// Starts the HDF5 name of a variable that is named like a dimension, but is not its coordinate.
pub(crate) const NON_COORDINATE_PREFIX: &str = "_nc4_non_coord_";
/// Starts the names that libnetcdf makes up for the dimensions of plain HDF5.
pub(crate) const PHONY_PREFIX: &str = "phony_dim_";
/// An attribute that both read paths add to an enum, whose `dtype` is that of its integers.
const ENUM_ATTRIBUTE: &str = "_Enum";
/// The reason for the library route of a dataset that is virtual, or has external storage.
pub(crate) const EXTERNAL_DATA: &str = "its data lies in other files";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Format {
    /// CDF-1, CDF-2 or CDF-5.
    Classic(u8),
    Netcdf4,
    Zarr(ZarrRoot),
}

impl Format {
    /// As [`ZarrRoot::document`], for a Zarr store.
    pub fn root_document(self) -> Option<&'static str> {
        match self {
            Self::Zarr(root) => Some(root.document()),
            Self::Classic(_) | Self::Netcdf4 => None,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Classic(version) => write!(f, "CDF-{version}"),
            Self::Netcdf4 => f.write_str("NetCDF-4"),
            Self::Zarr(root) => write!(f, "Zarr {}", root.version()),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Header {
    pub format: Format,
    /// Shared between the files of a series that describe them alike.
    pub variables: Arc<[Arc<Variable>]>,
    /// Positions in `variables`, sorted by name.
    by_name: Arc<[usize]>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Variable {
    /// `name`, or `group/name`.
    pub name: String,
    pub dimensions: Vec<Dimension>,
    /// `None` for text and user-defined types.
    pub dtype: Option<DType>,
    /// Whether it is an array of `char`, which can be read as bytes.
    pub is_chars: bool,
    pub attributes: Arc<Vec<(String, Attribute)>>,
    /// How far along each dimension the variable is stored. It may stop short of an unlimited one.
    pub extent: Vec<usize>,
    /// HDF5's own fill value, which need not equal `_FillValue`.
    pub stored_fill: Option<Number>,
    /// The shape of a chunk, if the variable is stored in chunks.
    pub chunks: Option<Vec<usize>>,
    pub codecs: CodecChain,
    pub route: Route,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Dimension {
    pub name: String,
    pub len: usize,
    pub unlimited: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Attribute {
    Text(String),
    Numbers(DType, Vec<Number>),
}

/// How a variable's bytes are found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Route {
    /// From `offset` on, with `record_stride` bytes between records if it has any.
    Classic { offset: u64, record_stride: Option<u64> },
    /// Through the layout of this HDF5 dataset.
    Hdf5 { dataset: String },
    /// By libnetcdf, for this reason.
    Library { reason: String },
    /// In the objects of a Zarr array.
    Zarr(Box<ZarrArray>),
    /// At one index along an axis of another variable, which is a Zarr array.
    Slice(SliceOf),
    /// A Zarr array that ncfeed cannot read, for this reason.
    Unreadable { reason: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct SliceOf {
    /// The other variable's position in the header.
    pub variable_index: usize,
    pub axis: usize,
    pub index: usize,
}

impl Header {
    pub fn new(format: Format, variables: Vec<Variable>) -> Self {
        Self::with_shared(format, variables.into_iter().map(Arc::new).collect())
    }

    pub fn with_shared(format: Format, variables: Arc<[Arc<Variable>]>) -> Self {
        let mut by_name: Vec<usize> = (0..variables.len()).collect();
        by_name.sort_by_key(|&index| &variables[index].name);
        Self { format, variables, by_name: by_name.into() }
    }

    /// Takes `other`'s copy of each variable that is the same in both.
    pub(crate) fn share_with(&mut self, other: &Self) {
        for (variable, other) in
            Arc::make_mut(&mut self.variables).iter_mut().zip(&*other.variables)
        {
            if variable == other {
                *variable = Arc::clone(other);
            }
        }
        if self.variables == other.variables {
            self.variables = Arc::clone(&other.variables);
        }
        if self.by_name == other.by_name {
            self.by_name = Arc::clone(&other.by_name);
        }
    }

    /// The length of the longest unlimited dimension that a variable has, or 0.
    pub fn record_count(&self) -> usize {
        let dimensions = self.variables.iter().flat_map(|variable| &variable.dimensions);
        let unlimited = dimensions.filter(|dimension| dimension.unlimited);
        unlimited.map(|dimension| dimension.len).max().unwrap_or(0)
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let name_of = |index: usize| &*self.variables[index].name;
        let position = self.by_name.partition_point(|&index| name_of(index) < name);
        self.by_name.get(position).copied().filter(|&index| name_of(index) == name)
    }

    /// The variable that `name` means to `user`: the nearest, from its own group outwards.
    /// It may also be a path, from the root or from `user`'s group.
    pub fn find_near(&self, user: &Variable, name: &str) -> Option<usize> {
        if let Some(absolute) = name.strip_prefix('/') {
            return self.find(absolute);
        }
        let mut levels_up = 0;
        let mut name = name;
        while let Some(rest) = name.strip_prefix("../") {
            levels_up += 1;
            name = rest;
        }
        let groups = user.name.rmatch_indices('/').map(|(at, _)| &user.name[..=at]);
        let mut scopes = groups.chain([""]).skip(levels_up);
        scopes.find_map(|scope| match scope {
            "" => self.find(name),
            _ => self.find(&[scope, name].concat()),
        })
    }

    /// Whether the routes suit the format and each other, for a header that comes from elsewhere.
    pub fn is_consistent(&self) -> bool {
        self.variables.iter().all(|variable| {
            let Route::Slice(slice) = variable.route else {
                return variable.is_in_zarr_store() == matches!(self.format, Format::Zarr(_));
            };
            let whole = self.variables.get(slice.variable_index);
            whole.and_then(|whole| whole.slice(&variable.name, slice)).as_ref() == Some(variable)
        })
    }

    /// The coordinate variable of one of `user`'s dimensions.
    pub fn coordinate(&self, user: &Variable, dimension: &Dimension) -> Option<usize> {
        let found = self.find_near(user, &dimension.name)?;
        (self.variables[found].dimensions == std::slice::from_ref(dimension)).then_some(found)
    }
}

impl Variable {
    /// Whether it holds what every parser guarantees, for a variable that comes from elsewhere.
    pub fn is_consistent(&self) -> bool {
        let ndim = self.dimensions.len();
        self.extent.len() == ndim
            && self.chunks.as_ref().is_none_or(|shape| shape.len() == ndim && !shape.contains(&0))
            && !self.codecs.contains(&Codec::Shuffle { width: 0 })
            && match &self.route {
                Route::Zarr(array) => self.chunks.is_some() && array.is_consistent(ndim),
                _ => true,
            }
    }

    /// One index along an axis of a Zarr array, as a variable of its own. `None` if there is no such index.
    pub fn slice(&self, name: &str, slice: SliceOf) -> Option<Self> {
        if !matches!(self.route, Route::Zarr(_)) || slice.index >= *self.extent.get(slice.axis)? {
            return None;
        }
        let mut variable = Self { name: name.into(), route: Route::Slice(slice), ..self.clone() };
        variable.dimensions.remove(slice.axis);
        variable.extent.remove(slice.axis);
        variable.chunks.as_mut()?.remove(slice.axis);
        Some(variable)
    }

    pub fn is_in_zarr_store(&self) -> bool {
        matches!(self.route, Route::Zarr(_) | Route::Slice(_) | Route::Unreadable { .. })
    }

    pub fn is_direct(&self) -> bool {
        !matches!(self.route, Route::Library { .. })
    }

    /// Whether its data lie in other files, so that its own file's length does not bound it.
    pub fn has_external_data(&self) -> bool {
        self.is_in_zarr_store()
            || matches!(&self.route, Route::Library { reason } if reason == EXTERNAL_DATA)
    }

    pub fn is_enum(&self) -> bool {
        self.attribute(ENUM_ATTRIBUTE).is_some()
    }

    pub fn mark_as_enum(&mut self) {
        if !self.is_enum() {
            self.set_attribute(ENUM_ATTRIBUTE, Attribute::Text("true".into()));
        }
    }

    pub fn shape(&self) -> Vec<usize> {
        self.dimensions.iter().map(|dimension| dimension.len).collect()
    }

    /// Saturates, so that an absurd header meets a budget rather than wrapping round.
    pub fn elements(&self) -> usize {
        self.dimensions.iter().fold(1, |size, dimension| size.saturating_mul(dimension.len))
    }

    /// The name without its groups.
    pub fn base_name(&self) -> &str {
        self.name.rsplit_once('/').map_or(&self.name, |(_, name)| name)
    }

    /// Whether it has one dimension, and is named like it.
    pub fn is_coordinate(&self) -> bool {
        matches!(&self.dimensions[..], [along] if along.name == self.base_name())
    }

    /// The variable's HDF5 dataset is the first of these that exists.
    pub(crate) fn dataset_names(&self) -> [String; 2] {
        let (groups, name) = self.name.split_at(self.name.len() - self.base_name().len());
        [NON_COORDINATE_PREFIX, ""].map(|prefix| [groups, prefix, name].concat())
    }

    /// The type that its bytes are read as, if they can be.
    pub fn stored_type(&self) -> Option<DType> {
        self.dtype.or(self.is_chars.then_some(DType::U8))
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// Adds an attribute, in place of any of the same name.
    pub fn set_attribute(&mut self, name: &str, value: Attribute) {
        let attributes = Arc::make_mut(&mut self.attributes);
        attributes.retain(|(key, _)| key != name);
        attributes.push((name.into(), value));
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match self.attribute(name)? {
            Attribute::Text(text) => Some(text.trim()),
            Attribute::Numbers(..) => None,
        }
    }

    pub fn numbers(&self, name: &str) -> Option<(DType, &[Number])> {
        match self.attribute(name)? {
            Attribute::Numbers(dtype, values) if !values.is_empty() => Some((*dtype, values)),
            _ => None,
        }
    }

    /// The element that stands for what was never written.
    pub fn fill_bytes(&self, dtype: DType, big_endian: bool) -> Vec<u8> {
        let attribute = self.numbers("_FillValue").map(|(_, values)| values[0]);
        let fill = self.stored_fill.or(attribute).and_then(|fill| dtype.bits_of(fill));
        dtype.bytes_of(fill.unwrap_or_else(|| Self::default_fill_bits(dtype)), big_endian)
    }

    /// netCDF's fill for a variable that names none.
    pub fn default_fill_bits(dtype: DType) -> u64 {
        const FLOAT_FILL: f64 = 9.969_209_968_386_869e36;
        match dtype {
            DType::I8 => 0x81,
            DType::U8 => 0xff,
            DType::I16 => 0x8001,
            DType::I32 => 0x8000_0001,
            DType::U32 => 0xffff_ffff,
            DType::I64 => 0x8000_0000_0000_0002,
            DType::U64 => u64::MAX - 1,
            DType::F32 => (FLOAT_FILL as f32).to_bits().into(),
            DType::F64 => FLOAT_FILL.to_bits(),
            DType::U16 | DType::F16 | DType::Bf16 => 0xffff,
        }
    }
}

impl Attribute {
    /// The attributes that mask or unpack values.
    pub const MASKS_AND_PACKING: [&str; 7] = [
        "_FillValue",
        "missing_value",
        "valid_range",
        "valid_min",
        "valid_max",
        "scale_factor",
        "add_offset",
    ];

    /// Whether an attribute of this name changes a variable's values or times.
    pub fn bears_on_values(name: &str) -> bool {
        let others = ["_Unsigned", "units", "calendar", "coordinates"];
        Self::MASKS_AND_PACKING.contains(&name) || others.contains(&name)
    }

    /// The memory that its value takes.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Numbers(_, values) => size_of_val(&values[..]),
        }
    }

    /// Strings, each up to its first NUL, joined by spaces.
    pub fn from_texts<'a>(texts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let texts = texts.into_iter().filter_map(|text| text.split(|&byte| byte == 0).next());
        Self::Text(texts.map(String::from_utf8_lossy).collect::<Vec<_>>().join(" "))
    }

    pub fn from_number_bytes(dtype: DType, bytes: &[u8], big_endian: bool) -> Self {
        let values =
            bytes.chunks_exact(dtype.size()).map(|element| dtype.read(element, big_endian));
        Self::Numbers(dtype, values.collect())
    }
}
