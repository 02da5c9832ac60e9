//! A forked child reads remote files, though its parent has connections open.
//!
//! This is a program of its own, so that no other test holds a lock at the fork.
#![cfg(feature = "remote")]

#[path = "integration/remote/server.rs"]
#[allow(dead_code, reason = "this test does not make the server fail")]
mod server;

use std::time::Duration;

use ncfeed::{Device, GpuBuffer, Result, Series, StorageOptions};

fn buffer_of(series: &Series) -> Result<GpuBuffer> {
    GpuBuffer::builder(series).variables(["T"]).device(Device::host()).slots(1).threads(1).build()
}

fn bits_of(buffer: &GpuBuffer) -> Result<Vec<u32>> {
    let handle = buffer.load_file(0, 0)?.handle_timeout(Duration::from_secs(30))?;
    Ok(handle.field("T")?.to_vec::<f32>()?.into_iter().map(f32::to_bits).collect())
}

#[test]
fn a_child_starts_its_own_network_and_leaves_the_parents_alone() -> Result<()> {
    let server = server::Server::new("data");
    let mut storage = StorageOptions::default().set("endpoint", server.endpoint())?;
    for pair in ["access_key_id=dummy", "secret_access_key=dummy", "hedge=false"] {
        storage = storage.set_pair(pair)?;
    }
    let series = Series::builder().storage(storage).open(["s3://bucket/storm/"])?;
    let buffer = buffer_of(&series)?;
    let expected = bits_of(&buffer)?;
    // The loader's threads may still be tidying up, under locks that the child would inherit.
    std::thread::sleep(Duration::from_millis(500));

    // SAFETY: every other thread is idle, and the child ends without returning.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            let read = buffer_of(&series).and_then(|buffer| bits_of(&buffer));
            libc::_exit(i32::from(!read.is_ok_and(|bits| bits == expected)));
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        status
    };
    assert_eq!(status, 0);
    assert!(bits_of(&buffer)? == expected);
    Ok(())
}
