pub(super) mod blocks;
pub(super) mod epoch;
pub(super) mod position;
pub(super) mod random;
pub(super) mod windows;
