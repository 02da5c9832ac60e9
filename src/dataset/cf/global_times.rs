//! What a file's global attributes say about time.

use super::time::{Calendar, Time};

/// One way to state when a file's data start.
enum CoverageStart {
    Attribute(&'static str),
    DateAndTime(&'static str, &'static str),
    /// An attribute of lines such as `Key=value;`, and the key.
    Entry(&'static str, &'static str),
}

/// Those of ACDD, of NASA's Earth Observing System, and of GPM's daily files and granules.
const COVERAGE_STARTS: [CoverageStart; 4] = [
    CoverageStart::Attribute("time_coverage_start"),
    CoverageStart::DateAndTime("RangeBeginningDate", "RangeBeginningTime"),
    CoverageStart::DateAndTime("BeginDate", "BeginTime"),
    CoverageStart::Entry("FileHeader", "StartGranuleDateTime"),
];

/// Where MPAS names the calendar of its `xtime`.
pub(crate) const MPAS_CALENDAR_ATTRIBUTE: &str = "config_calendar_type";

/// Whether [`coverage_start`] needs the global attribute of this name.
pub(crate) fn is_coverage_attribute(name: &str) -> bool {
    COVERAGE_STARTS.iter().any(|start| match *start {
        CoverageStart::Attribute(attribute) | CoverageStart::Entry(attribute, _) => {
            name == attribute
        }
        CoverageStart::DateAndTime(date, time) => name == date || name == time,
    })
}

/// When the data start, in the standard calendar. `attributes` are names with their texts.
pub(crate) fn coverage_start(attributes: &[(String, String)]) -> Option<Time> {
    let text = |name: &str| attributes.iter().find(|(key, _)| key == name).map(|(_, text)| &**text);
    let parse = |text: &str| Calendar::Standard.time_from_text(text);
    COVERAGE_STARTS.iter().find_map(|start| match *start {
        CoverageStart::Attribute(name) => parse(text(name)?),
        CoverageStart::DateAndTime(date, time) => {
            parse(&format!("{} {}", text(date)?, text(time).unwrap_or_default()))
        }
        CoverageStart::Entry(name, key) => {
            let mut entries = text(name)?.split(';').filter_map(|entry| entry.split_once('='));
            parse(entries.find(|(found, _)| found.trim() == key)?.1)
        }
    })
}
