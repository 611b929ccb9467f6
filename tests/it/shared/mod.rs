//! Shared stores: CI fills one, and another user on a new machine takes from it.

mod farm;
mod faults;
mod github;
mod kinds;
mod machines;
mod safety;
