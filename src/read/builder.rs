//! [`ReadBuilder`]: the options of a read, and the steps that they choose.

use std::ops::RangeBounds;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::context::{Context, KnownVariable};
use super::queue::{self, Request};
use super::values::Values;
use crate::dataset::{CheckedVariable, OutputOptions};
use crate::error::check_count;
use crate::frames::{Periods, StepSelection, steps_have_no_times};
use crate::store::{CancelFlag, retry};
use crate::util::cores::MAX_THREADS;
use crate::{Channel, Error, Output, Result, Series, Span, Time};

/// Options for [`Series::read`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ReadBuilder {
    series: Series,
    channel: Channel,
    steps: StepSelection,
    periods: Periods,
    output: Output,
    sentinel: Option<f64>,
    threads: Option<usize>,
    cancel: CancelFlag,
}

impl Series {
    /// Reads a variable, or the region of a [`Channel`], as one array in host memory.
    ///
    /// The first read of a variable checks its files. The series keeps that result and the chunk indexes, so
    /// later reads cost little more than their values. Any number of threads may read at once.
    ///
    /// ```
    /// use ncfeed::{Channel, Series, Time};
    ///
    /// let series = Series::open("data/storm")?;
    /// let channel = Channel::new("T").at("lev", [500.0]);
    /// let values = series.read(channel).times(Time::period("2020-08-02")?).load()?;
    /// assert_eq!(values.shape(), [8, 1, 37, 48]); // time, lev, lat, lon
    /// assert_eq!(values.as_slice::<f32>()?.len(), 8 * 37 * 48);
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn read(&self, channel: impl Into<Channel>) -> ReadBuilder {
        ReadBuilder {
            series: self.clone(),
            channel: channel.into(),
            steps: StepSelection::Span((..).into()),
            periods: Periods::default(),
            output: Output::F32,
            sentinel: None,
            threads: None,
            cancel: CancelFlag::default(),
        }
    }
}

impl ReadBuilder {
    /// Chooses a range of steps, with a stride. All by default.
    pub fn steps(self, steps: impl Into<Span>) -> Self {
        Self { steps: StepSelection::Span(steps.into()), ..self }
    }

    /// Chooses these steps in this order, in place of a range. Steps may repeat.
    pub fn step_list(self, steps: impl IntoIterator<Item = usize>) -> Self {
        Self { steps: StepSelection::List(steps.into_iter().collect()), ..self }
    }

    /// Keeps only the chosen steps whose times lie in a range. It is an error if none does.
    pub fn times(self, times: impl RangeBounds<Time>) -> Self {
        self.periods([times])
    }

    /// Keeps only the chosen steps whose times lie in any of several ranges, in place of [`Self::times`].
    pub fn periods(self, periods: impl IntoIterator<Item = impl RangeBounds<Time>>) -> Self {
        Self { periods: Periods::new(periods), ..self }
    }

    /// The type of the values. [`Output::F32`] by default.
    pub fn output(self, output: Output) -> Self {
        Self { output, ..self }
    }

    /// What missing values become, in place of NaN.
    pub fn sentinel(self, value: f64) -> Self {
        Self { sentinel: Some(value), ..self }
    }

    /// The most threads that work on the read, the caller's included. By default one for each core, and at
    /// least 64 for remote files.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Once `flag` is set, the read stops with [`Error::Cancelled`].
    pub fn cancel_on(self, flag: Arc<AtomicBool>) -> Self {
        Self { cancel: CancelFlag(flag), ..self }
    }

    /// Reads the values. Their shape is `[steps, ...frame]`.
    ///
    /// A static variable holds at every step, so its shape is that of a frame, whichever steps are chosen. A
    /// variable without steps or times is static, unless it is data in a series that has no other steps than its
    /// files. [`Channel::treat_as_static`] overrides that.
    pub fn load(self) -> Result<Values> {
        self.threads.map_or(Ok(()), |threads| check_count("threads", threads, MAX_THREADS))?;
        let context = Context::of(&self.series);
        let variable = context.variable(&self.series, &self.channel)?;
        if variable.checked.is_static {
            return self.load_static(&context, &variable);
        }
        self.load_steps(&context, &variable, self.chosen_steps(&variable.checked)?)
    }

    fn load_static(&self, context: &Arc<Context>, variable: &Arc<KnownVariable>) -> Result<Values> {
        let values = self.load_steps(context, variable, vec![0])?;
        if let Some(last) = variable.checked.copy_to_compare()
            && self.load_steps(context, variable, vec![last])?.as_bytes() != values.as_bytes()
        {
            return Err(variable.checked.copies_differ());
        }
        Ok(values.without_step_axis())
    }

    fn load_steps(
        &self,
        context: &Arc<Context>,
        variable: &Arc<KnownVariable>,
        steps: Vec<usize>,
    ) -> Result<Values> {
        let output = OutputOptions {
            output: self.output,
            sentinel: self.sentinel,
            verifies_checksums: true,
            skips_absent: false,
        };
        output.sentinel_bits()?;
        let (channel, selections) = variable.checked.select(&self.channel, output, &steps)?;
        let mut values = Values::zeroed(&context.device, &channel, steps)?;
        let request = Request {
            context,
            variable,
            channel: &channel,
            selections: &selections,
            threads: self.threads,
            cancel: &self.cancel,
        };
        retry::while_stale(|| queue::fill(&request, &mut values))?;
        Ok(values)
    }

    fn chosen_steps(&self, variable: &CheckedVariable) -> Result<Vec<usize>> {
        let in_periods = self.steps_in_periods(variable)?;
        let step_count = variable.steps.len();
        let mut chosen = match &self.steps {
            StepSelection::List(list) => {
                if let Some(step) = list.iter().find(|&&step| step >= step_count) {
                    let name = self.channel.variable();
                    return Err(Error::InvalidArgument(format!(
                        "there is no step {step}: {name} has {step_count}, numbered from 0"
                    )));
                }
                list.clone()
            }
            StepSelection::Span(span) => {
                let slice = span.resolve(step_count, "steps")?;
                match &in_periods {
                    Some(steps) => {
                        let is_in_span = |step: &usize| slice.within(*step..step + 1).1.count > 0;
                        steps.iter().copied().filter(is_in_span).collect()
                    }
                    None => {
                        variable.check_plausible_step_count(slice.count)?;
                        slice.bounds().step_by(slice.stride).collect()
                    }
                }
            }
        };
        if let Some(in_periods) = in_periods {
            chosen.retain(|step| in_periods.binary_search(step).is_ok());
            if chosen.is_empty() {
                return Err(self.no_step_in_periods(variable));
            }
        }
        Ok(chosen)
    }

    /// In ascending order, or `None` if no times are asked for.
    fn steps_in_periods(&self, variable: &CheckedVariable) -> Result<Option<Vec<usize>>> {
        let Some(periods) = &self.periods.0 else { return Ok(None) };
        if !variable.has_times {
            return Err(steps_have_no_times(&variable.steps));
        }
        let mut steps: Vec<_> =
            periods.iter().flat_map(|&period| variable.steps.between(period)).collect();
        steps.sort_unstable();
        steps.dedup();
        Ok(Some(steps))
    }

    fn no_step_in_periods(&self, variable: &CheckedVariable) -> Error {
        Error::InvalidArgument(format!(
            "none of the chosen steps of {} lies in the range of times{}",
            self.channel.variable(),
            variable.steps.describe_extent()
        ))
    }
}
