//! Random stores that zarr-python writes give the bits that it reads.
//!
//! `PYTHON` names a Python with zarr. `NCFEED_SEED` and `NCFEED_STORES` ask for other stores, and for more.

use ncfeed::{
    Channel, DType, Device, Element, F16, GpuBuffer, Inflate, Output, Series, SeriesBuilder,
    StepDim,
};
use serde_json::Value;

use crate::support::Folder;

pub struct RandomStores {
    pub folder: Folder,
    /// Each has a store, an array in it, the indices along each dimension, and a file with their bytes.
    cases: Vec<Value>,
}

impl RandomStores {
    pub fn write() -> Self {
        let setting = |name, default: &str| std::env::var(name).unwrap_or(default.into());
        let folder = Folder::new();
        let mut script = crate::support::child::program(setting("PYTHON", "python3"));
        script.arg("tests/fixtures/random_stores.py").arg(folder.path());
        let output =
            script.args([setting("NCFEED_SEED", "1"), setting("NCFEED_STORES", "80")]).output();
        let output = output.expect("this test needs Python");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let cases: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        assert!(!cases.is_empty());
        Self { folder, cases }
    }

    /// `root` is the folder, or a URL that has its files.
    pub fn assert_same_bits(&self, builder: &SeriesBuilder, root: &str, device: &Device) {
        for case in &self.cases {
            let text = |key: &str| case[key].as_str().unwrap();
            let opened =
                builder.clone().step_dim(StepDim::None).open([format!("{root}/{}", text("store"))]);
            let series = opened.unwrap_or_else(|error| panic!("{error}: {case}"));
            let variable = series.variable(text("array")).unwrap();
            let mut channel = Channel::new(variable.name());
            for (name, indices) in
                variable.dimensions().into_iter().zip(case["indices"].as_array().unwrap())
            {
                let indices = indices.as_array().unwrap().iter();
                channel = channel.pick(name, indices.map(|index| index.as_u64().unwrap() as usize));
            }
            let expected = std::fs::read(self.folder.join(text("expected"))).unwrap();
            for inflate in [Inflate::Cpu, Inflate::Gpu] {
                let actual = stored_bytes(&series, channel.clone(), inflate, device);
                let actual = actual.unwrap_or_else(|error| panic!("{error}: {}", case["layout"]));
                assert!(
                    actual == expected,
                    "{} on the {inflate}: {}",
                    text("store"),
                    case["layout"]
                );
            }
        }
    }
}

fn stored_bytes(
    series: &Series,
    channel: Channel,
    inflate: Inflate,
    device: &Device,
) -> ncfeed::Result<Vec<u8>> {
    fn bytes_of<T: Element + bytemuck::Pod>(field: &ncfeed::Field<'_>) -> ncfeed::Result<Vec<u8>> {
        Ok(bytemuck::cast_slice(&field.to_vec::<T>()?).into())
    }
    let builder = GpuBuffer::builder(series).variables([channel]).output(Output::Raw);
    let buffer =
        builder.device(device.clone()).inflate(inflate).slots(1).threads(2).reads(8).build()?;
    let handle = buffer.load_steps(.., 0)?.handle()?;
    let field = handle.fields().next().unwrap();
    match field.dtype() {
        DType::I8 => bytes_of::<i8>(&field),
        DType::U8 => bytes_of::<u8>(&field),
        DType::I16 => bytes_of::<i16>(&field),
        DType::U16 => bytes_of::<u16>(&field),
        DType::I32 => bytes_of::<i32>(&field),
        DType::U32 => bytes_of::<u32>(&field),
        DType::I64 => bytes_of::<i64>(&field),
        DType::U64 => bytes_of::<u64>(&field),
        DType::F16 => bytes_of::<F16>(&field),
        DType::F32 => bytes_of::<f32>(&field),
        _ => bytes_of::<f64>(&field),
    }
}

fn assert_same_bits_on(device: Device) {
    let stores = RandomStores::write();
    stores.assert_same_bits(&Series::builder(), stores.folder.path().to_str().unwrap(), &device);
}

#[test]
#[ignore = "needs zarr-python; run `make test-zarr`"]
fn on_the_host() {
    assert_same_bits_on(Device::host());
}

#[test]
#[ignore = "needs zarr-python and a GPU"]
fn on_a_gpu() {
    crate::support::with_gpu(assert_same_bits_on);
}
