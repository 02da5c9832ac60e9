//! Pointers from C. Rust code cannot make these types, so each holds what the header asks of the
//! caller: null, or a pointer to what its type says, which is good until the call returns.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::str::FromStr;
use std::{ptr, slice};

use crate::status::{Result, Stop, guard, invalid};

/// Without any NULs that it had.
pub fn c_string(text: impl Into<Vec<u8>>) -> CString {
    let mut bytes = text.into();
    bytes.retain(|&byte| byte != 0);
    CString::new(bytes).unwrap_or_default()
}

fn null(what: &str) -> Stop {
    invalid(format!("{what} is NULL"))
}

pub fn unknown_option() -> Stop {
    invalid("an option is set that this version of ncfeed does not have")
}

/// A handle that must be there.
pub fn given<T>(handle: Option<T>) -> Result<T> {
    handle.ok_or_else(|| null("a handle"))
}

/// Where zero means the default.
pub fn stated(number: usize) -> Option<usize> {
    Some(number).filter(|&number| number != 0)
}

pub fn free<T>(handle: Option<Box<T>>) {
    guard(|| {
        drop(handle);
        Ok(())
    });
}

#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    fn c_str(&self) -> Option<&CStr> {
        // SAFETY: it is terminated, and outlives the call.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }

    pub fn optional(&self) -> Result<Option<&str>> {
        let utf8 = |text| CStr::to_str(text).map_err(|_| invalid(format!("{text:?} is not UTF-8")));
        self.c_str().map(utf8).transpose()
    }

    pub fn get(&self, what: &str) -> Result<&str> {
        self.optional()?.ok_or_else(|| null(what))
    }

    pub fn path(&self) -> Result<&Path> {
        Ok(OsStr::from_bytes(self.c_str().ok_or_else(|| null("a path"))?.to_bytes()).as_ref())
    }

    pub fn word<T: FromStr<Err = ncfeed::Error>>(&self) -> Result<Option<T>> {
        Ok(self.optional()?.map(str::parse).transpose()?)
    }
}

#[repr(transparent)]
pub struct List<T>(*const T);

impl<T> List<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// `count` is the one that C gave with it.
    pub fn get(&self, count: usize, what: &str) -> Result<&[T]> {
        match count {
            0 => Ok(&[]),
            _ if self.is_null() => Err(null(what)),
            _ if count > isize::MAX as usize / size_of::<T>() => {
                Err(invalid(format!("{what} cannot have {count} elements")))
            }
            // SAFETY: there are that many, and they outlive the call.
            _ => Ok(unsafe { slice::from_raw_parts(self.0, count) }),
        }
    }
}

/// A place for one result. It need not have been initialised.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn set_if_wanted(&self, value: T) {
        if !self.is_null() {
            // SAFETY: it is a place for a `T`.
            unsafe { self.0.write(value) };
        }
    }

    pub fn set(&self, value: T) -> Result {
        self.set_if_wanted(value);
        if self.is_null() { Err(null("the place for the result")) } else { Ok(()) }
    }

    /// All `count` places, where C gave that number with it.
    pub fn places(&mut self, count: usize) -> Result<&mut [MaybeUninit<T>]> {
        match count {
            _ if self.is_null() => Err(null("the place for the result")),
            // SAFETY: there are that many, and only this call uses them.
            _ => Ok(unsafe { slice::from_raw_parts_mut(self.0.cast(), count) }),
        }
    }
}

impl<T> Out<Option<Box<T>>> {
    /// Gives C a new handle, or null.
    pub fn give(&self, make: impl FnOnce() -> Result<T>) -> Result {
        self.set(None)?;
        self.set(Some(Box::new(make()?)))
    }
}

/// The header's `out`, `capacity` and `needed`.
pub struct Room<T>(pub Out<T>, pub usize, pub Out<usize>);

impl<T: Copy + Default> Room<T> {
    /// Has `write` fill `len` elements, unless only their number is wanted.
    pub fn fill_with(self, len: usize, write: impl FnOnce(&mut [T]) -> Result) -> Result {
        let Self(mut out, capacity, needed) = self;
        needed.set_if_wanted(len);
        if out.is_null() {
            return Ok(());
        }
        if capacity < len {
            return Err(invalid(format!("the result needs a capacity of {len}, not {capacity}")));
        }
        let places = out.places(len)?;
        places.fill(MaybeUninit::new(T::default()));
        // SAFETY: all have just been initialised.
        write(unsafe { &mut *(ptr::from_mut(places) as *mut [T]) })
    }

    pub fn fill(self, values: &[T]) -> Result {
        self.fill_with(values.len(), |out| {
            out.copy_from_slice(values);
            Ok(())
        })
    }
}

impl Room<u8> {
    pub fn text(self, text: impl ToString) -> Result {
        self.fill(c_string(text.to_string()).as_bytes_with_nul())
    }
}

/// A `repr(C)` struct whose first field is its size.
///
/// # Safety
/// All zeros must be a value of it, and so must whatever the header lets C put there.
pub unsafe trait Sizable {}

/// A struct of the header that the caller was built with, which may be older or newer than ours.
#[repr(transparent)]
pub struct Struct<T>(*mut T);

impl<T: Sizable> Struct<T> {
    fn size(&self) -> Result<usize> {
        const MOST: usize = 4096;
        // SAFETY: both callers have seen that it is not null, and every version starts with its size.
        match unsafe { self.0.cast::<usize>().read() } {
            size if (1..=MOST).contains(&size) && size % size_of::<usize>() == 0 => Ok(size),
            size => Err(invalid(format!("struct_size is {size}; start from NCFEED_INIT"))),
        }
    }

    /// What the caller's lacks is zero.
    pub fn read(&self) -> Result<T> {
        let size = if self.0.is_null() { 0 } else { self.size()? };
        let (mut value, from) = (MaybeUninit::<T>::zeroed(), self.0.cast::<u8>());
        // SAFETY: the caller's struct has `size` bytes, and `Sizable` vouches for the result.
        unsafe {
            if (size_of::<T>()..size).any(|at| from.add(at).read() != 0) {
                return Err(unknown_option());
            }
            if size > 0 {
                from.copy_to(value.as_mut_ptr().cast(), size.min(size_of::<T>()));
            }
            Ok(value.assume_init())
        }
    }

    /// Leaves the size, and any fields that only the caller's has, as they are.
    pub fn write(&self, make: impl FnOnce() -> Result<T>) -> Result {
        if self.0.is_null() {
            return Err(null("the place for the result"));
        }
        let (skipped, size, value) = (size_of::<usize>(), self.size()?, make()?);
        // SAFETY: both structs have that many bytes.
        unsafe {
            let from = ptr::from_ref(&value).cast::<u8>().add(skipped);
            from.copy_to(self.0.cast::<u8>().add(skipped), size.min(size_of::<T>()) - skipped);
        }
        Ok(())
    }
}

/// Declares a struct of the header, after its `struct_size`.
macro_rules! sizable {
    (pub struct $name:ident { $($field:ident: $type:ty,)+ }) => {
        #[repr(C)]
        pub struct $name {
            struct_size: usize,
            $($field: $type,)+
        }

        // SAFETY: the fields of such structs are integers and pointers, which may be null.
        unsafe impl crate::args::Sizable for $name {}
    };
}
pub(crate) use sizable;

/// Calls `method` on a builder with each value that is `Some`.
macro_rules! with_stated {
    ($builder:expr; $($method:ident: $value:expr),+ $(,)?) => {{
        let builder = $builder;
        $(let builder = match $value {
            Some(value) => builder.$method(value),
            None => builder,
        };)+
        builder
    }};
}
pub(crate) use with_stated;
