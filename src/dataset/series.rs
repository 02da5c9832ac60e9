//! A series: scanned files in order, and the variables that they hold.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::align::check_same_steps;
use super::home::FileVariable;
use super::member::ScannedFile;
use super::roles::data_variables;
use super::{
    Channel, Dimension, SeriesBuilder, Skipped, Steps, Time, VariableInfo, checks, region, sets,
};
use crate::{Error, Result};

/// NetCDF files that hold one run of steps. Clones share one scan.
///
/// A series is a snapshot of its files' headers, and keeps none of them open. A variable may be in
/// all of the files or, as in CMIP, in a set of its own.
///
/// ```
/// let series = ncfeed::Series::open("data/storm")?;
/// let steps = series.steps("T")?;
/// assert_eq!(steps.time(0).unwrap().to_string(), "2020-08-01T01:30:00");
/// assert_eq!(steps.nearest("2020-08-02T05:00".parse()?), Some(9));
/// # Ok::<(), ncfeed::Error>(())
/// ```
#[derive(Clone)]
pub struct Series {
    /// One, or one for each series that was joined.
    pub(super) branches: Arc<[Branch]>,
}

/// The files of one scan.
#[derive(Clone)]
pub(super) struct Branch {
    /// Comes before the names of its variables: nothing, or a name and a slash.
    pub prefix: String,
    /// Never empty.
    pub members: Arc<[Arc<ScannedFile>]>,
    pub skipped: Vec<Skipped>,
    pub options: SeriesBuilder,
    /// The times that a join has left it.
    pub only: Option<Arc<HashSet<Time>>>,
}

/// A variable, in each file that has it.
pub(super) struct Found<'a> {
    pub branch: &'a Branch,
    /// In order, and never empty.
    pub homes: Arc<[FileVariable]>,
}

impl Series {
    /// Opens a file, a folder or a glob, and orders the files by their first times.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open([path])
    }

    /// Opens files in the order given.
    pub fn from_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        Self::builder().keep_order(true).open(paths)
    }

    /// Starts from the default options.
    pub fn builder() -> SeriesBuilder {
        SeriesBuilder::new()
    }

    /// All files, in order. [`Steps::paths`] has those of one variable.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.members().map(|member| &*member.file.path).collect::<Vec<_>>().into_iter()
    }

    /// The files that [`SeriesBuilder::skip_bad_files`] left out.
    pub fn skipped(&self) -> impl Iterator<Item = &Skipped> {
        self.branches.iter().flat_map(|branch| &branch.skipped)
    }

    /// The formats among the files, of `CDF-1`, `CDF-2`, `CDF-5` and `NetCDF-4`.
    pub fn formats(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let formats = self.members().map(|member| member.file.header.format);
        formats.filter(|format| seen.insert(*format)).map(|format| format.to_string()).collect()
    }

    /// The variables of all files, groups included.
    pub fn variables(&self) -> Vec<VariableInfo> {
        let mut variables = Vec::new();
        for branch in self.branches.iter() {
            for (member, indices) in branch.first_appearances() {
                let data = data_variables(&member.file.header);
                variables.extend(indices.into_iter().map(|index| {
                    let home = FileVariable { member: Arc::clone(member), index };
                    VariableInfo::new(branch, &home, data.contains(&index))
                }));
            }
        }
        variables
    }

    /// One variable, by `name` or `group/name`.
    pub fn variable(&self, name: &str) -> Result<VariableInfo> {
        let Found { branch, homes } = self.find(name)?;
        let is_data = data_variables(&homes[0].member.file.header).contains(&homes[0].index);
        Ok(VariableInfo::new(branch, &homes[0], is_data))
    }

    /// The one data variable, or an error that lists them if there is not exactly one.
    pub fn only_variable(&self) -> Result<VariableInfo> {
        let mut data = self.variables();
        data.retain(VariableInfo::is_data);
        if data.len() == 1 {
            return Ok(data.remove(0));
        }
        let names: Vec<&str> = data.iter().map(VariableInfo::name).collect();
        let (path, count) = (self.first_path().display(), names.len());
        let fault = format!(
            "the series of {path} has {count} data variables, so name the one to load: {}",
            names.join(", ")
        );
        Err(Error::InvalidArgument(fault.trim_end_matches([':', ' ']).into()))
    }

    /// The steps of a variable through all of its files, with their times.
    pub fn steps(&self, variable: &str) -> Result<Steps> {
        self.find(variable)?.steps().map(|(steps, _)| steps)
    }

    /// The steps that the data variables share, or an error if they differ in them. Those that do not
    /// change with time have no say beside others.
    pub fn common_steps(&self) -> Result<Steps> {
        let mut all = Vec::new();
        for variable in self.variables().iter().filter(|variable| variable.is_data()) {
            all.push((variable.name().to_owned(), self.steps(variable.name())?));
        }
        let is_stepped = |steps: &Steps| !steps.homes.iter().all(FileVariable::looks_static);
        for has_a_say in [is_stepped, |steps: &Steps| steps.len() != 1] {
            if all.iter().any(|(_, steps)| has_a_say(steps)) {
                all.retain(|(_, steps)| has_a_say(steps));
            }
        }
        let fault = |cause: String| {
            Error::mismatch(
                self.first_path(),
                format!("{cause}, so name the variable to step through"),
            )
        };
        let (first, steps) =
            all.first().ok_or_else(|| fault("there is no data variable".into()))?;
        match all.iter().find(|(name, own)| check_same_steps((name, own), (first, steps)).is_err())
        {
            Some((other, _)) => Err(fault(format!("{first} and {other} differ in their steps"))),
            None => Ok(steps.clone()),
        }
    }

    /// The dimensions of a channel's frames, with their coordinates, as its first file has them.
    pub fn dimensions(&self, channel: &Channel) -> Result<Vec<Dimension>> {
        let home = &self.find(channel.variable())?.homes[0];
        region::indices(home, channel).map(|frame| Dimension::all(home, &frame))
    }

    /// Checks that a variable can be loaded, as building a buffer does: that its files agree in
    /// their grid, units and calendar, and do not overlap in time.
    pub fn check(&self, variable: &str) -> Result<()> {
        let found = self.find(variable)?;
        found.steps()?;
        checks::check(&found)
    }

    pub(super) fn find(&self, name: &str) -> Result<Found<'_>> {
        let name = name.strip_prefix('/').unwrap_or(name);
        let in_full = |branch| Branch::find(branch, name.strip_prefix(&branch.prefix)?);
        if let Some(found) = self.branches.iter().find_map(in_full) {
            return Ok(found);
        }
        let mut short: Vec<_> =
            self.branches.iter().filter_map(|branch| branch.find(name)).collect();
        if short.len() > 1 {
            let names: Vec<_> =
                short.iter().map(|found| [&found.branch.prefix, name].concat()).collect();
            let fault =
                format!("{name} is in several joined series; name one of: {}", names.join(", "));
            return Err(Error::InvalidArgument(fault));
        }
        short.pop().ok_or_else(|| Error::UnknownVariable {
            path: self.first_path().into(),
            name: name.into(),
            known: self.variables().iter().map(|variable| variable.name().into()).collect(),
        })
    }

    fn members(&self) -> impl Iterator<Item = &Arc<ScannedFile>> {
        self.branches.iter().flat_map(|branch| branch.members.iter())
    }

    fn first_path(&self) -> &Path {
        &self.branches[0].members[0].file.path
    }
}

impl fmt::Debug for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Series({} files from {})", self.members().count(), self.first_path().display())
    }
}

impl Branch {
    pub fn find(&self, name: &str) -> Option<Found<'_>> {
        let mut homes: Vec<FileVariable> =
            self.members.iter().filter_map(|member| FileVariable::find(member, name)).collect();
        // A variable's times need not be those that its files are ordered by.
        if !self.options.keep_order && homes.iter().all(|home| home.times().is_some()) {
            homes.sort_by_key(|home| home.times().map(|times| times.first));
        }
        (!homes.is_empty()).then(|| Found { branch: self, homes: homes.into() })
    }

    /// Each file that has variables which no earlier one has, with their indices.
    fn first_appearances(&self) -> impl Iterator<Item = (&Arc<ScannedFile>, Vec<usize>)> {
        let mut seen = HashSet::new();
        self.members.iter().filter_map(move |member| {
            let variables = member.file.header.variables.iter().enumerate();
            let new: Vec<_> =
                variables.filter(|(_, v)| seen.insert(&v.name)).map(|(at, _)| at).collect();
            (!new.is_empty()).then_some((member, new))
        })
    }
}

impl Found<'_> {
    /// With a warning, if it is in doubt whether they are all.
    pub fn steps(&self) -> Result<(Steps, Option<String>)> {
        let doubt = sets::check_none_is_lost(&self.branch.members, &self.homes)?;
        Ok((Steps::new(Arc::clone(&self.homes), self.branch.only.as_deref()), doubt))
    }
}
