//! The wire encoding of integers, lists, shared values and records. The folder's docs specify it.

use std::any::Any;
use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::rc::Rc;

/// 128 bits, at 7 bits per byte.
const MAX_INTEGER_BYTES: usize = 19;

pub(crate) fn serialize(value: &impl Wire) -> Vec<u8> {
    let mut writer = Writer::default();
    value.write(&mut writer);
    writer.bytes
}

/// Returns `None` unless `bytes` hold exactly one `T`.
pub(crate) fn deserialize<T: Wire>(bytes: &[u8]) -> Option<T> {
    let mut reader = Reader { remaining: bytes, shared: Vec::new() };
    let value = T::read(&mut reader)?;
    reader.remaining.is_empty().then_some(value)
}

/// A value with an encoding. Each takes at least one byte, so the input bounds a list's length.
pub(crate) trait Wire: Sized {
    fn write(&self, writer: &mut Writer);

    /// Returns `None` if the next bytes do not encode a value of this type.
    fn read(reader: &mut Reader<'_>) -> Option<Self>;
}

#[derive(Default)]
pub(crate) struct Writer {
    bytes: Vec<u8>,
    /// The number of each shared value written so far, by address. [`serialize`] borrows all the
    /// values, so no address is reused.
    shared: HashMap<*const (), usize>,
}

impl Writer {
    fn write_list<T: Wire>(&mut self, items: &[T]) {
        items.len().write(self);
        items.iter().for_each(|item| item.write(self));
    }
}

pub(crate) struct Reader<'a> {
    remaining: &'a [u8],
    /// The shared values read so far. Number 1 is at index 0.
    shared: Vec<Rc<dyn Any>>,
}

/// Declares structs that are encoded as their fields, in the order of declaration.
macro_rules! wire_structs {
    ($(
        $(#[$doc:meta])*
        struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)+ }
    )+) => {$(
        $(#[$doc])*
        #[derive(Clone)]
        pub(crate) struct $name { $($(#[$field_doc])* pub $field: $type,)+ }

        impl Wire for $name {
            fn write(&self, writer: &mut Writer) {
                $(self.$field.write(writer);)+
            }

            fn read(reader: &mut Reader<'_>) -> Option<Self> {
                Some(Self { $($field: Wire::read(reader)?,)+ })
            }
        }
    )+};
}
pub(crate) use wire_structs;

/// Declares enums that are encoded as a variant's tag, and then its fields.
macro_rules! wire_enums {
    ($(
        $(#[$doc:meta])*
        enum $name:ident { $($tag:literal => $variant:ident $({ $($field:ident: $type:ty),+ })?,)+ }
    )+) => {$(
        $(#[$doc])*
        #[derive(Clone)]
        pub(crate) enum $name { $($variant $({ $($field: $type),+ })?,)+ }

        impl Wire for $name {
            fn write(&self, writer: &mut Writer) {
                match self {$(
                    Self::$variant $({ $($field),+ })? => {
                        u8::write(&$tag, writer);
                        $($($field.write(writer);)+)?
                    }
                )+}
            }

            fn read(reader: &mut Reader<'_>) -> Option<Self> {
                match u8::read(reader)? {
                    $($tag => Some(Self::$variant $({ $($field: Wire::read(reader)?),+ })?),)+
                    _ => None,
                }
            }
        }
    )+};
}
pub(crate) use wire_enums;

impl Wire for i128 {
    fn write(&self, writer: &mut Writer) {
        let mut zigzag = (self << 1 ^ self >> 127) as u128;
        while zigzag >= 0x80 {
            writer.bytes.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        writer.bytes.push(zigzag as u8);
    }

    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let mut zigzag = 0u128;
        for position in 0..MAX_INTEGER_BYTES {
            let byte = *reader.remaining.split_off_first()?;
            zigzag |= u128::from(byte & 0x7f) << (7 * position);
            if byte < 0x80 {
                return Some((zigzag >> 1) as i128 ^ -((zigzag & 1) as i128));
            }
        }
        None
    }
}

macro_rules! wire_integers {
    ($($type:ty),+) => {$(
        impl Wire for $type {
            fn write(&self, writer: &mut Writer) {
                (*self as i128).write(writer);
            }

            fn read(reader: &mut Reader<'_>) -> Option<Self> {
                i128::read(reader)?.try_into().ok()
            }
        }
    )+};
}
wire_integers!(u8, u16, u64, usize, i32, i64);

impl Wire for bool {
    fn write(&self, writer: &mut Writer) {
        u8::from(*self).write(writer);
    }

    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        match u8::read(reader)? {
            0 => Some(false),
            1 => Some(true),
            _ => None,
        }
    }
}

impl Wire for f64 {
    fn write(&self, writer: &mut Writer) {
        self.to_bits().write(writer);
    }

    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        u64::read(reader).map(Self::from_bits)
    }
}

impl Wire for String {
    fn write(&self, writer: &mut Writer) {
        writer.write_list(self.as_bytes());
    }

    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        Self::from_utf8(Vec::read(reader)?).ok()
    }
}

impl Wire for PathBuf {
    fn write(&self, writer: &mut Writer) {
        writer.write_list(self.as_os_str().as_bytes());
    }

    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        Vec::read(reader).map(|bytes| OsString::from_vec(bytes).into())
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn write(&self, writer: &mut Writer) {
        writer.write_list(self);
    }

    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let len = usize::read(reader)?;
        // The length is not trusted, so nothing is reserved for it.
        (0..len).map(|_| T::read(reader)).collect()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn write(&self, writer: &mut Writer) {
        writer.write_list(self.as_slice());
    }

    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let is_present = bool::read(reader)?;
        if is_present { T::read(reader).map(Some) } else { Some(None) }
    }
}

impl<T: Wire + 'static> Wire for Rc<T> {
    fn write(&self, writer: &mut Writer) {
        let address = Rc::as_ptr(self).cast();
        if let Some(number) = writer.shared.get(&address).copied() {
            return number.write(writer);
        }
        0usize.write(writer);
        T::write(self, writer);
        let number = writer.shared.len() + 1;
        writer.shared.insert(address, number);
    }

    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        if let Some(index) = usize::read(reader)?.checked_sub(1) {
            return Rc::clone(reader.shared.get(index)?).downcast().ok();
        }
        let value = Rc::new(T::read(reader)?);
        reader.shared.push(value.clone());
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip<T: Wire>(value: &T) -> T {
        let bytes = serialize(value);
        assert!(deserialize::<T>(&bytes[..bytes.len() - 1]).is_none());
        deserialize(&bytes).unwrap()
    }

    #[test]
    fn numbers_keep_their_bits() {
        let integers = vec![0, -1, 63, 64, -65, u64::MAX.into(), i128::MIN, i128::MAX];
        assert_eq!(round_trip(&integers), integers);
        for bits in [0, 1 << 63, 0x7ff8_0000_0000_0123] {
            assert_eq!(round_trip(&f64::from_bits(bits)).to_bits(), bits);
        }
    }

    #[test]
    fn what_was_shared_is_shared_again_and_nothing_else() {
        let shared = Rc::new(vec![1u8, 2]);
        let equal = Rc::new(vec![1u8, 2]);
        let all = round_trip(&vec![Rc::clone(&shared), equal, shared]);
        assert!(Rc::ptr_eq(&all[0], &all[2]) && !Rc::ptr_eq(&all[0], &all[1]));
    }

    #[test]
    fn a_shared_value_is_numbered_after_the_values_inside_it() {
        let outer = Rc::new(Rc::new(-1i32));
        assert_eq!(serialize(&vec![Rc::clone(&outer), outer]), [4, 0, 0, 1, 4]);
        // Number 1 is the inner value, which has another type.
        assert!(deserialize::<Vec<Rc<Rc<i32>>>>(&[4, 0, 0, 1, 2]).is_none());
    }
}
