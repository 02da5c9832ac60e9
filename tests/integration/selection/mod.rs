//! Selection by nearest value, by label and at stations, in the library and in the command.

#[cfg(feature = "cli")]
mod command;
mod labels;
mod stations;

use std::path::{Path, PathBuf};

use crate::support::Format;

/// A regular global grid of 4 x 8 points with descending latitudes. `v` is numbered.
fn write_globe(folder: &crate::support::Folder) -> PathBuf {
    let longitudes: Vec<f64> = (0..8).map(|column| f64::from(column) * 45.0).collect();
    crate::support::Spec::at(0..2)
        .coordinate("lat", "lat", &[60.0, 20.0, -20.0, -60.0])
        .coordinate("lon", "lon", &longitudes)
        .write_in(folder, "globe.nc")
}

/// One step of `v(time, basin)`, whose values are 0, 1 and so on. Classic files have rows of `char`, which
/// `coordinates` names, and NetCDF-4 files have strings that are named like the dimension.
fn write_basins(path: &Path, format: Format, hour: f64, names: &[&str]) -> PathBuf {
    const ROW_LEN: usize = 20;
    let has_strings = matches!(format, Format::Netcdf4);
    let mut file = format.create(path);
    for (name, len) in [("time", 1), ("basin", names.len()), ("letter", ROW_LEN)] {
        file.add_dimension(name, len).unwrap();
    }
    let mut time = file.add_variable::<f64>("time", &["time"]).unwrap();
    time.put_attribute("units", "hours since 2020-01-01").unwrap();
    let mut v = file.add_variable::<f32>("v", &["time", "basin"]).unwrap();
    v.put_attribute("coordinates", "sector").unwrap();
    match has_strings {
        true => file.add_string_variable("basin", &["basin"]).unwrap(),
        false => file.add_variable::<Letter>("sector", &["basin", "letter"]).unwrap(),
    };
    file.enddef().unwrap();
    file.variable_mut("time").unwrap().put_values(&[hour], ..).unwrap();
    for (index, name) in names.iter().enumerate() {
        file.variable_mut("v").unwrap().put_value(index as f32, [0, index]).unwrap();
        if has_strings {
            file.variable_mut("basin").unwrap().put_string(name, [index]).unwrap();
        } else {
            let row: Vec<Letter> = format!("{name:ROW_LEN$}").bytes().map(Letter).collect();
            file.variable_mut("sector").unwrap().put_values(&row, (index, ..)).unwrap();
        }
    }
    path.into()
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Letter(u8);

// SAFETY: a `char` is one byte, of any value.
unsafe impl netcdf::NcTypeDescriptor for Letter {
    fn type_descriptor() -> netcdf::types::NcVariableType {
        netcdf::types::NcVariableType::Char
    }
}
