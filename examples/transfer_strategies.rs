//! A dot product of two host vectors under each transfer, with the time in each phase.
//!
//! The fold and its launches are in support/dot.rs.
//!
//! ```sh
//! cargo run --release [--features cuda] --example transfer_strategies [MIB_IN_EACH_VECTOR]
//! ```

#[path = "support/dot.rs"]
mod dot;

use ncfeed::{Device, Fold, Transfer};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    env_logger::init();
    let mib: u32 = std::env::args().nth(1).map_or(Ok(256), |text| text.parse())?;
    let device = Device::auto()?;
    let (vectors, expected) = dot::operands(((mib as usize) << 20) / size_of::<f32>());
    let mut dot = dot::Dot::new(&device)?;

    println!("two vectors of {mib} MiB on {device} ({}); times in ms\n", device.name());
    println!("transfer     GB/s  prepare     copy  compute  release  elapsed");
    for &transfer in Transfer::ALL {
        let mut fold = match Fold::builder(&device).transfer(transfer).build() {
            Err(lack @ ncfeed::Error::NoTransfer { .. }) => {
                println!("{lack}");
                continue;
            }
            built => built?,
        };
        let (product, phases) = dot.run(&mut fold, &vectors, 1)?;
        if product != expected {
            return Err(format!("{transfer} gives {product}, and the CPU {expected}").into());
        }
        print!("{transfer:<9} {:>7.2}", phases.gb_per_s());
        for time in
            [phases.prepare(), phases.copy(), phases.compute(), phases.release(), phases.elapsed()]
        {
            print!(" {:>8.1}", time.as_secs_f64() * 1e3);
        }
        println!();
    }
    println!("\neach gives the product {expected}; the phases overlap");
    Ok(())
}
