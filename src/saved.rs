//! Turns values into bytes and back, for [`Series::to_bytes`](crate::Series::to_bytes).
//!
//! Serde would write what many files share once for each of them, and read back as many copies.
//! Here an `Arc` is written once, and is shared again when it is read.
//!
//! Each use of [`saved!`] is part of a stored format: to change one, add a version of that format.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

/// Every value takes at least one byte, so a list cannot claim more than the input could hold.
pub(crate) trait Saved: Sized {
    fn save(&self, to: &mut Sink);

    /// `None` if the bytes are not those of such a value.
    fn load(from: &mut Tape<'_>) -> Option<Self>;
}

#[derive(Default)]
pub(crate) struct Sink {
    pub bytes: Vec<u8>,
    /// The number of each `Arc` that has been written, and a clone that keeps its address its own.
    shared: HashMap<(usize, TypeId), (usize, Box<dyn Any>)>,
}

impl Sink {
    pub fn list<T: Saved>(&mut self, values: &[T]) {
        values.len().save(self);
        values.iter().for_each(|value| value.save(self));
    }

    /// Zero and the contents, or else the number of an earlier one, counted from 1.
    pub fn shared<T: ?Sized + 'static>(&mut self, arc: &Arc<T>, contents: impl FnOnce(&mut Self)) {
        let key = (Arc::as_ptr(arc).cast::<()>() as usize, TypeId::of::<T>());
        let number = self.shared.get(&key).map_or(0, |(number, _)| *number);
        number.save(self);
        if number == 0 {
            contents(self);
            self.shared.insert(key, (self.shared.len() + 1, Box::new(Arc::clone(arc))));
        }
    }
}

pub(crate) struct Tape<'a> {
    pub rest: &'a [u8],
    shared: Vec<Box<dyn Any>>,
}

impl<'a> Tape<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, shared: Vec::new() }
    }

    pub fn shared<T: ?Sized + 'static>(
        &mut self,
        contents: impl FnOnce(&mut Self) -> Option<Arc<T>>,
    ) -> Option<Arc<T>> {
        match usize::load(self)?.checked_sub(1) {
            Some(at) => self.shared.get(at)?.downcast_ref().cloned(),
            None => contents(self).inspect(|arc| self.shared.push(Box::new(Arc::clone(arc)))),
        }
    }
}

/// Implements [`Saved`] for a struct by its fields, or for an enum by a number for each variant.
///
/// A struct is loaded only if it passes the test after `if`, which holds what other code relies on.
macro_rules! saved {
    (
        struct $type:ident { $($field:ident),+ }
        $(with { $($fresh:ident: $value:expr),+ })? $(if $is_sound:expr)?
    ) => {
        impl crate::saved::Saved for $type {
            fn save(&self, to: &mut crate::saved::Sink) {
                $(self.$field.save(to);)+
            }

            fn load(from: &mut crate::saved::Tape<'_>) -> Option<Self> {
                Some(Self { $($field: crate::saved::Saved::load(from)?,)+ $($($fresh: $value),+)? })
                    $(.filter($is_sound))?
            }
        }
    };
    (enum $type:ident {
        $($tag:literal: $variant:ident $(($($item:ident),+))? $({ $($field:ident),+ })?),+
    }) => {
        impl crate::saved::Saved for $type {
            fn save(&self, to: &mut crate::saved::Sink) {
                match self {$(
                    Self::$variant $(($($item),+))? $({ $($field),+ })? => {
                        u8::save(&$tag, to);
                        $($($item.save(to);)+)?
                        $($($field.save(to);)+)?
                    }
                )+}
            }

            fn load(from: &mut crate::saved::Tape<'_>) -> Option<Self> {
                match u8::load(from)? {
                    $($tag => {
                        $($(let $item = crate::saved::Saved::load(from)?;)+)?
                        $($(let $field = crate::saved::Saved::load(from)?;)+)?
                        Some(Self::$variant $(($($item),+))? $({ $($field),+ })?)
                    })+
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use saved;

/// Seven bits to a byte, lowest first, with the sign moved to the lowest bit.
impl Saved for i128 {
    fn save(&self, to: &mut Sink) {
        let mut bits = (self << 1 ^ self >> 127) as u128;
        while bits >= 0x80 {
            to.bytes.push(bits as u8 | 0x80);
            bits >>= 7;
        }
        to.bytes.push(bits as u8);
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        let len = from.rest.iter().take(19).position(|byte| *byte < 0x80)? + 1;
        let bytes = from.rest.split_off(..len)?.iter().rev();
        let bits = bytes.fold(0, |bits, byte| bits << 7 | u128::from(byte & 0x7f));
        Some((bits >> 1) as i128 ^ -((bits & 1) as i128))
    }
}

macro_rules! integers {
    ($($type:ty),+) => {$(
        impl Saved for $type {
            fn save(&self, to: &mut Sink) {
                (*self as i128).save(to);
            }

            fn load(from: &mut Tape<'_>) -> Option<Self> {
                i128::load(from)?.try_into().ok()
            }
        }
    )+};
}
integers!(u8, u16, u64, usize, i32, i64);

impl Saved for bool {
    fn save(&self, to: &mut Sink) {
        u8::from(*self).save(to);
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        u8::load(from).filter(|bit| *bit < 2).map(|bit| bit == 1)
    }
}

impl Saved for f64 {
    fn save(&self, to: &mut Sink) {
        self.to_bits().save(to);
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        u64::load(from).map(Self::from_bits)
    }
}

impl Saved for String {
    fn save(&self, to: &mut Sink) {
        to.list(self.as_bytes());
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        Self::from_utf8(Vec::load(from)?).ok()
    }
}

impl Saved for PathBuf {
    fn save(&self, to: &mut Sink) {
        to.list(self.as_os_str().as_bytes());
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        Vec::load(from).map(|bytes| OsString::from_vec(bytes).into())
    }
}

impl<T: Saved> Saved for Vec<T> {
    fn save(&self, to: &mut Sink) {
        to.list(self);
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        (0..usize::load(from)?).map(|_| T::load(from)).collect()
    }
}

impl<T: Saved> Saved for Option<T> {
    fn save(&self, to: &mut Sink) {
        to.list(self.as_slice());
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        if bool::load(from)? { T::load(from).map(Some) } else { Some(None) }
    }
}

impl<T: Saved, E: Saved> Saved for Result<T, E> {
    fn save(&self, to: &mut Sink) {
        self.is_ok().save(to);
        match self {
            Ok(value) => value.save(to),
            Err(error) => error.save(to),
        }
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        if bool::load(from)? { T::load(from).map(Ok) } else { E::load(from).map(Err) }
    }
}

impl<A: Saved, B: Saved> Saved for (A, B) {
    fn save(&self, to: &mut Sink) {
        self.0.save(to);
        self.1.save(to);
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        Some((A::load(from)?, B::load(from)?))
    }
}

impl<T: Saved> Saved for Mutex<T> {
    fn save(&self, to: &mut Sink) {
        self.lock().save(to);
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        T::load(from).map(Self::new)
    }
}

impl<T: Saved + 'static> Saved for Arc<T> {
    fn save(&self, to: &mut Sink) {
        to.shared(self, |to| T::save(self, to));
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        from.shared(|from| T::load(from).map(Self::new))
    }
}

impl<T: Saved + 'static> Saved for Arc<[T]> {
    fn save(&self, to: &mut Sink) {
        to.shared(self, |to| to.list(self));
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        from.shared(|from| Vec::load(from).map(Into::into))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip<T: Saved>(value: &T) -> T {
        let mut sink = Sink::default();
        value.save(&mut sink);
        let cut = &sink.bytes[..sink.bytes.len() - 1];
        assert!(T::load(&mut Tape::new(cut)).is_none());
        T::load(&mut Tape::new(&sink.bytes)).unwrap()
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
        let [one, other] = [(); 2].map(|()| Arc::<[u8]>::from([1, 2]));
        let all = round_trip(&vec![Arc::clone(&one), other, one]);
        assert!(Arc::ptr_eq(&all[0], &all[2]) && !Arc::ptr_eq(&all[0], &all[1]));
    }
}
