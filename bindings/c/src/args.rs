//! Wrappers for the pointers that C passes in. Rust code cannot construct these types, so each
//! holds what the header requires of the caller: null, or a pointer of the declared type that stays
//! valid until the call returns.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::str::FromStr;
use std::{ptr, slice};

use crate::status::{EarlyReturn, Result, guard, invalid_argument};

/// Converts to a C string, dropping any NUL bytes.
pub fn c_string(text: impl Into<Vec<u8>>) -> CString {
    let mut bytes = text.into();
    bytes.retain(|&byte| byte != 0);
    CString::new(bytes).unwrap_or_default()
}

fn null_error(what: &str) -> EarlyReturn {
    invalid_argument(format!("{what} is NULL"))
}

pub fn unknown_option() -> EarlyReturn {
    invalid_argument("an option is set that this version of ncfeed does not have")
}

/// Fails if the handle is NULL. The bound checks the header's promise that threads may share a handle.
pub fn require_handle<T: Send>(handle: Option<T>) -> Result<T> {
    handle.ok_or_else(|| null_error("a handle"))
}

/// `None` for zero, which stands for an option's default.
pub fn non_zero(number: usize) -> Option<usize> {
    Some(number).filter(|&number| number != 0)
}

pub fn free<T: Send>(handle: Option<Box<T>>) {
    guard(|| {
        drop(handle);
        Ok(())
    });
}

/// Fails if no array can have `count` elements, as when C has passed a negative number.
fn check_count<T>(count: usize, what: &str) -> Result {
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(invalid_argument(format!("{what} cannot have {count} elements")));
    }
    Ok(())
}

/// A `const char *` argument.
#[repr(transparent)]
pub struct StrPtr(*const c_char);

impl StrPtr {
    fn c_str(&self) -> Option<&CStr> {
        // SAFETY: the string is NUL-terminated, and outlives the call.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }

    pub fn optional(&self) -> Result<Option<&str>> {
        let utf8 = |text| {
            CStr::to_str(text).map_err(|_| invalid_argument(format!("{text:?} is not UTF-8")))
        };
        self.c_str().map(utf8).transpose()
    }

    pub fn get(&self, what: &str) -> Result<&str> {
        self.optional()?.ok_or_else(|| null_error(what))
    }

    pub fn path(&self) -> Result<&Path> {
        Ok(OsStr::from_bytes(self.c_str().ok_or_else(|| null_error("a path"))?.to_bytes()).as_ref())
    }

    pub fn parse<T: FromStr<Err = ncfeed::Error>>(&self) -> Result<Option<T>> {
        Ok(self.optional()?.map(str::parse).transpose()?)
    }
}

/// A `const T *` argument, whose length is another argument.
#[repr(transparent)]
pub struct ArrayPtr<T>(*const T);

impl<T> ArrayPtr<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// `count` must be the length that C passed with the pointer.
    pub fn get(&self, count: usize, what: &str) -> Result<&[T]> {
        check_count::<T>(count, what)?;
        match count {
            0 => Ok(&[]),
            _ if self.is_null() => Err(null_error(what)),
            // SAFETY: the array has `count` elements, and outlives the call.
            _ => Ok(unsafe { slice::from_raw_parts(self.0, count) }),
        }
    }
}

/// An output parameter. The memory that it points to may be uninitialised.
#[repr(transparent)]
pub struct OutPtr<T>(*mut T);

impl<T> OutPtr<T> {
    pub const NULL: Self = Self(ptr::null_mut());

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn set_if_not_null(&self, value: T) {
        if !self.is_null() {
            // SAFETY: the pointer is not null, so it is valid for writing a `T`.
            unsafe { self.0.write(value) };
        }
    }

    /// Fails if the pointer is NULL.
    pub fn require(&self) -> Result {
        if self.is_null() { Err(null_error("the output pointer")) } else { Ok(()) }
    }

    pub fn set(&self, value: T) -> Result {
        self.set_if_not_null(value);
        self.require()
    }

    /// The output as an array. `count` must not exceed the length that C passed with the pointer.
    pub fn as_uninit_slice(&mut self, count: usize) -> Result<&mut [MaybeUninit<T>]> {
        self.require()?;
        check_count::<T>(count, "the output")?;
        // SAFETY: the array has `count` elements, and only this call uses it.
        Ok(unsafe { slice::from_raw_parts_mut(self.0.cast(), count) })
    }
}

impl<T> OutPtr<Option<Box<T>>> {
    /// Stores a new handle, or NULL if `create` fails.
    pub fn set_new_handle(&self, create: impl FnOnce() -> Result<T>) -> Result {
        self.set(None)?;
        self.set(Some(Box::new(create()?)))
    }
}

/// A caller's buffer for a result of variable length: the header's `out`, `capacity` and `needed`.
pub struct OutBuffer<T> {
    pub out: OutPtr<T>,
    pub capacity: usize,
    pub needed: OutPtr<usize>,
}

impl<T: Copy + Default> OutBuffer<T> {
    /// Reports `len` in `needed`, and has `write` fill `len` elements unless `out` is NULL.
    pub fn fill_with(self, len: usize, write: impl FnOnce(&mut [T]) -> Result) -> Result {
        let Self { mut out, capacity, needed } = self;
        needed.set_if_not_null(len);
        if out.is_null() {
            return Ok(());
        }
        if capacity < len {
            return Err(invalid_argument(format!(
                "the result needs a capacity of {len}, not {capacity}"
            )));
        }
        let elements = out.as_uninit_slice(len)?;
        elements.fill(MaybeUninit::new(T::default()));
        // SAFETY: all elements have just been initialised.
        write(unsafe { &mut *(ptr::from_mut(elements) as *mut [T]) })
    }

    pub fn fill(self, values: &[T]) -> Result {
        self.fill_with(values.len(), |out| {
            out.copy_from_slice(values);
            Ok(())
        })
    }
}

impl OutBuffer<u8> {
    pub fn fill_text(self, text: impl ToString) -> Result {
        self.fill(c_string(text.to_string()).as_bytes_with_nul())
    }
}

/// A `repr(C)` struct whose first field is its size.
///
/// # Safety
/// All-zero bytes must be a valid value of the type, as must anything that the header lets C store
/// in it.
pub unsafe trait VersionedStruct {}

/// A pointer to a struct as the caller's header declares it. That header may be older or newer than
/// this library, so the struct may be shorter or longer than `T`.
#[repr(transparent)]
pub struct StructPtr<T>(*mut T);

impl<T: VersionedStruct> StructPtr<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    fn size(&self) -> Result<usize> {
        const MAX_STRUCT_SIZE: usize = 4096;
        // SAFETY: both callers have checked that the pointer is not null, and every version of the
        // struct starts with its size.
        match unsafe { self.0.cast::<usize>().read() } {
            size if (1..=MAX_STRUCT_SIZE).contains(&size) && size % size_of::<usize>() == 0 => {
                Ok(size)
            }
            size => Err(invalid_argument(format!("struct_size is {size}; start from NCFEED_INIT"))),
        }
    }

    /// Copies the struct in. Fields that the caller's version lacks are zero. Fails if a field that
    /// only the caller's version has is set.
    pub fn read(&self) -> Result<T> {
        let size = if self.0.is_null() { 0 } else { self.size()? };
        let mut value = MaybeUninit::<T>::zeroed();
        let source = self.0.cast::<u8>();
        // SAFETY: the caller's struct has `size` bytes, and `VersionedStruct` guarantees that the
        // result is valid.
        unsafe {
            if (size_of::<T>()..size).any(|offset| source.add(offset).read() != 0) {
                return Err(unknown_option());
            }
            if size > 0 {
                source.copy_to(value.as_mut_ptr().cast(), size.min(size_of::<T>()));
            }
            Ok(value.assume_init())
        }
    }

    /// Copies a struct out. Leaves `struct_size`, and any fields that only the caller's version
    /// has, unchanged.
    pub fn write(&self, create: impl FnOnce() -> Result<T>) -> Result {
        if self.0.is_null() {
            return Err(null_error("the output pointer"));
        }
        let size_field = size_of::<usize>();
        let size = self.size()?;
        let value = create()?;
        // SAFETY: the copy ends at the end of the shorter struct.
        unsafe {
            let source = ptr::from_ref(&value).cast::<u8>().add(size_field);
            source.copy_to(
                self.0.cast::<u8>().add(size_field),
                size.min(size_of::<T>()) - size_field,
            );
        }
        Ok(())
    }
}

/// Declares one of the header's structs, and adds its leading `struct_size` field.
macro_rules! versioned_struct {
    (pub struct $name:ident { $($field:ident: $type:ty,)+ }) => {
        #[repr(C)]
        pub struct $name {
            struct_size: usize,
            $($field: $type,)+
        }

        // SAFETY: the fields of such structs are integers and pointers, which may be null.
        unsafe impl crate::args::VersionedStruct for $name {}
    };
}
pub(crate) use versioned_struct;

/// Calls each `method` on a builder, if its value is `Some`.
macro_rules! apply_options {
    ($builder:expr; $($method:ident: $value:expr),+ $(,)?) => {{
        let builder = $builder;
        $(let builder = match $value {
            Some(value) => builder.$method(value),
            None => builder,
        };)+
        builder
    }};
}
pub(crate) use apply_options;
