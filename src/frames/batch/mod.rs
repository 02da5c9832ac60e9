pub(super) mod array;
pub(super) mod batches;
pub(super) mod layout;
