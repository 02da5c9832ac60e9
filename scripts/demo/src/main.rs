//! Writes the series that `make demo` times: `ncfeed-demo FOLDER [FILES]`.
//!
//! The temperatures are synthetic, and are stored as ERA5 often is: shuffled and deflated, with a chunk of
//! 4 MB for each hour. Eight files hold 400 MB of values, which is more than a CPU's cache does.

use std::error::Error;
use std::f32::consts::{PI, TAU};
use std::path::{Path, PathBuf};

const DEFAULT_FILES: usize = 8;
const STEPS: usize = 12;
const ROWS: usize = 721;
const COLUMNS: usize = 1440;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let folder = PathBuf::from(arguments.next().ok_or("usage: ncfeed-demo FOLDER [FILES]")?);
    let files = arguments.next().map_or(Ok(DEFAULT_FILES), |count| count.parse())?;

    // The series gets its name only when it is whole.
    let partial = folder.with_extension("partial");
    std::fs::create_dir_all(&partial)?;
    eprintln!("writing {files} files of synthetic temperatures to {}", folder.display());
    for file in 0..files {
        write_file(&partial.join(format!("synthetic_t2m_{file:02}.nc")), file * STEPS)?;
    }
    Ok(std::fs::rename(partial, folder)?)
}

fn write_file(path: &Path, first_hour: usize) -> netcdf::Result<()> {
    let mut file = netcdf::create(path)?;
    file.add_dimension("time", STEPS)?;
    file.add_dimension("lat", ROWS)?;
    file.add_dimension("lon", COLUMNS)?;

    let hours: Vec<i32> = (first_hour..first_hour + STEPS).map(|hour| hour as i32).collect();
    let mut time = file.add_variable::<i32>("time", &["time"])?;
    time.put_attribute("units", "hours since 2020-01-01")?;
    time.put_values(&hours, ..)?;

    let mut temperature = file.add_variable::<f32>("t2m", &["time", "lat", "lon"])?;
    temperature.set_chunking(&[1, ROWS, COLUMNS])?;
    temperature.set_compression(1, true)?;
    temperature.put_attribute("units", "K")?;
    for step in 0..STEPS {
        temperature.put_values(&temperatures(first_hour + step), (step, .., ..))?;
    }
    file.close()
}

/// A warm equator, drifting waves and some noise, in steps of 1/512 K as if unpacked from 16 bits.
fn temperatures(hour: usize) -> Vec<f32> {
    let mut random_state = hour as u32;
    let mut values = Vec::with_capacity(ROWS * COLUMNS);
    for row in 0..ROWS {
        let colatitude = PI * row as f32 / (ROWS - 1) as f32;
        let climate = 250.0 + 45.0 * colatitude.sin();
        let wave_height = 6.0 * (4.0 * colatitude).sin();
        for column in 0..COLUMNS {
            let longitude = TAU * column as f32 / COLUMNS as f32;
            let wave = wave_height * (5.0 * longitude - 0.05 * hour as f32).sin();
            // A linear congruential generator.
            random_state = random_state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            let noise = 0.5 * random_state as f32 / u32::MAX as f32;
            values.push(((climate + wave + noise) * 512.0).round() / 512.0);
        }
    }
    values
}
