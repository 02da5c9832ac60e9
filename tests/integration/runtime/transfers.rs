use ncfeed::testing::FaultInjectingBackend;
use ncfeed::{Device, Error, Fold, Frames, GpuBuffer, Output, Series, Transfer};

use crate::support::{Folder, Spec, assert_refused, on_both_back_ends};

on_both_back_ends!(
    frames_are_the_same_under_every_transfer,
    #[cfg(feature = "cli")]
    the_command_takes_every_transfer,
);

fn frames_are_the_same_under_every_transfer(device: Device) {
    let folder = Folder::new();
    let values = Vec::from_iter((0..24 * 90 * 181).map(|at| at as f32));
    Spec::new(&[24, 90, 181]).deflate(&[1, 45, 181]).write(&folder.join("a.nc"), &values);
    let options = Frames::builder(&Series::open(folder.path()).unwrap()).device(device.clone());
    for &transfer in Transfer::ALL {
        assert!(device.supports(transfer));
        // So little that staging and slots are used many times over.
        let mut frames =
            options.clone().transfer(transfer).memory(1 << 20).threads(2).build().unwrap();
        let frame = |window: ncfeed::Result<ncfeed::Window>| window?[0].field("v")?.to_vec::<f32>();
        assert!(
            frames.by_ref().flat_map(|window| frame(window).unwrap()).eq(values.iter().copied()),
            "{transfer}"
        );

        let metrics = frames.metrics();
        let pins = !matches!(transfer, Transfer::Pageable | Transfer::Unified);
        assert_eq!(metrics.pinned_bytes() > 0, pins, "{transfer}");
        assert!(metrics.device_bytes() <= 1 << 20);
    }
}

#[cfg(feature = "cli")]
fn the_command_takes_every_transfer(device: Device) {
    use crate::support::cli::run;
    let folder = Folder::new();
    let export = |transfer: &str| {
        let out = folder.join("out.npy").display().to_string();
        let options = format!("--dtype f16 --device {device} --transfer {transfer}");
        let (status, _, stderr) = run(&format!("export data/packed --out {out} {options}"));
        (status, stderr, std::fs::read(out).unwrap())
    };
    // The kernel's overflow flag has to reach the host under every transfer too.
    let expected = export("pinned");
    assert!(expected.0 == 0 && expected.1.contains("too large for f16"));
    for transfer in Transfer::ALL {
        let (status, stderr, file) = export(transfer.name());
        assert!(
            status == 0 && stderr.contains("too large for f16") && file == expected.2,
            "{transfer}"
        );
    }
    let (status, stderr, _) = export("teleport");
    assert!(status == 2 && stderr.contains("pageable, pinned, in-place, zero-copy or unified"));
}

#[test]
fn a_transfer_that_the_device_lacks_is_an_error_that_names_it() {
    let device = FaultInjectingBackend::default().without_transfer(Transfer::Unified).open();
    assert!(!device.supports(Transfer::Unified) && device.supports(Transfer::ZeroCopy));
    let words = ["host lacks the unified transfer", "too modest", "use pinned"];
    let ring = GpuBuffer::builder(&Series::open("data/packed").unwrap()).output(Output::Raw);
    let error =
        assert_refused(ring.device(device.clone()).transfer(Transfer::Unified).build(), &words);
    assert!(matches!(error, Error::NoTransfer { .. }));
    assert_refused(Fold::builder(&device).transfer(Transfer::Unified).build(), &words);
}
