//! Warns of windows whose frames are not evenly spaced in time.

use super::order::windows::Windows;
use crate::Steps;

/// Two neighbours among the chosen steps, the second of which does not follow on from the first.
#[derive(Clone, Copy)]
struct Break {
    /// The index of `to` among the chosen steps.
    position: usize,
    from: usize,
    to: usize,
}

/// Logs one warning that counts the windows which `skip_gaps` would leave out.
pub(super) fn warn_of_uneven_windows(steps: &Steps, chosen: &[usize], windows: &Windows) {
    if windows.shape.skips_gaps || windows.shape.reach() == 0 || windows.len() == 0 {
        return;
    }
    let positions = steps.breaks(chosen).unwrap_or_default();
    let breaks = positions.into_iter().map(|position| Break {
        position,
        from: chosen[position - 1],
        to: chosen[position],
    });
    let (reversals, gaps): (Vec<Break>, Vec<Break>) =
        breaks.partition(|at| at.runs_backwards(steps));

    let skip_advice = "skip_gaps leaves them out";
    let reversal_advice = if reversals.iter().any(|at| at.reaches_repeated_time(steps))
        && steps.forecast_starts().is_empty()
    {
        "open the series with drop_repeats to keep one step for each time, or leave them out with \
         skip_gaps"
    } else {
        skip_advice
    };
    let describe = |breaks: &[Break], fault: &str, advice: &str| {
        let mut crossed = crossed_breaks(breaks, windows);
        let first = crossed.next()?;
        Some(format!(
            "{} of {} windows {fault}, first from {} to {}; {advice}",
            1 + crossed.count(),
            windows.len(),
            describe_step(steps, first.from),
            describe_step(steps, first.to),
        ))
    };
    let sentences = [
        describe(&gaps, "cross a gap in time", skip_advice),
        describe(&reversals, "run backwards or repeat a time", reversal_advice),
    ];
    let sentences: Vec<String> = sentences.into_iter().flatten().collect();
    if !sentences.is_empty() {
        log::warn!("{}", sentences.join(". "));
    }
}

/// For each window that crosses any of `breaks`, the first that it crosses.
fn crossed_breaks(breaks: &[Break], windows: &Windows) -> impl Iterator<Item = Break> {
    (0..windows.len()).filter_map(move |window| {
        let start = windows.start(window);
        let next_break = breaks.get(breaks.partition_point(|at| at.position <= start))?;
        (next_break.position <= start + windows.shape.reach()).then_some(*next_break)
    })
}

fn describe_step(steps: &Steps, step: usize) -> String {
    match steps.time(step) {
        Some(time) => format!("step {step} at {time}"),
        None => format!("step {step}, which has no time"),
    }
}

impl Break {
    /// Whether time stands still here, or goes back in the order of the series' steps.
    fn runs_backwards(&self, steps: &Steps) -> bool {
        let earlier = steps.time(self.from.min(self.to));
        let later = steps.time(self.from.max(self.to));
        earlier.zip(later).is_some_and(|(earlier, later)| later <= earlier)
    }

    /// Whether an earlier step of the series has the same time as the later of the two steps.
    fn reaches_repeated_time(&self, steps: &Steps) -> bool {
        let step = self.from.max(self.to);
        steps.time(step).is_some_and(|time| steps.at(time) != Some(step))
    }
}
