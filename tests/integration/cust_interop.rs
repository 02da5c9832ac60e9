//! Beside a program that uses cust itself.

use std::ptr;

use cust::prelude::{Context, StreamFlags};
use cust::sys;
use ncfeed::{Array, Device, Element, GpuBuffer, Group, HostArray, Series, Stream, Timer, View};

use crate::support::{Folder, PATIENCE, assert_refused, numbered, values, with_gpu};

fn primary_context() -> Context {
    Context::new(cust::device::Device::get_device(0).unwrap()).unwrap()
}

fn current_context() -> sys::CUcontext {
    let mut current = ptr::null_mut();
    // SAFETY: `current` is a place for the result.
    assert_eq!(unsafe { sys::cuCtxGetCurrent(&mut current) } as u32, 0);
    current
}

pub fn download<T: Element>(view: View<'_, T>) -> Vec<T> {
    let _context = primary_context();
    let mut host = bytemuck::zeroed_vec::<T>(view.len());
    // SAFETY: both hold `view.len()` elements, and the copy is synchronous.
    let status = unsafe {
        sys::cuMemcpyDtoH_v2(host.as_mut_ptr().cast(), view.ptr() as _, size_of_val(&host[..]))
    };
    assert_eq!(status as u32, 0);
    host
}

/// # Safety
/// Both ranges must be lent to `stream`.
pub unsafe fn queue_copy(stream: &Stream, to: usize, from: usize, bytes: usize) {
    let _context = primary_context();
    let stream = stream.as_raw().unwrap().cast();
    // SAFETY: the same contract.
    assert_eq!(unsafe { sys::cuMemcpyAsync(to as _, from as _, bytes, stream) } as u32, 0);
}

#[test]
fn arrays_and_timers_work_on_a_cust_stream() {
    with_gpu(|device| {
        let _context = primary_context();
        let ours = device.stream().unwrap();
        let stream = cust::stream::Stream::new(StreamFlags::DEFAULT, None).unwrap();
        let [mut array, mut copy] = [(); 2].map(|()| Array::zeros(&device, 2).unwrap());
        let mut timer = Timer::start(&device, &stream).unwrap();
        let pinned = HostArray::from_slice(&device, &[4, 5i16]).unwrap();
        array.upload(pinned, &ours).unwrap().wait_on(&stream).unwrap();
        array.copy_to(&mut copy, &stream).unwrap();
        timer.lap(&stream).unwrap();
        assert_eq!(copy.get(1, &stream).unwrap().wait().unwrap(), 5);
        assert!(!timer.wait().unwrap()[0].is_zero());
    });
}

#[test]
fn a_member_has_its_context_current_and_leaves_a_foreign_stream_to_its_owner() {
    with_gpu(|device| {
        let context = primary_context();
        let theirs = cust::stream::Stream::new(StreamFlags::DEFAULT, None).unwrap();
        // SAFETY: `theirs` outlives the group.
        let wrapped = unsafe { Stream::from_raw(&device, theirs.as_inner().cast()) }.unwrap();
        let mut group = Group::with_streams([wrapped]).unwrap();
        let seen = group.execute(|member| {
            ncfeed::Result::<_>::Ok([
                current_context() as usize,
                member.stream().as_raw().unwrap() as usize,
            ])
        });
        assert_eq!(
            *seen[0].as_ref().unwrap(),
            [context.as_raw() as usize, theirs.as_inner() as usize]
        );

        drop(group);
        let pooled = [(); 40].map(|()| device.stream().unwrap());
        assert!(pooled.iter().all(|stream| stream.as_raw() != Some(theirs.as_inner().cast())));
        theirs.synchronize().unwrap();
    });
}

#[test]
fn work_on_a_cust_stream_keeps_its_slot() {
    with_gpu(|device| {
        let folder = Folder::with_series(&[1, 1]);
        let buffer = GpuBuffer::builder(&Series::open(folder.path()).unwrap())
            .device(device)
            .build()
            .unwrap();
        let _context = primary_context();
        let stream = cust::stream::Stream::new(StreamFlags::DEFAULT, None).unwrap();
        let mut copy = cust::memory::LockedBuffer::new(&0f32, 32).unwrap();
        let (key, opened) = std::sync::mpsc::channel::<()>();

        let handle = buffer.load_file(0, 0).unwrap().handle().unwrap();
        stream.add_callback(Box::new(move || opened.recv_timeout(PATIENCE).unwrap_or(()))).unwrap();
        // SAFETY: both hold 32 elements, and `copy` is read only after the stream has finished.
        let launch = |view: View<'_, f32>| unsafe {
            sys::cuMemcpyDtoHAsync_v2(
                copy.as_mut_ptr().cast(),
                view.ptr() as _,
                128,
                stream.as_inner(),
            )
        };
        assert_eq!(handle.field("v").unwrap().on(&stream, launch).unwrap() as u32, 0);
        drop(handle);

        buffer.load_file(1, 0).unwrap();
        drop(buffer.load_file(1, 1).unwrap().handle().unwrap());
        assert!(buffer.try_handle(0).unwrap().is_none());
        drop(key);
        stream.synchronize().unwrap();
        assert_eq!(
            (copy.to_vec(), values(&buffer.handle(0).unwrap())),
            (numbered([0]), numbered([1]))
        );
    });
}

#[test]
fn current_context_of_the_calling_thread_is_left_alone() {
    with_gpu(|_| {
        let use_ncfeed = || {
            let builder = GpuBuffer::builder(&Series::open("data/packed").unwrap());
            let buffer = builder.device(Device::cuda(0).unwrap()).build().unwrap();
            buffer
                .load_file(0, 0)
                .unwrap()
                .handle()
                .unwrap()
                .field("msl")
                .unwrap()
                .to_bytes()
                .unwrap();
            assert!(current_context().is_null());
        };
        std::thread::spawn(use_ncfeed).join().unwrap();
    });
}

#[test]
fn gpu_that_is_not_there_is_named() {
    with_gpu(|_| drop(assert_refused(Device::cuda(99), &["cuda:99", "the driver sees"])));
}
