//! A named place, and the cell of a grid that stands for it.

/// The name of the dimension that [`Channel::stations`](crate::Channel::stations) gives a frame.
pub(super) const STATION_DIMENSION: &str = "station";

/// A named place on the Earth.
#[derive(Debug, Clone, PartialEq)]
pub struct Station {
    name: String,
    latitude: f64,
    longitude: f64,
}

impl Station {
    /// The position is in degrees north and east. The longitude may run from -180 or from 0.
    pub fn new(name: impl Into<String>, latitude: f64, longitude: f64) -> Self {
        Self { name: name.into(), latitude, longitude }
    }

    /// The station's name, which need not be unique.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// In degrees north.
    pub fn latitude(&self) -> f64 {
        self.latitude
    }

    /// In degrees east.
    pub fn longitude(&self) -> f64 {
        self.longitude
    }
}

/// The cell of a grid whose values are delivered for a [`Station`].
#[derive(Debug, Clone, PartialEq)]
pub struct StationCell {
    pub(super) station: Station,
    pub(super) latitude: f64,
    pub(super) longitude: f64,
    pub(super) distance_km: f64,
}

impl StationCell {
    /// The station, as it was given.
    pub fn station(&self) -> &Station {
        &self.station
    }

    /// Of the cell's centre, in degrees north.
    pub fn latitude(&self) -> f64 {
        self.latitude
    }

    /// Of the cell's centre, in degrees east as the file counts them.
    pub fn longitude(&self) -> f64 {
        self.longitude
    }

    /// From the station to the cell's centre, along a great circle.
    pub fn distance_km(&self) -> f64 {
        self.distance_km
    }
}
