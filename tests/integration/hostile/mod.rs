//! Files that are damaged, claim too much or have odd names, and commands that are cut off.

mod claims;
mod damage;
mod names;
mod outputs;
mod saved;

use std::fs;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use hdf5_reader::checksum::jenkins_lookup3;

#[derive(Clone, Copy)]
enum Cap {
    /// 2 GB. Address space would not do: the allocator reserves some for each core.
    Memory,
    /// So that a loop without end fails its test.
    CpuSeconds(u64),
    FileBytes(u64),
}

fn capped(mut command: Command, caps: &[Cap]) -> Command {
    for &cap in caps {
        let (resource, most) = match cap {
            Cap::Memory => (libc::RLIMIT_DATA, 2_000_000_000),
            Cap::CpuSeconds(seconds) => (libc::RLIMIT_CPU, seconds),
            Cap::FileBytes(bytes) => (libc::RLIMIT_FSIZE, bytes),
        };
        let limit = libc::rlimit { rlim_cur: most, rlim_max: most };
        // SAFETY: the call is safe between fork and exec.
        unsafe {
            command.pre_exec(move || match libc::setrlimit(resource, &limit) {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            })
        };
    }
    command
}

/// Writes `new` at `offset` from the first `mark`. An HDF5 object header around it keeps a right
/// checksum, as if a program had written it so.
fn patch(path: &Path, mark: &[u8], offset: usize, new: &[u8]) {
    let mut bytes = fs::read(path).unwrap();
    let at = offset + bytes.windows(mark.len()).position(|found| found == mark).unwrap();
    let start = bytes[..at].windows(4).rposition(|found| found == b"OHDR" || found == b"OCHK");
    let header = start.map(|start| {
        let is_end =
            |&end: &usize| bytes[end..][..4] == jenkins_lookup3(&bytes[start..end]).to_le_bytes();
        start..(at..bytes.len()).find(is_end).unwrap()
    });
    bytes[at..][..new.len()].copy_from_slice(new);
    if let Some(header) = header {
        let checksum = jenkins_lookup3(&bytes[header.clone()]);
        bytes[header.end..][..4].copy_from_slice(&checksum.to_le_bytes());
    }
    fs::write(path, bytes).unwrap();
}

/// A NetCDF-4 file whose `v(time, lat, lon)` was never written, and so takes no space.
fn unwritten(path: &Path, shape: [usize; 3], chunks: [usize; 3]) -> netcdf::FileMut {
    let (mut file, names) = (netcdf::create(path).unwrap(), ["time", "lat", "lon"]);
    for (name, len) in names.into_iter().zip(shape) {
        file.add_dimension(name, len).unwrap();
    }
    file.add_variable::<f32>("v", &names).unwrap().set_chunking(&chunks).unwrap();
    file
}
