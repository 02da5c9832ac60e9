//! A classic header that is accepted means what it means to libnetcdf, and does libnetcdf no harm.
#![no_main]

use ncfeed::fuzzing::Probe;
use ncfeed::{Reader, Series, Span};
use ncfeed_fuzz::{Scratch, accepted, heap, series};

/// Inputs of even length are filled up to this, so that mutations need not be spent on data.
const FILE_BYTES: usize = 128 << 10;

libfuzzer_sys::fuzz_target!(init: ncfeed_fuzz::let_dependencies_panic(), |input: &[u8]| {
    if !input.starts_with(b"CDF") {
        return;
    }
    let mut bytes = input.to_vec();
    if input.len().is_multiple_of(2) {
        bytes.extend((input.len()..FILE_BYTES).map(|at| (at % 251) as u8));
    }
    let file = Scratch::new(&bytes);
    let open = |reader| accepted(Probe::open(file.path(), reader));
    let Some(direct) = heap::within(100 * bytes.len() + (64 << 10), || open(Reader::Direct)) else {
        return;
    };
    accepted(Series::open(file.path())).inspect(series::check_round_trip);

    // libnetcdf refuses more, and finds variables by name, which it cuts at a NUL and normalises.
    let variables = direct.variables();
    let is_clear = |name: &str| {
        name.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && variables.iter().filter(|(own, _)| *own == name).count() == 1
    };
    let library = open(Reader::Library).filter(|_| variables.iter().all(|own| is_clear(own.0)));
    let Some(library) = library else { return };
    assert_eq!(variables, library.variables());
    for (index, (name, shape)) in variables.iter().enumerate() {
        let spans = vec![Span::slice(Some(-3), None); shape.len()];
        let [own, other] = [&direct, &library].map(|probe| accepted(probe.read(index, &spans)));
        assert!(other.is_none() || own == other, "{name}: {own:?}, not {other:?}");
    }
});
