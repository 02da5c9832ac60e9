//! Random calls against injected faults, what a failed read leaves behind, and a soak. Each takes a
//! process of its own, because its faults and its counts are the whole process's.

mod aftermath;
mod archive;
mod buffers;
mod caller;
mod descriptors;
mod faults;
mod kept_arrays;
mod locks;
mod memory;
mod playing;
mod soak;
mod stale;
mod stress;

use std::time::{Duration, Instant};

use ncfeed::Device;

use crate::support::PATIENCE;

const IS_ALONE: &str = "NCFEED_TEST_IS_ALONE";

/// Starts this program again for one test of `module`, and has `test` run there.
fn alone(module: &str, name: &str, device: Device, test: impl FnOnce(Device)) {
    if std::env::var_os(IS_ALONE).is_some() {
        return test(device);
    }
    let (_, module) = module.split_once("::").unwrap();
    let name = format!("{module}::{}::{name}", if device.is_host() { "host" } else { "cuda" });
    let mut child = crate::support::child::program(std::env::current_exe().unwrap());
    child.args([&name, "--exact", "--nocapture"]).env(IS_ALONE, "1");
    // The log would fill with the faults, and the allocator's caches would count as memory in use.
    child.env("RUST_LOG", "off").env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
    let output = child.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains(" 1 passed"), "{}\n{said}", output.status);
    println!("{said}");
}

/// Makes a test out of each function, which runs on the host in a process of its own.
macro_rules! alone_on_the_host {
    ($($test:ident),* $(,)?) => {
        mod host {$(
            #[test]
            fn $test() {
                let module = module_path!().strip_suffix("::host").unwrap();
                super::super::alone(module, stringify!($test), ncfeed::Device::host(), super::$test);
            }
        )*}
    };
}
use alone_on_the_host;

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// Memory that running work used, and the threads that free it, go a moment after their owner.
#[track_caller]
fn assert_settles<T: PartialEq + std::fmt::Debug>(look: impl Fn() -> T, expected: T) {
    let start = Instant::now();
    while look() != expected && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
    assert_eq!(look(), expected);
}
