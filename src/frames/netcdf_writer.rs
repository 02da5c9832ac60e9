//! [`NetcdfWriter`]: writes frames as a NetCDF file.

use std::fmt;
use std::path::Path;

use super::iterator::Frames;
use super::run::Run;
use crate::buffer::lead_channel;
use crate::dataset::{OutputChannel, OutputPlan, ProbeSteps, ResolvedChannel, StepAxis};
use crate::format::OutputFile;
use crate::{DType, Error, Result};

/// Writes runs of frames as a NetCDF-4 file, with their times, coordinates and attributes.
///
/// The file is written in place: for one that appears whole or not at all, write to another name and then
/// rename it.
///
/// ```
/// use ncfeed::{Frames, NetcdfWriter, Series};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("t.nc");
/// let options = Frames::builder(&Series::open("data/storm")?).variables(["T"]).at("lev", [500.0]);
/// let mut frames = options.steps(0..3).build()?;
/// let mut writer = NetcdfWriter::create(&path, &frames, 0..3)?;
/// for run in frames.runs(16) {
///     writer.write(&run?)?;
/// }
/// writer.finish()?;
/// assert_eq!(Series::open(&path)?.variable("T")?.shape(), [3, 1, 37, 48]);
/// # Ok::<(), ncfeed::Error>(())
/// ```
pub struct NetcdfWriter {
    file: OutputFile,
    variables: Vec<WrittenChannel>,
    steps: Vec<usize>,
    written: usize,
}

struct WrittenChannel {
    channel: String,
    frame_shape: Vec<usize>,
    variable: String,
    has_steps: bool,
}

impl NetcdfWriter {
    /// Starts a file for these steps of the channels of `frames`, which must be `f32` or `f64`.
    pub fn create(
        path: impl AsRef<Path>,
        frames: &Frames,
        steps: impl IntoIterator<Item = usize>,
    ) -> Result<Self> {
        let resolved = frames.buffer().channels();
        let lead = lead_channel(resolved);
        let steps: Vec<usize> = steps.into_iter().collect();
        if steps.is_empty() || steps.iter().any(|&step| step >= lead.steps.len()) {
            let fault = format!(
                "a file needs some of the {} steps of {}, and no others",
                lead.steps.len(),
                lead.name
            );
            return Err(Error::InvalidArgument(fault));
        }
        let channels =
            resolved.iter().map(|channel| as_output(channel)).collect::<Result<Vec<_>>>()?;
        let axis = StepAxis::Steps(steps.clone());
        let plan = OutputPlan::new(lead, &axis, ProbeSteps::of(&steps), &channels, "export")?;
        let variables =
            channels.iter().zip(plan.channel_names).map(|(output, variable)| WrittenChannel {
                channel: output.channel.name.clone(),
                frame_shape: output.channel.frame_shape().into(),
                variable,
                has_steps: output.has_steps,
            });
        Ok(Self {
            variables: variables.collect(),
            file: plan.file.create(path.as_ref())?,
            steps,
            written: 0,
        })
    }

    /// Writes a run that holds the next of the file's steps.
    pub fn write(&mut self, run: &Run) -> Result<()> {
        if !self.steps[self.written..].starts_with(run.steps()) {
            let fault = format!("{run:?} does not hold the steps that the file takes next");
            return Err(Error::InvalidArgument(fault));
        }
        for written in
            self.variables.iter().filter(|written| written.has_steps || self.written == 0)
        {
            let field = run.field(&written.channel)?;
            if field.shape()[1..] != written.frame_shape {
                let fault =
                    format!("{} has another shape than the file has for it", written.channel);
                return Err(Error::InvalidArgument(fault));
            }
            match field.dtype() {
                DType::F32 => {
                    self.file.write(&written.variable, self.written, &field.to_vec::<f32>()?)
                }
                _ => self.file.write(&written.variable, self.written, &field.to_vec::<f64>()?),
            }?;
        }
        self.written += run.steps().len();
        Ok(())
    }

    /// Closes the file. It is an error if a step was not written.
    pub fn finish(self) -> Result<()> {
        self.file.close()?;
        self.steps.get(self.written).map_or(Ok(()), |step| {
            Err(Error::InvalidArgument(format!(
                "the file is incomplete: step {step} was not written"
            )))
        })
    }
}

impl fmt::Debug for NetcdfWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NetcdfWriter({} of {} steps)", self.written, self.steps.len())
    }
}

fn as_output(channel: &ResolvedChannel) -> Result<OutputChannel<'_>> {
    let refuse = |fault| {
        Error::InvalidArgument(format!("{} cannot be written as NetCDF: {fault}", channel.name))
    };
    let is_float = matches!(channel.dtype, DType::F32 | DType::F64);
    let sentinel = channel.sentinel().filter(|_| is_float);
    let sentinel = sentinel.ok_or_else(|| refuse("that takes decoded values of f32 or f64"))?;
    if channel.frame_len() == 0 {
        return Err(refuse("its frames are empty"));
    }
    Ok(OutputChannel {
        channel,
        ndim: channel.frame_shape().len(),
        dtype: channel.dtype,
        fill: channel.dtype.value_of(sentinel).as_f64(),
        has_steps: !channel.is_static && !channel.steps.is_lone_static_frame(),
        cell_methods: None,
    })
}
