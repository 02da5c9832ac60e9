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
    pub fn file_dtype(&self, file: usize) -> Option<DType> {
        self.files.get(file)?.variable().dtype
    }

    /// The attributes, if there is such a file.
    pub fn file_attributes(&self, file: usize) -> Option<Attributes> {
        Some(Attributes::of(self.files.get(file)?.variable()))
    }

    /// Reads all texts of a variable of strings, in the stored order. An [array of
    /// characters](crate::VariableInfo::is_chars) gives one text for each row, with any padding.
    pub fn file_texts(&self, file: usize) -> Result<Vec<Vec<u8>>> {
        let count = self.files.len();
        let no_file = || Error::InvalidArgument(format!("there is no file {file} of {count}"));
        self.files.get(file).ok_or_else(no_file)?.read_texts()
    }
}

impl FileVariable {
    /// As [`Steps::file_texts`].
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
