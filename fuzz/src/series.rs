//! Asks a series all that `ncfeed info` does.

use ncfeed::Series;

use crate::accepted;

/// The answers, as text.
pub fn describe(series: &Series) -> String {
    let mut answers = format!("{series:?} {:?}", series.formats());
    for variable in series.variables().iter().take(16) {
        let attributes = variable.attributes();
        let numbers: Vec<_> = attributes.names().map(|name| attributes.numbers(name)).collect();
        answers += &format!("{:?} {:?} {numbers:?}", variable.name(), variable.shape());
        answers += &format!("{:?}", accepted(series.check(variable.name())));
        let Some(steps) = accepted(series.steps(variable.name())) else { continue };
        let times: Vec<_> = (0..steps.len().min(8)).flat_map(|step| steps.time(step)).collect();
        for &time in &times {
            assert_eq!(steps.at(time).and_then(|step| steps.time(step)), Some(time));
        }
        answers += &format!("{times:?} {:?} {:?}", steps.interval(), steps.gaps().len());
    }
    answers
}

/// A series that was scanned is restored, and tells the same.
pub fn check_round_trip(series: &Series) {
    assert_eq!(describe(&Series::from_bytes(&series.to_bytes()).unwrap()), describe(series));
}
