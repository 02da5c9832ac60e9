//! The cost of opening and describing a series grows in proportion to its variables.
//!
//! The cost is counted in allocations, on all threads. So this binary holds a single test.

use std::alloc::System;
use std::path::Path;

use ncfeed::Series;
use netcdf::Options;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// An archive of `sets` sets of two files. Each set has `variables` variables of its own.
#[derive(Clone, Copy, Debug)]
struct Archive {
    is_classic: bool,
    sets: usize,
    variables: usize,
}

impl Archive {
    fn write_file(self, folder: &Path, set: usize, hour: u8) -> netcdf::Result<()> {
        let format = if self.is_classic { Options::_64BIT_OFFSET } else { Options::NETCDF4 };
        let mut file = netcdf::create_with(folder.join(format!("{set}_{hour}.nc")), format)?;
        file.add_dimension("time", 1)?;
        file.add_dimension("x", 2)?;
        file.add_variable::<f64>("time", &["time"])?
            .put_attribute("units", "hours since 2000-01-01")?;
        for variable in 0..self.variables {
            file.add_variable::<f32>(&format!("v{set}_{variable}"), &["time", "x"])?
                .put_attribute("units", "K")?;
        }
        file.enddef()?;
        file.variable_mut("time").unwrap().put_values(&[f64::from(hour)], ..)
    }

    /// The allocations made to open the archive and to describe each variable, as `info` does.
    fn allocations(self) -> usize {
        let folder = tempfile::tempdir().unwrap();
        for set in 0..self.sets {
            for hour in 0..2 {
                self.write_file(folder.path(), set, hour).unwrap();
            }
        }

        let region = Region::new(ALLOCATOR);
        let series = Series::open(folder.path()).unwrap();
        let mut described = 0;
        for variable in series.variables().iter().filter(|variable| variable.is_data()) {
            series.check(variable.name()).unwrap();
            assert_eq!(series.steps(variable.name()).unwrap().len(), 2);
            described += 1;
        }
        assert_eq!(described, self.sets * self.variables);
        region.change().allocations
    }
}

#[test]
fn ten_times_the_variables_allocate_at_most_twelve_times_as_often() {
    for is_classic in [false, true] {
        let one_set = Archive { is_classic, sets: 1, variables: 50 };
        let many_sets = Archive { is_classic, sets: 20, variables: 1 };
        for (small, large) in [
            (one_set, Archive { variables: 500, ..one_set }),
            (many_sets, Archive { sets: 200, ..many_sets }),
        ] {
            let growth = large.allocations() as f64 / small.allocations() as f64;
            assert!(growth <= 12.0, "{large:?} allocates {growth:.1} times as often as {small:?}");
        }
    }
}
