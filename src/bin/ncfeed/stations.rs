//! Reads stations from the command line, and from a CSV file.

use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};
use ncfeed::Station;

const NAME_HEADINGS: [&str; 5] = ["name", "station", "station_name", "id", "station_id"];
const LATITUDE_HEADINGS: [&str; 2] = ["lat", "latitude"];
const LONGITUDE_HEADINGS: [&str; 4] = ["lon", "longitude", "long", "lng"];

/// The stations of one file.
#[derive(Clone)]
pub struct StationList(pub Vec<Station>);

/// `[NAME=]LAT,LON`.
pub fn parse_station(text: &str) -> Result<Station, String> {
    let (name, place) = text.rsplit_once('=').map_or((None, text), |(name, at)| (Some(name), at));
    let (latitude, longitude) =
        place.split_once(',').ok_or("expected [NAME=]LAT,LON, such as Vienna=48.2,16.4")?;
    station(name, latitude.trim(), longitude.trim())
}

/// A station without a name is named by its position.
fn station(name: Option<&str>, latitude: &str, longitude: &str) -> Result<Station, String> {
    let degrees = |text: &str, quantity: &str, limit: f64| {
        let number = text.parse::<f64>().ok().filter(|number| number.abs() <= limit);
        number.ok_or_else(|| format!("{text:?} is no {quantity} from -{limit} to {limit}"))
    };
    let name = name.filter(|name| !name.is_empty());
    Ok(Station::new(
        name.map_or_else(|| format!("{latitude},{longitude}"), String::from),
        degrees(latitude, "latitude", 90.0)?,
        degrees(longitude, "longitude", 360.0)?,
    ))
}

/// Reads rows of `name,lat,lon` or `lat,lon`, or of any columns under a header that names those.
pub fn read_stations(path: &str) -> Result<StationList, String> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).trim(Trim::All).comment(Some(b'#'));
    let reader = builder.from_path(Path::new(path)).map_err(|error| error.to_string())?;
    let mut columns = None;
    let mut stations = Vec::new();
    for row in reader.into_records() {
        let row = row.map_err(|error| error.to_string())?;
        if row.iter().all(str::is_empty) {
            continue;
        }
        if columns.is_none() {
            columns = Columns::from_header(&row);
            if columns.is_some() {
                continue;
            }
        }
        let columns = columns.get_or_insert_with(|| Columns::without_header(&row));
        let line = row.position().map_or(0, csv::Position::line);
        stations.push(columns.station(&row).map_err(|problem| format!("line {line}: {problem}"))?);
    }
    if stations.is_empty() {
        return Err("it lists no station".into());
    }
    Ok(StationList(stations))
}

/// The positions of a station's fields in a row.
struct Columns {
    name: Option<usize>,
    latitude: usize,
    longitude: usize,
    /// The number of fields in every row.
    count: usize,
}

impl Columns {
    fn from_header(row: &StringRecord) -> Option<Self> {
        let position = |headings: &[&str]| {
            let is_in =
                |heading: &&str| row.iter().position(|own| own.eq_ignore_ascii_case(heading));
            headings.iter().find_map(is_in)
        };
        Some(Self {
            name: position(&NAME_HEADINGS),
            latitude: position(&LATITUDE_HEADINGS)?,
            longitude: position(&LONGITUDE_HEADINGS)?,
            count: row.len(),
        })
    }

    fn without_header(row: &StringRecord) -> Self {
        match row.len() {
            2 => Self { name: None, latitude: 0, longitude: 1, count: 2 },
            _ => Self { name: Some(0), latitude: 1, longitude: 2, count: 3 },
        }
    }

    fn station(&self, row: &StringRecord) -> Result<Station, String> {
        if row.len() != self.count {
            return Err(format!(
                "it has {} fields, not {}; rows are name,lat,lon unless a header names lat and lon",
                row.len(),
                self.count
            ));
        }
        station(self.name.map(|name| &row[name]), &row[self.latitude], &row[self.longitude])
    }
}
