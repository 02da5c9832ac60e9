//! Groups files into sets by their main variable, such as CMIP's `ua_*.nc` and `va_*.nc`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::file_variable::FileVariable;
use super::scanned_file::ScannedFile;
use crate::dataset::cf::roles::main_variable;

/// Groups by the main variable's name and number of dimensions. Each set lists that variable in
/// each of its files. Files without data are left out.
pub(crate) fn group_by_main_variable<'a>(
    files: impl Iterator<Item = &'a Arc<ScannedFile>>,
) -> Vec<Vec<FileVariable>> {
    let mut sets: BTreeMap<_, Vec<FileVariable>> = BTreeMap::new();
    for scanned in files {
        let Some(index) = main_variable(scanned.header()) else { continue };
        let main = &scanned.header().variables[index];
        let set = sets.entry((&main.name, main.dimensions.len())).or_default();
        set.push(FileVariable::new(scanned, index));
    }
    sets.into_values().collect()
}
