//! Parses the header of a classic file: CDF-1, CDF-2 or CDF-5.

use std::io::{BufReader, Read};
use std::ops::Range;
use std::path::Path;

use super::limits::{HeaderSize, check_name};
use crate::codec::CodecChain;
use crate::decode::Number;
use crate::layout::{Attribute, Dimension, Format, Header, Route, Variable};
use crate::store::{FileCursor, FileHandle};
use crate::{DType, Error, Result};

/// `CDF` and the version.
const MAGIC_BYTES: u64 = 4;
pub(super) const DIMENSIONS_TAG: u64 = 10;
pub(super) const VARIABLES_TAG: u64 = 11;
pub(super) const ATTRIBUTES_TAG: u64 = 12;

/// Also checks that the file was not cut short, which libnetcdf does not.
pub(super) fn read_header(path: &Path, handle: &dyn FileHandle, version: u8) -> Result<Header> {
    Parser::new(path, handle, version).header(0)
}

/// The header without the last record, which a program may still be writing.
pub(super) fn read_header_before_last_record(
    path: &Path,
    handle: &dyn FileHandle,
    version: u8,
) -> Result<Header> {
    Parser::new(path, handle, version).header(1)
}

pub(super) fn read_global_attributes(
    path: &Path,
    handle: &dyn FileHandle,
    version: u8,
) -> Result<Vec<(String, Attribute)>> {
    let mut parser = Parser::new(path, handle, version);
    // The number of records and the dimensions come first.
    parser.count()?;
    parser.list(DIMENSIONS_TAG, |parser| parser.name().and_then(|_| parser.count()))?;
    parser.list(ATTRIBUTES_TAG, Parser::attribute)
}

/// The first index along its first dimension of which a file of `file_len` bytes lacks a part of
/// `variable`. That is the last record, or 0 if the variable has no records.
pub(super) fn first_unwritten(variable: &Variable, file_len: u64) -> Option<usize> {
    let Route::Classic { offset, record_stride } = variable.route else { return None };
    let Some(stride) = record_stride else { return (offset >= file_len).then_some(0) };
    let last = variable.extent.first()?.checked_sub(1)?;
    (stride.saturating_mul(last as u64).saturating_add(offset) >= file_len).then_some(last)
}

struct Parser<'a> {
    path: &'a Path,
    input: BufReader<FileCursor<'a>>,
    offset: u64,
    len: u64,
    version: u8,
    size: HeaderSize,
}

/// A variable, with what is needed to find its end.
struct Entry {
    variable: Variable,
    offset: u64,
    /// The bytes of the variable, or of one record if it has records. Padding is not counted.
    bytes: u64,
    has_records: bool,
}

/// Where a variable lies, or its last record if it has records.
struct LastPart {
    bytes: Range<u64>,
    has_records: bool,
}

impl<'a> Parser<'a> {
    fn new(path: &'a Path, handle: &'a dyn FileHandle, version: u8) -> Self {
        let input = BufReader::new(FileCursor { handle, offset: MAGIC_BYTES });
        let len = handle.version().len;
        Self { path, input, offset: MAGIC_BYTES, len, version, size: HeaderSize::default() }
    }

    fn header(mut self, records_left_out: u64) -> Result<Header> {
        let stated_records = self.count()?;
        let dimensions = self.list(DIMENSIONS_TAG, |parser| {
            let name = parser.name()?;
            let len = parser.count()? as usize;
            Ok(Dimension { name, len, unlimited: len == 0 })
        })?;
        self.list(ATTRIBUTES_TAG, Self::attribute)?;
        let entries = self.list(VARIABLES_TAG, |parser| parser.variable(&dimensions))?;

        let in_records: Vec<&Entry> = entries.iter().filter(|entry| entry.has_records).collect();
        let record_stride = match in_records[..] {
            [lone] => lone.bytes,
            _ => in_records.iter().fold(0, |sum, entry| padded(entry.bytes).saturating_add(sum)),
        };
        // A file written as a stream leaves its count of records at all ones.
        let records = if stated_records == u64::MAX >> (64 - 8 * self.count_size()) {
            let start = in_records.iter().map(|entry| entry.offset).min().unwrap_or(self.len);
            self.len.saturating_sub(start).checked_div(record_stride).unwrap_or(0)
        } else {
            stated_records
        };
        let records = records.saturating_sub(records_left_out);

        let mut last_parts = Vec::new();
        let mut variables = Vec::new();
        for Entry { mut variable, offset, bytes, has_records } in entries {
            if let Some(earlier_records) =
                if has_records { records.checked_sub(1) } else { Some(0) }
            {
                if offset < self.offset {
                    return Err(self.damaged(format!("{} starts inside the header", variable.name)));
                }
                let last = earlier_records.saturating_mul(record_stride).saturating_add(offset);
                last_parts.push(LastPart { bytes: last..last.saturating_add(bytes), has_records });
            }
            if has_records {
                variable.dimensions[0].len = records as usize;
            }
            variable.extent = variable.shape();
            variable.route =
                Route::Classic { offset, record_stride: has_records.then_some(record_stride) };
            variables.push(variable);
        }
        self.check_end(&last_parts)?;
        Ok(Header::new(Format::Classic(self.version), variables))
    }

    /// PnetCDF does not extend a file for the variables at its end that were never written. Such a
    /// file ends between two variables, and has begun its last record. Any other short file was cut.
    fn check_end(&self, parts: &[LastPart]) -> Result<()> {
        let expected = parts.iter().map(|part| part.bytes.end).max().unwrap_or(0);
        let has_begun = |part: &LastPart| part.bytes.start < self.len;
        let cuts_a_part = parts.iter().any(|part| has_begun(part) && part.bytes.end > self.len);
        let mut in_records = parts.iter().filter(|part| part.has_records).peekable();
        let lacks_a_record = in_records.peek().is_some() && !in_records.any(has_begun);
        match cuts_a_part || lacks_a_record || i64::try_from(expected).is_err() {
            true => self.require_len(expected),
            false => Ok(()),
        }
    }

    fn variable(&mut self, known: &[Dimension]) -> Result<Entry> {
        let name = self.name()?;
        let dimensions = self.repeat(|parser| {
            let Some(dimension) = known.get(parser.count()? as usize) else {
                return Err(parser.damaged(format!("{name} has an unknown dimension")));
            };
            parser.count_memory(dimension.name.len() as u64).map(|()| dimension.clone())
        })?;
        if dimensions.iter().skip(1).any(|dimension| dimension.unlimited) {
            return Err(self.damaged(format!("the record dimension of {name} is not its first")));
        }
        let attributes = self.list(ATTRIBUTES_TAG, Self::attribute)?.into();
        let dtype = self.dtype()?;
        // The stated size is capped for large variables, so it is computed instead.
        self.count()?;
        let offset = self.number(if self.version == 1 { 4 } else { 8 })?;
        let fixed = dimensions.iter().filter(|dimension| !dimension.unlimited);
        let bytes = fixed.fold(size_of_type(dtype), |bytes, dimension| {
            bytes.saturating_mul(dimension.len as u64)
        });
        let has_records = dimensions.first().is_some_and(|dimension| dimension.unlimited);
        let route = Route::Classic { offset, record_stride: None };
        let variable = Variable {
            name,
            dimensions,
            dtype,
            is_chars: dtype.is_none(),
            attributes,
            extent: Vec::new(),
            stored_fill: None,
            chunks: None,
            codecs: CodecChain::default(),
            route,
        };
        Ok(Entry { variable, offset, bytes, has_records })
    }

    fn attribute(&mut self) -> Result<(String, Attribute)> {
        let name = self.name()?;
        let dtype = self.dtype()?;
        let count = self.count()?;
        let bytes = self.padded_bytes(count.saturating_mul(size_of_type(dtype)))?;
        Ok(match dtype {
            Some(dtype) => {
                self.count_memory(count * size_of::<Number>() as u64)?;
                (name, Attribute::from_number_bytes(dtype, &bytes, true))
            }
            None => (name, Attribute::from_texts([&bytes[..]])),
        })
    }

    /// `None` stands for text.
    fn dtype(&mut self) -> Result<Option<DType>> {
        Ok(Some(match self.number(4)? {
            1 => DType::I8,
            2 => return Ok(None),
            3 => DType::I16,
            4 => DType::I32,
            5 => DType::F32,
            6 => DType::F64,
            7 => DType::U8,
            8 => DType::U16,
            9 => DType::U32,
            10 => DType::I64,
            11 => DType::U64,
            code => return Err(self.damaged(format!("{code} is not a type"))),
        }))
    }

    fn list<T>(&mut self, tag: u64, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        match self.number(4)? {
            0 if self.count()? == 0 => Ok(Vec::new()),
            found if found == tag => self.repeat(item),
            found => Err(self.damaged(format!("a list is tagged {found}, not {tag}"))),
        }
    }

    /// A count, and that many items. The count may be damaged, so no memory is reserved for it.
    fn repeat<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = self.count()?;
        self.require_len(self.offset.saturating_add(count.saturating_mul(4)))?;
        self.count_memory(count.saturating_mul(size_of::<T>() as u64))?;
        (0..count).map(|_| item(self)).collect()
    }

    fn name(&mut self) -> Result<String> {
        let len = self.count()?;
        check_name(len).map_err(|fault| self.damaged(fault))?;
        let bytes = self.padded_bytes(len)?;
        Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned())
    }

    fn count_size(&self) -> u64 {
        if self.version == 5 { 8 } else { 4 }
    }

    fn count(&mut self) -> Result<u64> {
        self.number(self.count_size())
    }

    fn number(&mut self, size: u64) -> Result<u64> {
        Ok(self.padded_bytes(size)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn padded_bytes(&mut self, len: u64) -> Result<Vec<u8>> {
        self.offset = self.offset.saturating_add(padded(len));
        self.require_len(self.offset)?;
        self.count_memory(padded(len))?;
        let mut bytes = vec![0; padded(len) as usize];
        self.input.read_exact(&mut bytes).map_err(|cause| Error::io(self.path, cause))?;
        bytes.truncate(len as usize);
        Ok(bytes)
    }

    /// Counts memory towards the limit on a header's size.
    fn count_memory(&self, bytes: u64) -> Result<()> {
        self.size.add(bytes).map_err(|fault| self.damaged(fault))
    }

    /// Refuses a file that is shorter than `expected`.
    fn require_len(&self, expected: u64) -> Result<()> {
        match expected <= self.len {
            true => Ok(()),
            false => Err(Error::Truncated { path: self.path.into(), expected, actual: self.len }),
        }
    }

    fn damaged(&self, fault: String) -> Error {
        Error::damaged(self.path, format!("in its header, before byte {}: {fault}", self.offset))
    }
}

fn size_of_type(dtype: Option<DType>) -> u64 {
    dtype.map_or(1, DType::size) as u64
}

fn padded(len: u64) -> u64 {
    len.checked_next_multiple_of(4).unwrap_or(u64::MAX)
}
