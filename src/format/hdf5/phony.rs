//! Gives dimensions to the axes that have no scale, as libnetcdf does.
//!
//! An axis takes the first dimension of its own group that has its length, is unlimited if the axis
//! is, and is not yet used by the dataset. Scales count, and come first. If there is none, the group gets a
//! new dimension, `phony_dim_N`. The numbers go on from those of all the file's scales, and a group's
//! subgroups get theirs before it does.

use foldhash::{HashMap, HashSet};

use super::failure::{Failure, unrecognised};
use super::objects::DatasetHeader;
use super::scales::DimensionId;
use crate::DType;
use crate::layout::{Attribute, Dimension, PHONY_PREFIX};

/// A dataset that is a variable.
pub(super) struct VariableAxes<'a> {
    pub dataset: &'a DatasetHeader,
    /// The dimension of each axis, if it has one yet.
    pub axes: Vec<Option<DimensionId>>,
}

impl VariableAxes<'_> {
    /// Whether the first axis has a scale and another has none. libnetcdf fails on the file of such
    /// a variable, or gives the axes without a scale arbitrary dimensions.
    fn is_partly_scaled(&self) -> bool {
        matches!(&self.axes[..], [Some(_), later @ ..] if later.contains(&None))
    }
}

/// Gives every axis of `variables` a dimension, or on failure none. New ones are added to `dimensions`.
///
/// `datasets` are all those of the file. Both lists are in the order of `list_datasets`.
pub(super) fn assign_dimensions(
    datasets: &[DatasetHeader],
    variables: &mut [VariableAxes<'_>],
    dimensions: &mut HashMap<DimensionId, Dimension>,
) -> Result<(), Failure> {
    let mut numbering = Numbering {
        next_number: first_phony_number(datasets)?,
        must_match_library: !variables.iter().any(VariableAxes::is_partly_scaled),
        doubt: None,
        candidates: scales_by_size(datasets),
        dimensions,
    };
    let mut assigned = vec![Vec::new(); variables.len()];
    for position in subgroups_first(variables) {
        assigned[position] = numbering.assign(&variables[position])?;
    }
    for (variable, ids) in variables.iter_mut().zip(assigned) {
        variable.axes = ids.into_iter().map(Some).collect();
    }
    Ok(())
}

/// What an axis and a dimension must have in common.
#[derive(PartialEq, Eq, Hash)]
struct AxisSize<'a> {
    group: &'a str,
    len: u64,
    is_unlimited: bool,
}

impl<'a> AxisSize<'a> {
    fn of_axis(dataset: &'a DatasetHeader, axis: usize) -> Self {
        let len = dataset.space.dims[axis];
        Self { group: &dataset.prefix, len, is_unlimited: dataset.is_unlimited(axis) }
    }

    /// In NetCDF, an empty dimension is unlimited. So an empty axis of fixed length matches none.
    fn of_dimension(dataset: &'a DatasetHeader, axis: usize) -> Self {
        let size = Self::of_axis(dataset, axis);
        Self { is_unlimited: size.is_unlimited || size.len == 0, ..size }
    }
}

/// New dimensions that exist only if libnetcdf does not skip `dataset`, which depends on its version.
struct Doubt<'a> {
    dataset: &'a DatasetHeader,
    /// All the dimensions of the dataset.
    ids: Vec<DimensionId>,
    /// The number of the first new one.
    first_number: u64,
}

struct Numbering<'a> {
    next_number: u64,
    /// Whether the names must equal those of every version of libnetcdf. They need not in a file with
    /// a partly scaled variable, which no version reads rightly.
    must_match_library: bool,
    doubt: Option<Doubt<'a>>,
    /// The dimensions of each size, in the order in which they were made.
    candidates: HashMap<AxisSize<'a>, Vec<DimensionId>>,
    dimensions: &'a mut HashMap<DimensionId, Dimension>,
}

impl<'a> Numbering<'a> {
    fn assign(&mut self, variable: &VariableAxes<'a>) -> Result<Vec<DimensionId>, Failure> {
        let VariableAxes { dataset, axes } = variable;
        let first_number = self.next_number;
        let mut assigned = Vec::new();
        for (axis, scale) in axes.iter().enumerate() {
            let is_unused =
                |id: &&DimensionId| !assigned.contains(*id) && !axes.contains(&Some(**id));
            let candidates = self.candidates.get(&AxisSize::of_axis(dataset, axis));
            let known = scale.or_else(|| candidates?.iter().find(is_unused).copied());
            assigned.push(known.unwrap_or_else(|| self.add_dimension(dataset, axis)));
        }
        if self.must_match_library {
            self.check_doubt(dataset, &assigned)?;
        }
        if dataset.value_type.is_user_defined() && self.next_number > first_number {
            self.doubt = Some(Doubt { dataset, ids: assigned.clone(), first_number });
        }
        Ok(assigned)
    }

    fn add_dimension(&mut self, dataset: &'a DatasetHeader, axis: usize) -> DimensionId {
        let number = self.next_number;
        self.next_number += 1;
        let id = DimensionId::Phony(number);
        let size = AxisSize::of_dimension(dataset, axis);
        let name = format!("{PHONY_PREFIX}{number}");
        let dimension = Dimension { name, len: size.len as usize, unlimited: size.is_unlimited };
        self.dimensions.insert(id, dimension);
        self.candidates.entry(size).or_default().push(id);
        id
    }

    /// Fails if `dataset` would have other dimensions than `ids` had the doubtful dataset been skipped.
    fn check_doubt(&mut self, dataset: &DatasetHeader, ids: &[DimensionId]) -> Result<(), Failure> {
        let Some(doubt) = &self.doubt else { return Ok(()) };
        let is_new = |id: &DimensionId| matches!(id, DimensionId::Phony(number) if *number >= doubt.first_number);
        if ids == doubt.ids {
            // This dataset would have made the same dimensions, unless it was skipped too.
            if !dataset.value_type.is_user_defined() {
                self.doubt = None;
            }
        } else if ids.iter().any(is_new) {
            return unrecognised(format!(
                "the dimension names of {} depend on whether libnetcdf skips {}",
                dataset.path(),
                doubt.dataset.path()
            ));
        }
        Ok(())
    }
}

fn scales_by_size(datasets: &[DatasetHeader]) -> HashMap<AxisSize<'_>, Vec<DimensionId>> {
    let mut by_size = HashMap::<_, Vec<_>>::default();
    for scale in datasets.iter().filter(|dataset| dataset.defines_dimension()) {
        let mut size = AxisSize::of_dimension(scale, 0);
        // While libnetcdf matches axes, it has not yet measured such a dimension.
        if size.is_unlimited && scale.is_bare_dimension() {
            size.len = 0;
        }
        by_size.entry(size).or_default().push(DimensionId::Scale(scale.address));
    }
    by_size
}

/// A scale has the number that it states, or else the one after the highest so far.
fn first_phony_number(datasets: &[DatasetHeader]) -> Result<u64, Failure> {
    let mut taken = HashSet::default();
    let mut next = 0;
    for scale in datasets.iter().filter(|dataset| dataset.defines_dimension()) {
        let number = scale.attributes.hidden("_Netcdf4Dimid").map_or(Some(next), stated_number);
        match number {
            Some(number) if taken.insert(number) => next = next.max(number + 1),
            _ => return unrecognised(format!("{} has no number of its own", scale.path())),
        }
    }
    Ok(next)
}

fn stated_number(attribute: &Attribute) -> Option<u64> {
    let Attribute::Numbers(dtype, values) = attribute else { return None };
    let [number] = values[..] else { return None };
    let bits = dtype.bits_of(number).filter(|_| *dtype == DType::I32)?;
    (bits < i32::MAX as u64).then_some(bits)
}

/// The positions of `variables`, with those of each group moved behind those of its subgroups.
fn subgroups_first(variables: &[VariableAxes<'_>]) -> Vec<usize> {
    let group_of = |position: usize| &variables[position].dataset.prefix;
    let mut ordered = Vec::new();
    // The variables of the groups that enclose the current one, outermost first.
    let mut waiting: Vec<usize> = Vec::new();
    for position in 0..variables.len() {
        while let Some(&last) = waiting.last()
            && !group_of(position).starts_with(group_of(last))
        {
            let start = waiting.partition_point(|&other| group_of(other) != group_of(last));
            ordered.extend(waiting.drain(start..));
        }
        waiting.push(position);
    }
    ordered.extend(waiting.chunk_by(|&a, &b| group_of(a) == group_of(b)).rev().flatten());
    ordered
}
