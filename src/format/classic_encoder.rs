//! Encodes a small CDF-2 file in memory. It takes no lock of libnetcdf, so it is safe after a fork.

use super::classic::{ATTRIBUTES_TAG, DIMENSIONS_TAG, VARIABLES_TAG};

const MAGIC: &[u8] = b"CDF\x02";

/// The contents of an attribute or a variable.
pub(crate) enum Contents {
    Text(Vec<u8>),
    Integer(i32),
    Doubles(Vec<f64>),
}

pub(crate) struct NewVariable {
    pub name: String,
    /// Positions in [`NewFile::dimensions`].
    pub dimensions: Vec<usize>,
    pub attributes: Vec<(String, Contents)>,
    pub contents: Contents,
}

pub(crate) struct NewFile {
    /// Each with its length, which is not 0.
    pub dimensions: Vec<(&'static str, usize)>,
    pub attributes: Vec<(String, Contents)>,
    pub variables: Vec<NewVariable>,
}

impl Contents {
    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    /// The `nc_type`.
    fn type_number(&self) -> usize {
        match self {
            Self::Text(_) => 2,
            Self::Integer(_) => 4,
            Self::Doubles(_) => 6,
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::Text(bytes) => bytes.len(),
            Self::Integer(_) => 1,
            Self::Doubles(values) => values.len(),
        }
    }

    /// Big-endian, and padded to a multiple of four bytes.
    fn encode(&self) -> Vec<u8> {
        let mut bytes: Vec<u8> = match self {
            Self::Text(bytes) => bytes.clone(),
            Self::Integer(value) => value.to_be_bytes().into(),
            Self::Doubles(values) => values.iter().flat_map(|value| value.to_be_bytes()).collect(),
        };
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        bytes
    }
}

impl NewFile {
    pub fn encode(&self) -> Vec<u8> {
        let values: Vec<_> =
            self.variables.iter().map(|variable| variable.contents.encode()).collect();
        // The header holds the offsets of the values, but its length does not depend on them.
        let header_len = self.header(&values, 0).len();
        [self.header(&values, header_len), values.concat()].concat()
    }

    fn header(&self, values: &[Vec<u8>], mut offset: usize) -> Vec<u8> {
        let mut header = HeaderBytes(MAGIC.into());
        let record_count = 0;
        header.number(record_count);
        header.list(DIMENSIONS_TAG, self.dimensions.len());
        for &(name, len) in &self.dimensions {
            header.name(name);
            header.number(len);
        }
        header.attributes(&self.attributes);
        header.list(VARIABLES_TAG, self.variables.len());
        for (variable, bytes) in self.variables.iter().zip(values) {
            header.name(&variable.name);
            header.number(variable.dimensions.len());
            variable.dimensions.iter().for_each(|&dimension| header.number(dimension));
            header.attributes(&variable.attributes);
            header.number(variable.contents.type_number());
            header.number(bytes.len());
            header.0.extend((offset as u64).to_be_bytes());
            offset += bytes.len();
        }
        header.0
    }
}

struct HeaderBytes(Vec<u8>);

impl HeaderBytes {
    fn number(&mut self, number: usize) {
        self.0.extend((number as u32).to_be_bytes());
    }

    fn list(&mut self, tag: u64, len: usize) {
        self.number(if len == 0 { 0 } else { tag as usize });
        self.number(len);
    }

    fn counted(&mut self, contents: &Contents) {
        self.number(contents.len());
        self.0.extend(contents.encode());
    }

    fn name(&mut self, name: &str) {
        self.counted(&Contents::text(name));
    }

    fn attributes(&mut self, attributes: &[(String, Contents)]) {
        self.list(ATTRIBUTES_TAG, attributes.len());
        for (name, contents) in attributes {
            self.name(name);
            self.number(contents.type_number());
            self.counted(contents);
        }
    }
}
