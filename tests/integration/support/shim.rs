//! Runs a kernel's source on the CPU, under AddressSanitizer and UndefinedBehaviorSanitizer.

use std::collections::BTreeSet;
use std::fs::File;

use parking_lot::Mutex;

use super::Folder;

const FLAGS: &str = "-std=c++17 -O2 -g -Wall -Wextra -Wno-unknown-pragmas -no-pie \
    -fno-strict-aliasing -U_FORTIFY_SOURCE -fcf-protection=none \
    -fsanitize=address,undefined -fno-sanitize-recover=all";

/// What the program `kernels/host/{name}.cpp` writes for `input`.
pub fn run(name: &'static str, input: &[u8]) -> Vec<u8> {
    static BUILT: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let program = format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"));
    let mut built = BUILT.lock();
    if !built.contains(name) {
        let mut compiler = crate::support::child::program("g++");
        compiler.args(FLAGS.split_whitespace());
        compiler.args([&format!("kernels/host/{name}.cpp"), "-o", &program]);
        let status = compiler.status().expect("this test needs g++");
        assert!(status.success(), "the kernel does not compile for the host");
        built.insert(name);
    }
    drop(built);

    let folder = Folder::new();
    std::fs::write(folder.join("in"), input).unwrap();
    let mut command = crate::support::child::program(program);
    // The kernel allocates nothing, and the search for leaks fails where `ptrace` is forbidden.
    command.env("ASAN_OPTIONS", "detect_leaks=0");
    let run = command.stdin(File::open(folder.join("in")).unwrap()).output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    run.stdout
}

/// Runs each test on the calling module's `through_the_shim`, and hands it to that module's `on_gpu`.
macro_rules! on_both_kernels {
    ($($test:ident),* $(,)?) => {
        mod shim {$(
            #[test]
            fn $test() {
                super::$test(&super::through_the_shim);
            }
        )*}
        mod cuda {$(
            #[test]
            #[cfg_attr(not(feature = "cuda"), ignore = "needs the `cuda` feature and a GPU")]
            fn $test() {
                crate::support::with_gpu(|gpu| super::on_gpu(&gpu, super::$test));
            }
        )*}
    };
}
pub(crate) use on_both_kernels;
