//! Turns each [`Forcing`] into the tables and coefficients that the forcing kernel takes.

use std::f64::consts::{PI, TAU};

use crate::dataset::{Geographic, GridAngles, TimePhase};
use crate::frames::errors::steps_have_no_times;
use crate::frames::sample::plan::{PartContent, StackPlan};
use crate::frames::stack::Forcing;
use crate::ops::forcing::{AngleTable, ForcingGrid, Harmonic};
use crate::{Device, Result};

/// The coefficients of one plane, as in [`ForcingPlane`](crate::ops::forcing::ForcingPlane).
pub(super) struct Coefficients {
    pub latitude: Harmonic,
    pub longitude: Harmonic,
}

impl Forcing {
    fn needs_latitude(self) -> bool {
        matches!(self, Self::CosZenith | Self::SinLatitude | Self::CosLatitude)
    }

    fn needs_longitude(self) -> bool {
        !matches!(
            self,
            Self::SinTimeOfYear | Self::CosTimeOfYear | Self::SinLatitude | Self::CosLatitude
        )
    }

    fn needs_time(self) -> bool {
        !matches!(
            self,
            Self::SinLatitude | Self::CosLatitude | Self::SinLongitude | Self::CosLongitude
        )
    }

    /// Without a time, a forcing that needs one is NaN.
    pub(super) fn coefficients(self, phase: Option<TimePhase>) -> Coefficients {
        let phase = phase.unwrap_or(TimePhase {
            day_fraction: f64::NAN,
            year_fraction: f64::NAN,
            days_since_j2000: f64::NAN,
        });
        let zonal = |longitude| Coefficients { latitude: Harmonic::ONE, longitude };
        let uniform = |constant| zonal(Harmonic { constant, ..Harmonic::default() });
        let meridional = |latitude| Coefficients { latitude, longitude: Harmonic::ONE };
        match self {
            Self::CosZenith => {
                let sun = Sun::at(phase);
                let (sin, cos) = sun.declination.sin_cos();
                let latitude = Harmonic { sin, cos, constant: 0.0 };
                Coefficients { latitude, longitude: cosine_after(sun.greenwich_hour_angle) }
            }
            Self::SinTimeOfDay => zonal(sine_after(TAU * phase.day_fraction)),
            Self::CosTimeOfDay => zonal(cosine_after(TAU * phase.day_fraction)),
            Self::SinTimeOfYear => uniform((TAU * phase.year_fraction).sin()),
            Self::CosTimeOfYear => uniform((TAU * phase.year_fraction).cos()),
            Self::SinLatitude => meridional(sine_after(0.0)),
            Self::CosLatitude => meridional(cosine_after(0.0)),
            Self::SinLongitude => zonal(sine_after(0.0)),
            Self::CosLongitude => zonal(cosine_after(0.0)),
        }
    }
}

/// `sin(shift + x)`, in terms of `sin x` and `cos x`.
fn sine_after(shift: f64) -> Harmonic {
    Harmonic { sin: shift.cos(), cos: shift.sin(), constant: 0.0 }
}

/// `cos(shift + x)`, likewise.
fn cosine_after(shift: f64) -> Harmonic {
    Harmonic { sin: -shift.sin(), cos: shift.cos(), constant: 0.0 }
}

/// The sun's place, in radians.
struct Sun {
    declination: f64,
    greenwich_hour_angle: f64,
}

impl Sun {
    /// The Astronomical Almanac's low-precision formulas, which are good to 0.01° from 1950 to 2050.
    fn at(phase: TimePhase) -> Self {
        let days = phase.days_since_j2000;
        let mean_longitude = (280.460 + 0.985_647_4 * days).to_radians();
        let mean_anomaly = (357.528 + 0.985_600_3 * days).to_radians();
        let equation_of_centre = 1.915 * mean_anomaly.sin() + 0.020 * (2.0 * mean_anomaly).sin();
        let (sin_longitude, cos_longitude) =
            (mean_longitude + equation_of_centre.to_radians()).sin_cos();
        let obliquity = (23.439 - 4e-7 * days).to_radians();
        let right_ascension = (obliquity.cos() * sin_longitude).atan2(cos_longitude);
        let equation_of_time = mean_longitude - right_ascension;
        Self {
            declination: (obliquity.sin() * sin_longitude).asin(),
            greenwich_hour_angle: TAU * phase.day_fraction - PI + equation_of_time,
        }
    }
}

/// The coordinates that a stack's forcings need, read from its files.
pub(crate) struct ForcingAngles {
    latitudes: GridAngles,
    longitudes: GridAngles,
}

impl ForcingAngles {
    /// `None` for a stack without forcings.
    pub fn read(stack: &StackPlan) -> Result<Option<Self>> {
        let forcings = stack.parts.iter().filter_map(|part| match part.content {
            PartContent::Forcing(forcing) => Some(forcing),
            PartContent::Variable(_) => None,
        });
        let forcings: Vec<Forcing> = forcings.collect();
        if forcings.is_empty() {
            return Ok(None);
        }
        let steps = &stack.forcing_steps.channel.steps;
        if forcings.iter().copied().any(Forcing::needs_time)
            && steps.calendar().is_none()
            && !steps.is_empty()
        {
            return Err(steps_have_no_times(steps));
        }
        let angles = |coordinate, is_needed_by: fn(Forcing) -> bool| match forcings
            .iter()
            .copied()
            .any(is_needed_by)
        {
            true => stack.grid_channel.angles(coordinate, &stack.grid),
            false => Ok(GridAngles { radians: vec![0.0], strides: Vec::new() }),
        };
        Ok(Some(Self {
            latitudes: angles(Geographic::Latitude, Forcing::needs_latitude)?,
            longitudes: angles(Geographic::Longitude, Forcing::needs_longitude)?,
        }))
    }

    /// What the tables take on the device.
    pub fn device_bytes(&self) -> usize {
        (self.latitudes.radians.len() + self.longitudes.radians.len()) * size_of::<[f64; 2]>()
    }

    pub(super) fn upload(&self, stack: &StackPlan, device: &Device) -> Result<ForcingGrid> {
        let table = |angles: &GridAngles| {
            AngleTable::new(device, &angles.radians, rows_and_columns(&angles.strides, 0))
        };
        let grid_shape: Vec<usize> = stack.grid.iter().map(|dimension| dimension.len()).collect();
        Ok(ForcingGrid {
            latitudes: table(&self.latitudes)?,
            longitudes: table(&self.longitudes)?,
            grid_shape: rows_and_columns(&grid_shape, 1),
            crop_shape: rows_and_columns(&stack.crop_shape, 1),
            dtype: stack.dtype,
            sentinel: stack.sentinel.unwrap_or(stack.dtype.nan_bits()),
        })
    }
}

/// The kernels know only grids of two dimensions. A grid with fewer is filled up with `absent` in front.
pub(super) fn rows_and_columns<T: Copy>(by_axis: &[T], absent: T) -> [T; 2] {
    let mut filled = [absent; 2];
    filled[2 - by_axis.len()..].copy_from_slice(by_axis);
    filled
}
