//! ESTALE from the system, at any read of a scan or a load, libhdf5's own included.

use std::sync::atomic::Ordering::Relaxed;

use ncfeed::{Channel, Device, Output, Result};

use super::alone_on_the_host;
use super::faults::{FAILURE_ERRNO, READS_TO_A_FAILURE};
use crate::support::{BOTH_PATHS, Folder, Spec, load, numbered, open};

alone_on_the_host!(whichever_read_is_stale_the_values_arrive);

fn whichever_read_is_stale_the_values_arrive(device: Device) {
    FAILURE_ERRNO.store(libc::ESTALE, Relaxed);
    let folder = Folder::new();
    let spec = Spec::at(0..3).deflate(&[1, 4, 8]).coordinate("lat", "lat", &[0.0, 1.0, 2.0, 3.0]);
    let path = spec.write_in(&folder, "a.nc");
    for reader in BOTH_PATHS {
        // A selection by coordinate opens the file once more, between the scan and the load.
        let scan_and_load = || -> Result<Vec<f32>> {
            let channel = Channel::new("v").between("lat", -1.0, 9.0);
            load(&open(&path, reader)?, channel, Output::F32, &device)
        };
        for read in 0.. {
            READS_TO_A_FAILURE.store(read, Relaxed);
            assert_eq!(scan_and_load().unwrap(), numbered(0..3), "read {read} of {reader}");
            if READS_TO_A_FAILURE.swap(-1, Relaxed) >= 0 {
                // The direct path makes the fewest: two for the scan, one to select, and two to load.
                assert!(read >= 5, "the reads did not fail");
                break;
            }
        }
    }
}
