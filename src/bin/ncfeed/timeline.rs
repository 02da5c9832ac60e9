//! What `info` says of a variable's steps and times.

use std::time::Duration;

use ncfeed::Steps;

/// How many gaps or repeats are spelled out for people. JSON has them all.
const LISTED: usize = 3;

pub struct Timeline {
    pub files: usize,
    pub steps: usize,
    pub selected: usize,
    pub undated: usize,
    /// The earliest and the latest time.
    pub span: Option<[String; 2]>,
    pub calendar: Option<&'static str>,
    pub interval: Option<Duration>,
    /// The times on either side of each.
    pub gaps: Vec<[String; 2]>,
    pub repeats: Vec<String>,
    ascends: bool,
}

impl Timeline {
    pub fn new(steps: &Steps, selected: usize) -> Self {
        let times: Vec<_> =
            steps.between(..).into_iter().filter_map(|step| steps.time(step)).collect();
        let show = |step| steps.time(step).map(|time| time.to_string()).unwrap_or_default();
        Self {
            files: steps.paths().len(),
            steps: steps.len(),
            selected,
            undated: steps.len() - times.len(),
            span: times
                .iter()
                .min()
                .zip(times.iter().max())
                .map(|(a, b)| [a, b].map(ToString::to_string)),
            calendar: steps.calendar(),
            interval: steps.interval(),
            gaps: steps
                .gaps()
                .into_iter()
                .map(|(before, after)| [before, after].map(show))
                .collect(),
            repeats: steps.repeats().into_iter().map(show).collect(),
            ascends: times.is_sorted(),
        }
    }

    /// Labels and their lines. `along` says what is stepped along.
    pub fn details(&self, along: &str) -> Vec<(&'static str, String)> {
        let files = if self.files == 1 { "1 file".into() } else { format!("{} files", self.files) };
        let mut steps = format!("{} in {files}, {along}", self.steps);
        if self.selected != self.steps {
            steps += &format!("; {} selected", self.selected);
        }
        let time = self.span.as_ref().zip(self.calendar).map(|([first, last], calendar)| {
            let mut parts = vec![format!("{first} to {last}")];
            parts
                .extend(self.interval.map(|interval| format!("every {}", show_interval(interval))));
            parts.push(format!("{calendar} calendar"));
            parts.extend((!self.ascends).then(|| "not in order".into()));
            parts.extend((self.undated > 0).then(|| format!("unknown for {} steps", self.undated)));
            parts.join(", ")
        });
        let gaps = self.gaps.iter().map(|[before, after]| format!("{before} to {after}"));
        let mut lines = vec![("steps", steps), ("time", time.unwrap_or("unknown".into()))];
        lines.extend(list(gaps).map(|gaps| ("gaps", gaps)));
        lines.extend(list(self.repeats.iter().cloned()).map(|repeats| ("repeats", repeats)));
        lines
    }
}

fn list(items: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let (count, more) = (items.len(), if items.len() > LISTED { ", ..." } else { "" });
    (count > 0)
        .then(|| format!("{count}: {}{more}", items.take(LISTED).collect::<Vec<_>>().join(", ")))
}

fn show_interval(interval: Duration) -> String {
    let seconds = interval.as_secs_f64();
    let units = [("d", 86_400.0), ("h", 3600.0), ("min", 60.0)];
    // The middles of months lie half days apart.
    let fits = |(_, len): &(&str, f64)| {
        seconds % len == 0.0 || (seconds > 10.0 * len && seconds % (len / 2.0) == 0.0)
    };
    let (unit, len) = units.into_iter().find(fits).unwrap_or(("s", 1.0));
    format!("{} {unit}", seconds / len)
}
