//! A change of stride by `Frames::switch`, beside building the frames anew.

use std::time::Instant;

use ncfeed::{Series, Span};

use crate::playing::builder;
use crate::{Args, Result, median};

const CHANGES: usize = 15;

pub fn measure(args: &Args, names: &[&str]) -> Result<()> {
    println!("\n| series | switch, ms | until its frame | rebuild, ms | until its frame |");
    println!("|---|--:|--:|--:|--:|");
    for name in names {
        let folder = args.folder(name)?;
        let dimensions = Series::open(&folder)?.dimensions(&"v".into())?;
        let columns = dimensions.last().ok_or("the frames have no dimension")?.name();
        let options = builder(args, &folder)?;
        let mut cells = Vec::new();
        for is_switch in [true, false] {
            let mut frames = options.clone().build()?;
            frames.next().ok_or("the series is empty")??;
            let (mut calls, mut waits) = (Vec::new(), Vec::new());
            for change in 1..=CHANGES {
                let strided =
                    options.clone().select(columns, Span::from(..).step_by(1 + change % 2));
                let start = Instant::now();
                if is_switch {
                    frames.switch(strided)?;
                } else {
                    drop(frames);
                    frames = strided.build()?;
                }
                calls.push(start.elapsed().as_secs_f64() * 1e3);
                frames.next().ok_or("the series is empty")??;
                waits.push(start.elapsed().as_secs_f64() * 1e3);
            }
            cells.extend([calls, waits].map(|mut times| format!("{:.1}", median(&mut times))));
        }
        println!("| {name} | {} |", cells.join(" | "));
    }
    Ok(())
}
