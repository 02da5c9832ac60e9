//! The words for a choice, which are the same in Rust, Python, C and the command.

/// Gives an enum of plain variants its list, its names, `Display` and `FromStr`.
macro_rules! named {
    ($type:ident, $what:literal: $($variant:ident = $name:literal),+) => {
        impl $type {
            /// Every choice there is.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The word that it prints as, and parses from.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),+
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $type {
            type Err = crate::Error;

            fn from_str(name: &str) -> crate::Result<Self> {
                let found = Self::ALL.iter().copied().find(|own| own.name() == name);
                found.ok_or_else(|| crate::util::names::unknown($what, name, [$($name),+]))
            }
        }
    };
}
pub(crate) use named;

pub(crate) fn unknown<const N: usize>(what: &str, name: &str, known: [&str; N]) -> crate::Error {
    let (others, last) = (known[..N - 1].join(", "), known[N - 1]);
    crate::Error::InvalidArgument(format!("unknown {what} {name:?}; expected {others} or {last}"))
}
