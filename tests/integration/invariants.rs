//! A file of invariants with a single step, joined to a longer series.

use ncfeed::{Align, Channel, Device, Frames, Series};

use crate::support::{Folder, Spec, numbered};

#[test]
fn the_common_steps_ignore_an_invariant_whatever_its_date() {
    let folder = Folder::new();
    let open = |spec: Spec, name| Series::open(spec.write_in(&folder, name)).unwrap();
    let surface = open(Spec::at(10..14), "surface.nc");
    for &align in Align::ALL {
        for hour in [0, 10, 12, 99] {
            let invariants = open(Spec::at([hour]).named("lsm"), "invariants.nc");
            let joined = Series::join([("fx", &invariants), ("sfc", &surface)], align).unwrap();
            let steps = joined.common_steps().unwrap();
            assert_eq!((steps.len(), steps.time(0)), (4, surface.steps("v").unwrap().time(0)));

            let channels = [Channel::new("lsm").treat_as_static(true), "v".into()];
            let frames = Frames::builder(&joined).variables(channels).device(Device::host());
            let last = frames.build().unwrap().last().unwrap().unwrap();
            let values = |name| last[0].field(name).unwrap().to_vec::<f32>().unwrap();
            assert_eq!((values("lsm"), values("v")), (numbered([hour]), numbered([13])));
        }
    }
}

#[test]
fn a_join_that_leaves_one_common_step_has_that_step() {
    let folder = Folder::new();
    let open = |spec: Spec, name| Series::open(spec.write_in(&folder, name)).unwrap();
    let invariants = open(Spec::at([0]).named("lsm"), "invariants.nc");
    let early = open(Spec::at(1..4), "early.nc");
    let late = open(Spec::at(3..6), "late.nc");
    let parts = [("fx", &invariants), ("a", &early), ("b", &late)];
    let steps = Series::join(parts, Align::Common).unwrap().common_steps().unwrap();
    assert_eq!((steps.len(), steps.time(0)), (1, late.steps("v").unwrap().time(0)));
}
