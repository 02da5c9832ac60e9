//! Python's loader beside the same shuffle in Rust, and beside PyTorch's own.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

use ncfeed::{FramesBuilder, Shuffle};

use crate::peers::{self, cell};
use crate::targets::Targets;
use crate::{Args, Result, medians, playing, python};

/// A batch has as many steps as fit in this.
const BATCH_BYTES: usize = 128 << 20;

pub fn measure(args: &Args, names: &[&str], targets: &mut Targets) -> Result<()> {
    let theirs = peers::time(args, "loader", names)?;
    let mut script = python();
    let mut script =
        script.arg("benches/loader.py").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut requests, answers) =
        script.stdin.take().zip(script.stdout.take()).ok_or("no pipes")?;
    let mut answers = BufReader::new(answers).lines();
    let mut answer = || Result::Ok(answers.next().ok_or("benches/loader.py broke off")??);
    let names = if answer()? == "ready" { names } else { &[] };

    println!(
        "\n| series | batch | `Frames` | `Batches` | `Loader` | of the faster | `DataLoader` | times that |"
    );
    println!("|---|{}", "--:|".repeat(7));
    for (name, theirs) in names.iter().zip(&theirs) {
        let (folder, duration) = (args.folder(name)?, args.duration()?);
        let size = (BATCH_BYTES / playing::frame_bytes(&folder)?).max(1);
        let (options, mut turns) = (playing::builder(args, &folder)?.looping(true), 0..);
        let [frames, batches, loader] = medians(args, |turn| {
            let seed = turns.next().unwrap_or_default() / 3;
            let shuffled = options.clone().shuffle(Shuffle::Blocks, seed);
            match turn {
                0 => Ok(playing::play(shuffled, duration, Duration::ZERO)?.rate),
                1 => take_batches(shuffled, size, duration),
                _ => {
                    let request = (&folder, args.device.to_string(), size, seed, args.seconds);
                    writeln!(requests, "{}", serde_json::to_string(&request)?)?;
                    Ok(answer()?.parse()?)
                }
            }
        })?;
        let share = loader / frames.max(batches);
        let times = theirs.parse().map(|theirs: f64| cell(loader / theirs)).unwrap_or_default();
        let rates = [frames, batches, loader].map(cell).join(" | ");
        println!(
            "| {name} | {size} | {rates} | {:.0}% | {} | {times} |",
            100.0 * share,
            cell(theirs)
        );
        if ["merra2", "era5"].contains(name) && !args.device.is_host() {
            targets.at_least(&format!("{name}: Python's loader / Rust"), 0.9, share);
        }
    }
    drop(requests);
    Ok(script.wait().map(drop)?)
}

/// GB/s, from an empty ring.
fn take_batches(options: FramesBuilder, size: usize, duration: Duration) -> Result<f64> {
    let mut batches = options.batches(size)?;
    let (start, mut bytes) = (Instant::now(), 0);
    while start.elapsed() < duration {
        let batch = batches.next().ok_or("the series is empty")??;
        bytes += batch.shape().iter().product::<usize>() * batch.dtype().size();
    }
    log::info!("{}", batches.frames().metrics());
    Ok(bytes as f64 / 1e9 / start.elapsed().as_secs_f64())
}
