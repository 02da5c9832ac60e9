//! How each file of a variable stores it: the type, the attributes and any text.

use super::file_variable::FileVariable;
use super::steps::Steps;
use super::whole_variable;
use crate::dataset::cf::Attributes;
use crate::decode::Decoding;
use crate::format::OpenFile;
use crate::store::retry::with_reopening;
use crate::{DType, Error, Result};

/// A variable in the file that has this number in [`Steps::paths`].
impl Steps {
    /// The stored type. `None` for text and user-defined types, or if there is no such file.
    #[doc(hidden)]
    pub fn file_dtype(&self, file: usize) -> Option<DType> {
        self.files.get(file)?.variable().dtype
    }

    /// The attributes, if there is such a file.
    #[doc(hidden)]
    pub fn file_attributes(&self, file: usize) -> Option<Attributes> {
        Some(Attributes::of(self.files.get(file)?.variable()))
    }

    /// Reads a variable of strings, or an [array of characters](crate::VariableInfo::is_chars).
    #[doc(hidden)]
    pub fn file_texts(&self, file: usize) -> Result<FileTexts> {
        let count = self.files.len();
        let no_file = || Error::InvalidArgument(format!("there is no file {file} of {count}"));
        let file = self.files.get(file).ok_or_else(no_file)?;
        Ok(FileTexts {
            texts: file.read_texts()?,
            shape: file.variable().shape(),
            step_axis: file.stepping().step_axis,
            frame_axes: file.frame_axes().iter().map(|own| (own.axis, own.is_flipped)).collect(),
        })
    }
}

/// A variable of text as one file stores it. Files may differ in the length of their rows of characters,
/// and an [aligned](crate::SeriesBuilder::align) series in the order and the direction of their axes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct FileTexts {
    /// In the stored order. An array of characters has one text for each row, with any padding.
    pub texts: Vec<Vec<u8>>,
    /// The stored shape. That of an array of characters ends with the length of a row.
    pub shape: Vec<usize>,
    /// The position of the step dimension in the shape.
    pub step_axis: Option<usize>,
    /// For each dimension of a frame, its position in the shape, and whether the frame reverses it.
    pub frame_axes: Vec<(usize, bool)>,
}

impl FileVariable {
    /// As [`FileTexts::texts`].
    pub fn read_texts(&self) -> Result<Vec<Vec<u8>>> {
        let variable = self.variable();
        let read = |open: &OpenFile| {
            whole_variable::check_len(open, self.index, 0)?;
            if variable.elements() == 0 {
                return Ok(Vec::new());
            }
            if !variable.is_chars {
                return open.strings(self.index);
            }
            let bytes = whole_variable::read_bytes(open, self.index, &Decoding::raw(DType::U8))?;
            let row_len = variable.dimensions.last().map_or(1, |row| row.len);
            Ok(bytes.chunks(row_len).map(Vec::from).collect())
        };
        with_reopening(|| read(&self.scanned.reopen()?))
    }
}
