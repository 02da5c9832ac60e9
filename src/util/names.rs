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
                let found = Self::ALL.iter().copied().find(|choice| choice.name() == name);
                let fault = || crate::util::names::describe_unknown($what, name, &[$($name),+]);
                found.ok_or_else(|| crate::Error::InvalidArgument(fault()))
            }
        }
    };
}
pub(crate) use named;

pub(crate) fn describe_unknown(what: &str, name: &str, known: &[&str]) -> String {
    match known.split_last().expect("an enum with names has a variant") {
        (&"auto", others) => {
            format!("{}, or auto to choose between them", describe_unknown(what, name, others))
        }
        (last, others) => {
            format!("unknown {what} {name:?}; expected {} or {last}", others.join(", "))
        }
    }
}
