//! Every deflated variable of real files has the same bits wherever it is inflated.
//!
//! The files are other people's, so they are not in the repository: `$NCFEED_SUITE/corpus` has them.

use ncfeed::{Device, GpuBuffer, Inflate, Output, Result, Series, VariableInfo};

use crate::support::{PATIENCE, with_gpu};

/// All steps, how many chunks were decoded, and how many of those on the device.
fn load(
    series: &Series,
    name: &str,
    output: Output,
    device: &Device,
    inflate: Inflate,
) -> Result<(Vec<u8>, [u64; 2])> {
    let of = GpuBuffer::builder(series).variables([name]).output(output).device(device.clone());
    let steps = series.steps(name)?.len().max(1);
    let buffer = of.inflate(inflate).slots(1).slot_steps(steps).threads(2).build()?;
    let handle = buffer.load_steps(.., 0)?.handle_timeout(PATIENCE)?;
    let bytes = handle.field(name)?.to_bytes()?;
    Ok((bytes, [buffer.metrics().chunks_decoded(), buffer.metrics().chunks_on_device()]))
}

/// How many times each chunk was deflated.
fn deflate_count(variable: &VariableInfo) -> usize {
    variable.filters().iter().filter(|filter| *filter == "deflate").count()
}

fn compare(device: Device) {
    let suite = std::env::var("NCFEED_SUITE").expect("NCFEED_SUITE names no suite");
    let (mut variables, mut chunks, mut by_library) = (0, 0, 0);
    for path in glob::glob(&format!("{suite}/corpus/*/*")).unwrap().map(Result::unwrap) {
        let Ok(series) = Series::open(&path) else { continue };
        for variable in series.variables().into_iter().filter(|own| deflate_count(own) > 0) {
            let (name, place) =
                (variable.name(), format!("{}: {}", path.display(), variable.name()));
            for output in [Output::Raw, Output::F32] {
                let [cpu, gpu] = [(&Device::host(), Inflate::Cpu), (&device, Inflate::Gpu)]
                    .map(|(device, inflate)| load(&series, name, output, device, inflate));
                let (Ok((expected, _)), Ok((actual, [decoded, on_device]))) = (&cpu, &gpu) else {
                    let [cpu, gpu] = [cpu, gpu].map(|own| own.err().map(|error| error.to_string()));
                    assert_eq!(cpu, gpu, "{place}");
                    continue;
                };
                assert!(actual == expected, "{place} differs as {output:?}");
                // The kernel inflates a chunk once, so the CPU takes chunks that were deflated twice.
                let expected_on_device = if deflate_count(&variable) == 1 { *decoded } else { 0 };
                assert_eq!(*on_device, expected_on_device, "{place}");
                if output == Output::Raw {
                    (variables, chunks) = (variables + 1, chunks + on_device);
                    by_library += usize::from(variable.library_reason().is_some());
                }
            }
        }
    }
    println!("{variables} variables, {by_library} of them read by libnetcdf; {chunks} chunks");
    assert!(chunks > 0);
}

#[test]
#[ignore = "needs NCFEED_SUITE"]
fn on_the_host() {
    compare(Device::host());
}

#[test]
#[ignore = "needs NCFEED_SUITE, the `cuda` feature and a GPU"]
fn on_a_gpu() {
    with_gpu(compare);
}
