pub(super) mod advice;
pub(super) mod amplification;
pub(super) mod fit;
pub(super) mod plan;
