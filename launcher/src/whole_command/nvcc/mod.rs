//! Runs nvcc's steps in its place: side by side, each cached by its own input, here or on a farm.

mod compile;
mod preprocess;
mod step;

pub(super) use compile::run;
