//! The series that the options choose: layouts with their values, and the user's own files.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use ncfeed::Series;
use ncfeed::testing::StreamCompressor;

use crate::{Args, Result, python, run_generator};

/// Alone, these names are the series of smooth synthetic temperatures that the targets are set for.
const STANDARD_LAYOUTS: [&str; 6] = ["merra2", "cmip6", "era5", "cds", "raw", "packed"];
/// Each with the synthetic values that fill it unless others are chosen.
const EXTRA_LAYOUTS: [(&str, &str); 9] = [
    ("ncar-levels", "unpacked"),
    ("ncar-surface", "unpacked"),
    ("cmip6-unshuffled", "full-mantissas"),
    ("coarse", "full-mantissas"),
    ("plain-hdf5", "full-mantissas"),
    ("zarr-surface", "unpacked"),
    ("zarr-13-levels", "unpacked"),
    ("zarr-37-levels", "unpacked"),
    ("zarr-raw", "full-mantissas"),
];
/// Smooth temperatures fill these unless other values are chosen. The other synthetic values would repeat
/// within zstd's window.
const ZSTD_LAYOUTS: [&str; 6] =
    ["zstd", "zstd-small", "zarr-zstd", "zarr-zstd-small", "zarr-zstd-levels", "zarr-sharded"];
const UNCOMPRESSED_LAYOUTS: [&str; 3] = ["raw", "packed", "plain-hdf5"];
/// The kinds of benches/synthetic_values.py.
pub const SYNTHETIC_KINDS: [&str; 5] =
    ["full-mantissas", "noisy-wind", "rounded-mantissas", "missing-land", "unpacked"];

/// A variable in some files.
pub struct Workload {
    /// `LAYOUT`, `LAYOUT:VALUES`, or the path of the user's files.
    pub name: String,
    pub variable: String,
    /// A folder, a file or a glob.
    path: PathBuf,
    /// `None` for the user's files.
    recipe: Option<Recipe>,
}

/// How benches/workloads.py writes a series.
struct Recipe {
    layout: String,
    /// `None` for smooth temperatures.
    values: Option<Values>,
}

#[derive(Clone)]
struct Values {
    name: String,
    /// For the generator: a synthetic kind, or a `.npy` whose name has a digest of the real values.
    source: String,
}

impl Values {
    fn synthetic(kind: &str) -> Self {
        Self { name: kind.into(), source: kind.into() }
    }
}

impl Workload {
    fn generated(dir: &Path, layout: &str, values: Option<Values>) -> Self {
        let mut name = layout.to_string();
        let mut folder = layout.to_string();
        if let Some(values) = &values {
            let stem = Path::new(&values.source).file_stem().unwrap_or_default();
            name = format!("{layout}:{}", values.name);
            folder = format!("{layout}.{}", stem.display());
        }
        let recipe = Recipe { layout: layout.into(), values };
        Self { name, variable: "v".into(), path: dir.join(folder), recipe: Some(recipe) }
    }

    /// Fails if the variable cannot be loaded, before any time goes into other series.
    fn of_user(path: &Path, variable: Option<&str>) -> Result<Self> {
        let series = Series::open(path)?;
        let variable = match variable {
            Some(name) => series.variable(name)?,
            None => series.only_variable().map_err(|error| format!("{error}; use --var"))?,
        };
        series.check(variable.name())?;
        if series.steps(variable.name())?.is_empty() || variable.shape().contains(&0) {
            return Err(format!("{}: {} has no values", path.display(), variable.name()).into());
        }
        Ok(Self {
            name: path.display().to_string(),
            variable: variable.name().into(),
            path: path.into(),
            recipe: None,
        })
    }

    pub fn has_targets(&self) -> bool {
        self.recipe.as_ref().is_some_and(|recipe| recipe.values.is_none())
            && self.compressor().is_none()
    }

    pub fn has_deflated_layout(&self) -> bool {
        let is_compressed = |recipe: &Recipe| !UNCOMPRESSED_LAYOUTS.contains(&&*recipe.layout);
        self.recipe.as_ref().is_some_and(is_compressed)
            && !self.is_zarr()
            && self.compressor().is_none()
    }

    /// `None` for deflate, for no compression, and for the user's files.
    pub fn compressor(&self) -> Option<StreamCompressor> {
        match &*self.recipe.as_ref()?.layout {
            "zarr-raw" => None,
            layout if ZSTD_LAYOUTS.contains(&layout) => Some(StreamCompressor::Zstd),
            _ => self.is_zarr().then_some(StreamCompressor::Lz4),
        }
    }

    pub fn is_zarr(&self) -> bool {
        self.recipe.as_ref().is_some_and(|recipe| recipe.layout.starts_with("zarr-"))
    }

    /// Where the files are. A generated series is written if it is missing.
    pub fn prepare(&self, args: &Args) -> Result<&Path> {
        if let Some(Recipe { layout, values }) = &self.recipe {
            let mut arguments = vec![args.scale.as_str(), layout];
            if let Some(values) = values {
                arguments.extend(["--values", &values.source]);
            }
            run_generator("benches/workloads.py", &self.path, &args.dir, &arguments)?;
        }
        Ok(&self.path)
    }
}

/// The series with smooth temperatures in `layout`.
pub fn standard(args: &Args, layout: &str) -> Workload {
    Workload::generated(&args.dir, layout, None)
}

pub fn choose(args: &Args) -> Result<Vec<Workload>> {
    let mut workloads = Vec::new();
    for path in &args.files {
        workloads.push(Workload::of_user(path, args.var.as_deref())?);
    }
    let mut values = store_real_values(args)?;
    values.extend(args.synthetic.iter().map(|kind| Values::synthetic(kind)));

    let names = match args.series.is_empty() {
        false => args.series.iter().map(String::as_str).collect(),
        true if !values.is_empty() => vec!["era5"],
        true if !args.files.is_empty() => Vec::new(),
        true => STANDARD_LAYOUTS.to_vec(),
    };
    let mut generated: Vec<Workload> = Vec::new();
    for name in names {
        for workload in fill_layout(args, name, &values)? {
            if generated.iter().all(|earlier| earlier.name != workload.name) {
                generated.push(workload);
            }
        }
    }
    // The tables keep one order of layouts, whatever the order of the arguments.
    generated.sort_by_key(|workload| layouts().position(|name| name == layout_of(&workload.name)));
    workloads.extend(generated);
    Ok(workloads)
}

/// Checks the layout of an argument `LAYOUT[:VALUES]`.
pub fn parse_name(name: &str) -> std::result::Result<String, String> {
    match layouts().any(|layout| layout == layout_of(name)) {
        true => Ok(name.into()),
        false => Err(format!("the layouts are {}", Vec::from_iter(layouts()).join(", "))),
    }
}

fn layouts() -> impl Iterator<Item = &'static str> {
    STANDARD_LAYOUTS.into_iter().chain(EXTRA_LAYOUTS.map(|(layout, _)| layout)).chain(ZSTD_LAYOUTS)
}

fn layout_of(name: &str) -> &str {
    name.split_once(':').map_or(name, |(layout, _)| layout)
}

/// The one series that `LAYOUT:VALUES` names, or a series of `LAYOUT` for each of `chosen`.
fn fill_layout(args: &Args, name: &str, chosen: &[Values]) -> Result<Vec<Workload>> {
    let fill = |values| Workload::generated(&args.dir, layout_of(name), values);
    if let Some((_, values_name)) = name.split_once(':') {
        return Ok(vec![fill(Some(find_values(values_name, chosen)?))]);
    }
    if chosen.is_empty() {
        let extra = EXTRA_LAYOUTS.iter().find(|(layout, _)| *layout == name);
        return Ok(vec![fill(extra.map(|(_, kind)| Values::synthetic(kind)))]);
    }
    Ok(chosen.iter().cloned().map(Some).map(fill).collect())
}

fn find_values(name: &str, chosen: &[Values]) -> Result<Values> {
    let mut known = chosen.to_vec();
    known.retain(|values| !SYNTHETIC_KINDS.contains(&&*values.name));
    known.extend(SYNTHETIC_KINDS.map(Values::synthetic));
    let names: Vec<_> = known.iter().map(|values| &*values.name).collect();
    match known.iter().find(|values| values.name == name) {
        Some(values) => Ok(values.clone()),
        None => Err(format!("no values are named {name:?}; there are {}", names.join(", ")).into()),
    }
}

/// Has each field of `--real` written to a `.npy` under `--dir`.
fn store_real_values(args: &Args) -> Result<Vec<Values>> {
    if args.real.is_empty() {
        return Ok(Vec::new());
    }
    let mut script = python();
    script.args(["benches/real_values.py", "store"]).arg(args.dir.join("real-values"));
    script.args(&args.real).stderr(Stdio::inherit());
    let output = script.output().map_err(|error| format!("--real needs Python: {error}"))?;
    if !output.status.success() {
        return Err("the values of --real could not be read".into());
    }
    let parse = |line: &str| {
        let (name, source) = line.split_once('\t').ok_or("benches/real_values.py broke off")?;
        if SYNTHETIC_KINDS.contains(&name) {
            return Err(format!("{name} names synthetic values, so rename the real field").into());
        }
        Ok(Values { name: name.into(), source: source.into() })
    };
    String::from_utf8(output.stdout)?.lines().map(parse).collect()
}
