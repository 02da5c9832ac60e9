//! What a dataset has to do with dimension scales: whether it is one, and which are attached to it.

use hdf5_reader::messages::dataspace::UNLIMITED;

use super::failure::{Failure, unrecognised};
use super::objects::DatasetHeader;
use crate::layout::{Attribute, Dimension};

/// How the `NAME` of a scale that is only a dimension starts.
const BARE_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum DimensionId {
    /// The address of a scale.
    Scale(u64),
    /// The `N` of `phony_dim_N`.
    Phony(u64),
}

impl DatasetHeader {
    pub fn is_scale(&self) -> bool {
        matches!(self.attributes.hidden("CLASS"), Some(Attribute::Text(class)) if class == "DIMENSION_SCALE")
    }

    pub fn defines_dimension(&self) -> bool {
        self.is_scale() && !self.space.dims.is_empty()
    }

    pub fn is_bare_dimension(&self) -> bool {
        self.is_scale()
            && matches!(self.attributes.hidden("NAME"), Some(Attribute::Text(name)) if name.starts_with(BARE_DIMENSION))
    }

    pub fn is_unlimited(&self, axis: usize) -> bool {
        self.space.max_dims.as_ref().is_some_and(|max| max[axis] == UNLIMITED)
    }

    pub fn has_axis_with_several_scales(&self) -> bool {
        self.scales.iter().flatten().any(|attached| attached.len() > 1)
    }

    /// The dimension that a scale stands for. An unlimited one starts empty.
    pub fn dimension(&self) -> Option<(DimensionId, Dimension)> {
        let &len = self.space.dims.first().filter(|_| self.is_scale())?;
        let unlimited = len == 0 || self.is_unlimited(0);
        let len = if unlimited { 0 } else { len as usize };
        let dimension = Dimension { name: self.name.clone(), len, unlimited };
        Some((DimensionId::Scale(self.address), dimension))
    }

    /// The scales that count for libnetcdf: the last of each axis, and none if the first axis has none.
    pub fn axis_scales(&self, all: &[Self]) -> Result<Vec<Option<DimensionId>>, Failure> {
        let ndim = self.space.dims.len();
        let with_id = |id| {
            let has_id = |object: &&Self| {
                object.is_scale()
                    && matches!(object.attributes.hidden("_Netcdf4Dimid"), Some(Attribute::Numbers(_, ids)) if ids == &[id])
            };
            all.iter().find(has_id).map(|scale| Some(scale.address))
        };
        let addresses: Option<Vec<Option<u64>>> =
            match (&self.scales, self.attributes.hidden("_Netcdf4Coordinates")) {
                _ if ndim == 0 => Some(Vec::new()),
                _ if ndim == 1 && self.is_scale() => Some(vec![Some(self.address)]),
                (Some(lists), _) if lists.iter().all(|list| list.len() == 1) => {
                    Some(lists.iter().map(|list| Some(list[0])).collect())
                }
                // A scale cannot have scales, so a coordinate of several dimensions numbers them.
                (None, Some(Attribute::Numbers(_, ids))) => {
                    ids.iter().copied().map(with_id).collect()
                }
                (_, Some(_)) => None,
                _ if self.is_scale() => None,
                (Some(lists), None) if lists.first().is_some_and(|first| !first.is_empty()) => {
                    Some(lists.iter().map(|list| list.last().copied()).collect())
                }
                (_, None) => Some(vec![None; ndim]),
            };
        match addresses {
            Some(addresses) if addresses.len() == ndim => {
                Ok(addresses.into_iter().map(|address| address.map(DimensionId::Scale)).collect())
            }
            _ => unrecognised(format!("the dimensions of {} cannot be found", self.path())),
        }
    }
}
