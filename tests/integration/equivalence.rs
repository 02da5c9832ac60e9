//! Random variables, written through libnetcdf, give the same bits on both read paths.

use std::ffi::{CStr, CString, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ncfeed::{Device, GpuBuffer, Output, Series};
use netcdf_sys as nc;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::support::{BOTH_PATHS, Folder, on_both_back_ends, open};

on_both_back_ends!(direct_path_gives_the_bits_of_the_library_path);

/// libnetcdf's numbers, with the bytes of each. The classic formats but CDF-5 have the first five.
const TYPES: [(c_int, usize); 10] = [
    (nc::NC_BYTE, 1),
    (nc::NC_SHORT, 2),
    (nc::NC_INT, 4),
    (nc::NC_FLOAT, 4),
    (nc::NC_DOUBLE, 8),
    (nc::NC_UBYTE, 1),
    (nc::NC_USHORT, 2),
    (nc::NC_UINT, 4),
    (nc::NC_INT64, 8),
    (nc::NC_UINT64, 8),
];

/// Each with the number of its values.
const ATTRIBUTES: [(&CStr, usize); 6] = [
    (c"missing_value", 2),
    (c"valid_range", 2),
    (c"valid_min", 1),
    (c"valid_max", 1),
    (c"scale_factor", 1),
    (c"add_offset", 1),
];

#[derive(Debug, Clone)]
struct Axis {
    len: usize,
    chunk: usize,
    /// How many indices at its end are never written.
    unwritten: usize,
    unlimited: bool,
}

#[derive(Debug, Clone)]
struct Case {
    mode: c_int,
    stored: usize,
    axes: Vec<Axis>,
    chunked: bool,
    big_endian: bool,
    shuffle: bool,
    deflate: c_int,
    fletcher32: bool,
    fill: Option<i8>,
    unsigned: bool,
    /// For each of [`ATTRIBUTES`], its type and values.
    attributes: [Option<(usize, [i8; 2])>; 6],
    /// More attributes, which from about nine on move all of them into a heap.
    comments: usize,
    noise: Vec<u8>,
}

fn cases() -> impl Strategy<Value = Case> {
    let axis = (1..7usize, 0..7usize, select(&[0, 0, 0, 1, 3][..]), prop::bool::weighted(0.3));
    let axis = axis.prop_map(|(len, chunk, unwritten, unlimited)| Axis {
        len,
        chunk: 1 + chunk % len,
        unwritten: unwritten.min(len),
        unlimited,
    });
    let modes = [0, nc::NC_64BIT_OFFSET, nc::NC_64BIT_DATA, nc::NC_NETCDF4 | nc::NC_CLASSIC_MODEL];
    let mode = prop_oneof![1 => select(modes.to_vec()), 2 => Just(nc::NC_NETCDF4)];
    let attributes =
        prop::array::uniform6(prop::option::weighted(0.3, (0..10usize, [-3..3i8, -3..9i8])));
    // Mostly zeros and ones, so that values meet fills and bounds.
    let noise = vec(prop_oneof![6 => Just(0), 2 => 0..4u8, 1 => Just(255), 2 => any::<u8>()], 61);
    let storage = (mode, 0..10usize, vec(axis, 0..5), any::<[bool; 5]>(), 0..4);
    (storage, prop::option::of(-2..3i8), attributes, 0..12usize, noise).prop_map(
        |((mode, stored, axes, flags, deflate), fill, attributes, comments, noise)| {
            let [chunked, big_endian, shuffle, fletcher32, unsigned] = flags;
            Case {
                mode,
                stored,
                axes,
                chunked,
                big_endian,
                shuffle,
                deflate,
                fletcher32,
                fill,
                unsigned,
                attributes,
                comments,
                noise,
            }
        },
    )
}

#[track_caller]
fn ok(status: c_int) {
    assert_eq!(status, nc::NC_NOERR);
}

impl Case {
    fn type_at(&self, at: usize) -> (c_int, usize) {
        let has_all = [nc::NC_NETCDF4, nc::NC_64BIT_DATA].contains(&self.mode);
        TYPES[at % if has_all { 10 } else { 5 }]
    }

    /// Writes `v`, and returns its bytes if all of it was written.
    fn write(&self, path: &Path) -> Option<Vec<u8>> {
        let (kind, width) = self.type_at(self.stored);
        let written: Vec<usize> = self.axes.iter().map(|axis| axis.len - axis.unwritten).collect();
        let bytes: Vec<u8> = self
            .noise
            .iter()
            .copied()
            .cycle()
            .take(written.iter().product::<usize>() * width)
            .collect();
        let name = |text: String| CString::new(text).unwrap();
        let (mut file, mut v, mut ids) = (0, 0, vec![0; self.axes.len()]);
        let _lock = nc::libnetcdf_lock.lock();
        // SAFETY: under the lock, with terminated names, and arrays as long as each call is told.
        unsafe {
            ok(nc::nc_create(
                CString::new(path.as_os_str().as_bytes()).unwrap().as_ptr(),
                self.mode,
                &mut file,
            ));
            let mut rulers = Vec::new();
            for (at, (axis, id)) in self.axes.iter().zip(&mut ids).enumerate() {
                let unlimited = axis.unlimited && (at == 0 || self.mode == nc::NC_NETCDF4);
                ok(nc::nc_def_dim(
                    file,
                    name(format!("d{at}")).as_ptr(),
                    if unlimited { 0 } else { axis.len },
                    id,
                ));
                // It makes an unlimited dimension its full length.
                let mut ruler = 0;
                ok(nc::nc_def_var(
                    file,
                    name(format!("ruler{at}")).as_ptr(),
                    nc::NC_SHORT,
                    1,
                    id,
                    &mut ruler,
                ));
                rulers.push((ruler, axis.len - 1));
            }
            ok(nc::nc_def_var(file, c"v".as_ptr(), kind, ids.len() as c_int, ids.as_ptr(), &mut v));
            self.define_storage(file, v);
            self.define_attributes(file, v);
            ok(nc::nc_enddef(file));
            for (ruler, last) in rulers {
                ok(nc::nc_put_var1_short(file, ruler, &last, &1));
            }
            if !bytes.is_empty() {
                // libnetcdf may swap the bytes in place.
                let (start, values) = ([0; 5], bytes.clone());
                ok(nc::nc_put_vara(
                    file,
                    v,
                    start.as_ptr(),
                    written.as_ptr(),
                    values.as_ptr().cast(),
                ));
            }
            ok(nc::nc_close(file));
        }
        self.axes.iter().all(|axis| axis.unwritten == 0).then_some(bytes)
    }

    /// # Safety
    /// Under the lock, in define mode.
    unsafe fn define_storage(&self, file: c_int, v: c_int) {
        if self.mode & nc::NC_NETCDF4 == 0 {
            return;
        }
        let chunks: Vec<usize> = self.axes.iter().map(|axis| axis.chunk).collect();
        // SAFETY: the caller's, and there is a chunk length for each dimension.
        unsafe {
            ok(nc::nc_def_var_endian(
                file,
                v,
                if self.big_endian { nc::NC_ENDIAN_BIG } else { nc::NC_ENDIAN_LITTLE },
            ));
            if self.chunked && !chunks.is_empty() {
                ok(nc::nc_def_var_chunking(file, v, nc::NC_CHUNKED, chunks.as_ptr()));
                ok(nc::nc_def_var_deflate(
                    file,
                    v,
                    self.shuffle.into(),
                    (self.deflate > 0).into(),
                    3 * self.deflate,
                ));
                ok(nc::nc_def_var_fletcher32(file, v, self.fletcher32.into()));
            }
        }
    }

    /// # Safety
    /// Under the lock, in define mode.
    unsafe fn define_attributes(&self, file: c_int, v: c_int) {
        let numbers = |name: &CStr, at, values: &[i8]| {
            let kind = self.type_at(at).0;
            let is_unsigned =
                [nc::NC_UBYTE, nc::NC_USHORT, nc::NC_UINT, nc::NC_UINT64].contains(&kind);
            let values: Vec<f64> = values
                .iter()
                .map(|&value| if is_unsigned { value.abs() } else { value }.into())
                .collect();
            // SAFETY: the caller's, and the length is that of the values.
            ok(unsafe {
                nc::nc_put_att_double(file, v, name.as_ptr(), kind, values.len(), values.as_ptr())
            });
        };
        let text = |name: &CStr| {
            // SAFETY: the caller's, and the length is that of the text.
            ok(unsafe { nc::nc_put_att_text(file, v, name.as_ptr(), 4, c"True".as_ptr()) })
        };
        if let Some(fill) = self.fill {
            numbers(c"_FillValue", self.stored, &[fill]);
        }
        for ((name, len), attribute) in ATTRIBUTES.into_iter().zip(self.attributes) {
            attribute.into_iter().for_each(|(at, values)| numbers(name, at, &values[..len]));
        }
        if self.unsigned {
            text(c"_Unsigned");
        }
        (0..self.comments).for_each(|at| text(&CString::new(format!("comment{at}")).unwrap()));
    }
}

fn load_bytes(series: &Series, output: Output, device: &Device) -> ncfeed::Result<Vec<u8>> {
    let builder = GpuBuffer::builder(series).variables(["v"]).output(output).device(device.clone());
    builder.slots(1).threads(2).build()?.load_file(0, 0)?.handle()?.field("v")?.to_bytes()
}

fn direct_path_gives_the_bits_of_the_library_path(device: Device) {
    let config = Config { cases: 400, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::default()));
    let outputs = select(&[Output::F32, Output::F64, Output::F16, Output::Bf16][..]);
    let outcome = runner.run(&(cases(), outputs), |(case, output)| {
        let folder = Folder::new();
        let written = case.write(&folder.join("a.nc"));
        let [direct, library] = BOTH_PATHS.map(|reader| open(folder.join("a.nc"), reader));
        let (direct, library) = (direct?, library?);
        let raw = load_bytes(&direct, Output::Raw, &device)?;
        prop_assert_eq!(&raw, &load_bytes(&library, Output::Raw, &device)?);
        prop_assert!(written.is_none_or(|written| written == raw));
        // The library's side is decoded on the host, which holds a GPU to the host's bits too.
        prop_assert_eq!(
            load_bytes(&direct, output, &device)?,
            load_bytes(&library, output, &Device::host())?
        );
        Ok(())
    });
    outcome.unwrap();
}
