//! Finds the files of a scan that have a variable, without looking at those that lack it.

use std::sync::Arc;

use foldhash::HashMap;

use super::scanned_file::ScannedFile;

/// A *kind* is the files whose variables have the same names and numbers of dimensions, in the same
/// order. Even a large archive has few kinds. Files go by their numbers in the scan.
pub(crate) struct VariableIndex {
    /// The files of each kind. The kinds are in the order of their first files.
    kinds: Vec<Vec<usize>>,
    /// For each name, in the order of the kinds.
    occurrences: HashMap<String, Vec<Occurrence>>,
}

/// A variable in the files of one kind.
struct Occurrence {
    kind: usize,
    /// The variable's position in the header.
    index: usize,
    ndim: usize,
}

impl VariableIndex {
    pub fn new(files: &[Arc<ScannedFile>]) -> Self {
        let mut kinds: Vec<Vec<usize>> = Vec::new();
        let mut occurrences: HashMap<String, Vec<Occurrence>> = HashMap::default();
        let mut kind_of_signature = HashMap::default();
        for (file_number, scanned) in files.iter().enumerate() {
            let header = scanned.header();
            let variables = header.variables.iter();
            let signature: Vec<_> =
                variables.map(|variable| (&*variable.name, variable.dimensions.len())).collect();
            let kind = *kind_of_signature.entry(signature).or_insert_with_key(|signature| {
                let kind = kinds.len();
                for (index, &(name, ndim)) in signature.iter().enumerate() {
                    // Of two variables with one name, the header finds only the first.
                    if header.find(name) == Some(index) {
                        let occurrence = Occurrence { kind, index, ndim };
                        occurrences.entry(name.into()).or_default().push(occurrence);
                    }
                }
                kinds.push(Vec::new());
                kind
            });
            kinds[kind].push(file_number);
        }
        Self { kinds, occurrences }
    }

    /// Each file that has the variable, in order, with the variable's position in its header.
    pub fn files_with(&self, name: &str) -> Vec<(usize, usize)> {
        let mut files = Vec::new();
        for &Occurrence { kind, index, .. } in self.occurrences_of(name) {
            files.extend(self.kinds[kind].iter().map(|&file_number| (file_number, index)));
        }
        files.sort_unstable();
        files
    }

    /// The first file of each kind that has the variable, with the variable's position in its header.
    pub fn first_files_with(&self, name: &str) -> impl Iterator<Item = (usize, usize)> {
        let occurrences = self.occurrences_of(name).iter();
        occurrences.map(|occurrence| (self.kinds[occurrence.kind][0], occurrence.index))
    }

    /// The first file of each kind, in order.
    pub fn first_files(&self) -> impl Iterator<Item = usize> {
        self.kinds.iter().map(|files| files[0])
    }

    /// Whether a file that has `name` also has a variable `other` of `ndim` dimensions.
    pub fn occurs_with(&self, name: &str, other: &str, ndim: usize) -> bool {
        let with_name = self.occurrences_of(name);
        let has_name = |kind| with_name.binary_search_by_key(&kind, |found| found.kind).is_ok();
        self.occurrences_of(other).iter().any(|found| found.ndim == ndim && has_name(found.kind))
    }

    fn occurrences_of(&self, name: &str) -> &[Occurrence] {
        self.occurrences.get(name).map_or(&[], Vec::as_slice)
    }
}
