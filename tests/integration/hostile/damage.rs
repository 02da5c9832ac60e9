//! Changes bytes of the repository's own files, and cuts them short.
//!
//! `NCFEED_DAMAGE` sets how many damaged copies are made of each file.

use std::fs;
use std::path::{Path, PathBuf};

use ncfeed::{Device, Error, Frames, Output, Reader, Result, Series, Span};

use super::{Cap, capped};
use crate::support::{Folder, Random, assert_refused, open};

const IN_CHILD: &str = "NCFEED_DAMAGE_CHILD";
/// What HDF5's structures start with.
const SIGNATURES: [&[u8]; 14] = [
    b"TREE", b"OHDR", b"OCHK", b"GCOL", b"HEAP", b"SNOD", b"FRHP", b"FHDB", b"BTHD", b"BTLF",
    b"FAHD", b"FADB", b"EAHD", b"EAIB",
];

/// It runs in a process of its own, where a huge allocation fails and an endless loop is ended.
#[test]
fn damaged_files_give_values_or_an_error_that_names_them() {
    let copies = std::env::var("NCFEED_DAMAGE").map_or(20, |own| own.parse().unwrap());
    if std::env::var_os(IN_CHILD).is_some() {
        return originals().iter().for_each(|original| damage(original, copies));
    }
    let mut child = crate::support::child::program(std::env::current_exe().unwrap());
    child
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .env(IN_CHILD, "1");
    let output = capped(child, &[Cap::Memory, Cap::CpuSeconds(60 + 4 * copies)]).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|own| String::from_utf8_lossy(own));
    assert!(
        output.status.success(),
        "{}, at {:?}: {stderr}",
        output.status,
        stdout.lines().rfind(|line| line.contains("trying"))
    );
    let tallies: Vec<_> = stdout.lines().filter(|line| line.contains("refused")).collect();
    assert_eq!(tallies.len(), originals().len());
    println!("{}\n{stderr}", tallies.join("\n"));
}

#[test]
fn damage_on_which_libhdf5_would_crash_is_found_first() {
    let (folder, sound) = (Folder::new(), fs::read("tests/fixtures/plain.h5").unwrap());
    for (at, byte, words) in [(825, 0, "do not fit its rank"), (893, 127, "32514 bytes")] {
        let mut bytes = sound.clone();
        bytes[at] = byte;
        fs::write(folder.join("bent.nc"), bytes).unwrap();
        assert_refused(Series::open(folder.path()), &["bent.nc: damaged", words]);
    }
}

fn originals() -> Vec<PathBuf> {
    let patterns = [
        "data/*/*.nc*",
        "tests/fixtures/*.nc",
        "tests/fixtures/*.h5",
        "tests/fixtures/kinds/[st]*.nc",
    ];
    patterns.iter().flat_map(|pattern| glob::glob(pattern).unwrap()).map(Result::unwrap).collect()
}

fn damage(original: &Path, copies: u64) {
    let (folder, sound) = (Folder::new(), fs::read(original).unwrap());
    let (path, mut random) = (folder.join("bent.nc"), Random(sound.len() as u64));
    let starts = (0..sound.len() - 4)
        .filter(|&at| sound[at].is_ascii_uppercase() && SIGNATURES.contains(&&sound[at..][..4]));
    let starts: Vec<usize> = starts.chain([0]).collect();
    // Every value of these is under a checksum, as is all that says how to decode it.
    let is_checked = original.starts_with("data/storm");
    let expected = read_all(original);
    let (mut refused, mut given) = (0, 0);
    for copy in 0..copies {
        let (bytes, what) = match copy % 5 {
            0 => cut(&sound, &mut random),
            _ => changed(&sound, &starts, &mut random),
        };
        println!("trying {}, {what}", original.display());
        fs::write(&path, &bytes).unwrap();
        let outcomes = read_all(&path);
        for (name, outcome) in &outcomes {
            let before = expected.iter().find(|(own, _)| own == name).map(|(_, own)| own);
            match (outcome, before) {
                (Err(error), _) => assert_blames(error, &path),
                _ if bytes.len() < sound.len() => panic!("{name} is read from a file that was cut"),
                (Ok(values), Some(Ok(before)))
                    if is_checked && ["T", "U", "V"].contains(&&**name) =>
                {
                    // The last entries of a leaf of the index can be lost unseen.
                    let is_right = |(own, before): (&f32, &f32)| own == before || own.is_nan();
                    assert!(values.iter().zip(before).all(is_right), "{name} has a wrong value");
                    assert_eq!(values.len(), before.len());
                }
                _ => {}
            }
        }
        if bytes.len() == sound.len() {
            refused += usize::from(outcomes.iter().any(|(_, outcome)| outcome.is_err()));
            given += usize::from(outcomes.iter().any(|(_, outcome)| outcome.is_ok()));
        }

        if let Err(error @ (Error::Damaged { .. } | Error::Truncated { .. })) =
            open(&path, Reader::Direct)
        {
            for reader in [Reader::Auto, Reader::Library] {
                assert_eq!(open(&path, reader).unwrap_err().to_string(), error.to_string());
            }
        }
    }
    let tally = format!("{refused} changed copies refused, {given} read, each at least in part");
    assert!(refused > 0 && given > 0, "{tally}");
    println!("{}: {tally}", original.display());
}

fn cut(sound: &[u8], random: &mut Random) -> (Vec<u8>, String) {
    let within = [sound.len(), 2000][random.below(2)];
    let len = random.below(within);
    (sound[..len].into(), format!("cut to {len} bytes"))
}

/// Most changes are near one of `starts`, since most of a file is data.
fn changed(sound: &[u8], starts: &[usize], random: &mut Random) -> (Vec<u8>, String) {
    let (mut bytes, mut what) = (sound.to_vec(), "with".to_owned());
    for _ in 0..[1, 1, 2, 4][random.below(4)] {
        let reach = [48, 200, 1000, sound.len()][random.below(4)];
        let at = (starts[random.below(starts.len())] + random.below(reach)) % sound.len();
        let choices = [bytes[at] ^ 1 << random.below(8), random.below(256) as u8, 0, 0xff];
        bytes[at] = choices[random.below(4)];
        what += &format!(" byte {at} set to {}", bytes[at]);
    }
    (bytes, what)
}

fn assert_blames(error: &Error, path: &Path) {
    let is_ours = matches!(error, Error::Panicked { .. } | Error::OutOfMemory { .. });
    assert!(!is_ours && error.to_string().contains(path.to_str().unwrap()), "{error}");
}

/// The values of each variable, or one error for the file.
fn read_all(path: &Path) -> Vec<(String, Result<Vec<f32>>)> {
    let series = match open(path, Reader::Auto) {
        Ok(series) => series,
        Err(error) => return vec![(String::new(), Err(error))],
    };
    let names = series.variables().into_iter().map(|variable| variable.name().to_owned());
    names.map(|name| (name.clone(), read(&series, &name))).collect()
}

/// The last steps, which are enough to walk a chunk index.
fn read(series: &Series, name: &str) -> Result<Vec<f32>> {
    let builder = Frames::builder(series).variables([name]).output(Output::F32);
    let builder = builder.steps(Span::slice(Some(-2), None)).memory(64 << 20);
    let mut values = Vec::new();
    for window in builder.device(Device::host()).threads(1).build()? {
        values.extend(window?[0].fields().next().unwrap().to_vec::<f32>()?);
    }
    Ok(values)
}
