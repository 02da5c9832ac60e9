//! The summary of a variable's steps and times that `info` prints.

use std::path::PathBuf;
use std::time::Duration;

use ncfeed::{Steps, Time};

/// The number of gaps or repeats that the text output lists. The JSON output lists all.
const MAX_LISTED: usize = 3;

/// The earliest and the latest time, formatted.
pub struct TimeSpan {
    pub first: String,
    pub last: String,
}

pub struct Timeline {
    pub files: usize,
    pub first_path: Option<PathBuf>,
    pub steps: usize,
    pub selected: usize,
    pub without_time: usize,
    pub span: Option<TimeSpan>,
    pub calendar: Option<&'static str>,
    pub interval: Option<Duration>,
    /// The times before and after each gap.
    pub gaps: Vec<[String; 2]>,
    pub repeats: Vec<String>,
    is_ascending: bool,
    is_evenly_spaced: bool,
}

impl Timeline {
    pub fn new(steps: &Steps, selected: usize) -> Self {
        let times: Vec<_> =
            steps.between(..).into_iter().filter_map(|step| steps.time(step)).collect();
        let format_time = |step| steps.time(step).map(|time| time.to_string()).unwrap_or_default();
        Self {
            files: steps.paths().len(),
            first_path: steps.path(0).map(Into::into),
            steps: steps.len(),
            selected,
            without_time: steps.len() - times.len(),
            span: times
                .iter()
                .min()
                .zip(times.iter().max())
                .map(|(first, last)| TimeSpan { first: first.to_string(), last: last.to_string() }),
            calendar: steps.calendar(),
            interval: steps.interval(),
            gaps: steps
                .gaps()
                .into_iter()
                .map(|(before, after)| [before, after].map(format_time))
                .collect(),
            repeats: steps.repeats().into_iter().map(format_time).collect(),
            is_ascending: times.is_sorted(),
            is_evenly_spaced: is_evenly_spaced(steps, &times),
        }
    }

    /// The lines to print, each as a label and a text. `stepping` describes the step dimension.
    pub fn details(&self, stepping: &str) -> Vec<(&'static str, String)> {
        let files = if self.files == 1 { "1 file".into() } else { format!("{} files", self.files) };
        let mut steps = format!("{} in {files}, {stepping}", self.steps);
        if self.selected != self.steps {
            steps += &format!("; {} selected", self.selected);
        }
        let time =
            self.span.as_ref().zip(self.calendar).map(|(TimeSpan { first, last }, calendar)| {
                let mut parts = vec![format!("{first} to {last}")];
                let every = if self.is_evenly_spaced { "every" } else { "about every" };
                parts.extend(
                    self.interval.map(|interval| format!("{every} {}", format_interval(interval))),
                );
                parts.push(format!("{calendar} calendar"));
                parts.extend((!self.is_ascending).then(|| "not in order".into()));
                parts.extend(
                    (self.without_time > 0)
                        .then(|| format!("unknown for {} steps", self.without_time)),
                );
                parts.join(", ")
            });
        let gaps = self.gaps.iter().map(|[before, after]| format!("{before} to {after}"));
        let mut lines = vec![("steps", steps), ("time", time.unwrap_or("unknown".into()))];
        lines.extend(format_list(gaps).map(|gaps| ("gaps", gaps)));
        lines.extend(format_list(self.repeats.iter().cloned()).map(|repeats| ("repeats", repeats)));
        lines
    }
}

fn format_list(items: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let count = items.len();
    let more = if count > MAX_LISTED { ", ..." } else { "" };
    (count > 0).then(|| {
        format!("{count}: {}{more}", items.take(MAX_LISTED).collect::<Vec<_>>().join(", "))
    })
}

/// Whether each distance between times is within 1% of a multiple of the interval. Months are not.
fn is_evenly_spaced(steps: &Steps, times: &[Time]) -> bool {
    let (Some(calendar), Some(interval)) = (steps.calendar(), steps.interval()) else {
        return true;
    };
    let distances =
        times.windows(2).filter_map(|pair| Time::seconds_between(calendar, pair[0], pair[1]).ok());
    let mut intervals = distances.map(|seconds| seconds / interval.as_secs_f64());
    !intervals.any(|count| (count - count.round()).abs() > 0.01)
}

fn format_interval(interval: Duration) -> String {
    let seconds = interval.as_secs_f64();
    let units = [("d", 86_400.0), ("h", 3600.0), ("min", 60.0)];
    // Allow half units in long intervals: mid-month times are a multiple of half a day apart.
    let divides_evenly = |(_, unit_seconds): &(&str, f64)| {
        seconds % unit_seconds == 0.0
            || (seconds > 10.0 * unit_seconds && seconds % (unit_seconds / 2.0) == 0.0)
    };
    let (unit, unit_seconds) = units.into_iter().find(divides_evenly).unwrap_or(("s", 1.0));
    format!("{} {unit}", seconds / unit_seconds)
}
