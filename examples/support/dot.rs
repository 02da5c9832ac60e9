//! The dot product of two host slices as a fold, on either back end.

#[cfg(feature = "cuda")]
#[path = "gpu.rs"]
mod gpu;

use std::slice;

use ncfeed::{Array, Device, Fold, Phases, Stream};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Two vectors of small whole numbers, so that their product is exact in any order; and that product.
pub fn operands(len: usize) -> ([Vec<f32>; 2], f64) {
    let [a, b] = [7, 11].map(|period| (0..len).map(|at| (at % period) as f32).collect::<Vec<_>>());
    let product = multiply(&a, &b);
    ([a, b], product)
}

fn multiply(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum()
}

pub struct Dot {
    sum: Array<f64>,
    stream: Stream,
    /// Last, because on a GPU `stream` wraps its stream.
    #[cfg(feature = "cuda")]
    gpu: Option<gpu::Gpu>,
}

impl Dot {
    /// `device` is the host, or the first GPU.
    pub fn new(device: &Device) -> Result<Self> {
        let sum = Array::zeros(device, 1)?;
        #[cfg(feature = "cuda")]
        if !device.is_host() {
            let gpu = gpu::Gpu::open(include_bytes!(concat!(env!("OUT_DIR"), "/dot.fatbin")))?;
            // SAFETY: cust's stream is dropped after its wrapper.
            let stream = unsafe { Stream::from_raw(device, gpu.stream.as_inner().cast()) }?;
            return Ok(Self { sum, stream, gpu: Some(gpu) });
        }
        Ok(Self {
            sum,
            stream: device.stream()?,
            #[cfg(feature = "cuda")]
            gpu: None,
        })
    }

    /// The kernel works each chunk out `rounds` times.
    pub fn run(
        &mut self,
        fold: &mut Fold,
        [a, b]: &[Vec<f32>; 2],
        rounds: usize,
    ) -> Result<(f64, Phases)> {
        let stream = &self.stream;
        self.sum.fill(0.0, stream)?;
        let ((), phases) = self.sum.on_mut(stream, |sum| {
            fold.run([a, b], stream, (), |(), _, [a, b]| -> Result<()> {
                let args =
                    [a.ptr() as usize, b.ptr() as usize, sum.mut_ptr() as usize, a.len(), rounds];
                #[cfg(feature = "cuda")]
                if let Some(gpu) = &self.gpu {
                    // SAFETY: `Args` in kernels/examples/dot.cu; all three are lent to the stream.
                    return unsafe { gpu.launch("dot", a.len().div_ceil(16), args) };
                }
                // SAFETY: likewise, and on the host they are ordinary memory.
                Ok(stream.call(move || unsafe { on_host(args) })?)
            })
        })??;
        Ok((self.sum.get(0, stream)?.wait()?, phases))
    }
}

/// # Safety
/// `a` and `b` hold `len` values, and nothing else uses `sum`.
unsafe fn on_host([a, b, sum, len, rounds]: [usize; 5]) {
    // SAFETY: the same contract.
    unsafe {
        let [a, b] = [a, b].map(|address| slice::from_raw_parts(address as *const f32, len));
        let round = |_, _| std::hint::black_box(multiply(std::hint::black_box(a), b));
        *(sum as *mut f64) += (0..rounds).fold(0.0, round);
    }
}
