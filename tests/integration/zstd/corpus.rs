//! Every variable of real files comes back from libzstd's frames of it, with and without shuffle.
//!
//! The files are other people's, so they are not in the repository: `$NCFEED_SUITE/corpus` has them.

use ncfeed::{Device, GpuBuffer, Output, Result, Series};

use super::frames::{LEVELS, compress, shuffle};
use crate::support::streams::{Kernel, on_gpu, through_the_shim};
use crate::support::{PATIENCE, with_gpu};

/// The stored values of each variable that ncfeed can load, without and with shuffle, cut to `max_bytes`.
fn variables(max_bytes: usize) -> Vec<Vec<u8>> {
    let suite = std::env::var("NCFEED_SUITE").expect("NCFEED_SUITE names no suite");
    let mut variables = Vec::new();
    for path in glob::glob(&format!("{suite}/corpus/**/*")).unwrap().map(Result::unwrap) {
        let Some(series) =
            Some(&path).filter(|path| path.is_file()).and_then(|path| Series::open(path).ok())
        else {
            continue;
        };
        for variable in series.variables() {
            let Ok((mut bytes, width)) = stored_values(&series, variable.name()) else { continue };
            bytes.truncate(max_bytes);
            variables.extend(
                [shuffle(&bytes, width), bytes].into_iter().filter(|bytes| !bytes.is_empty()),
            );
        }
    }
    assert!(!variables.is_empty());
    variables
}

/// With the width of an element.
fn stored_values(series: &Series, name: &str) -> Result<(Vec<u8>, usize)> {
    let builder = GpuBuffer::builder(series).variables([name]).output(Output::Raw);
    let steps = series.steps(name)?.len().max(1);
    let buffer = builder.device(Device::host()).slots(1).slot_steps(steps).threads(1).build()?;
    let handle = buffer.load_steps(.., 0)?.handle_timeout(PATIENCE)?;
    let field = handle.field(name)?;
    Ok((field.to_bytes()?, field.dtype().size()))
}

/// `level_of` takes a variable's number.
fn assert_come_back(
    kernel: Kernel<'_>,
    variables: &[Vec<u8>],
    level_of: impl Fn(usize) -> i32 + Sync,
) {
    let threads = std::thread::available_parallelism().unwrap().get();
    let mut chunks: Vec<_> = std::thread::scope(|scope| {
        let level_of = &level_of;
        let share = |thread| {
            let numbers = (thread..variables.len()).step_by(threads);
            scope.spawn(move || {
                Vec::from_iter(
                    numbers.map(|number| (number, compress(&variables[number], level_of(number)))),
                )
            })
        };
        let shares: Vec<_> = (0..threads).map(share).collect();
        shares.into_iter().flat_map(|share| share.join().unwrap()).collect()
    });
    chunks.sort_by_key(|&(number, _)| number);
    let chunks: Vec<_> = chunks.into_iter().map(|(_, chunk)| chunk).collect();
    for (number, (actual, expected)) in kernel(&chunks).iter().zip(variables).enumerate() {
        let place = format!("variable {number} at level {}", level_of(number));
        assert!(actual.as_ref() == Some(expected), "{place}: accepted {}", actual.is_some());
    }
}

/// The CPU runs the kernel slowly, so it takes the start of each variable, at one level.
#[test]
#[ignore = "needs NCFEED_SUITE"]
fn on_the_host() {
    let levels = Vec::from_iter(LEVELS);
    assert_come_back(&through_the_shim, &variables(160 << 10), |number| {
        levels[number % levels.len()]
    });
}

#[test]
#[ignore = "needs NCFEED_SUITE, the `cuda` feature and a GPU"]
fn on_a_gpu() {
    with_gpu(|gpu| {
        on_gpu(&gpu, |kernel| {
            let variables = variables(usize::MAX);
            LEVELS.for_each(|level| assert_come_back(kernel, &variables, |_| level));
            let bytes: usize = variables.iter().map(Vec::len).sum();
            println!("{} variables, {} bytes", variables.len() / 2, bytes / 2);
        })
    });
}
