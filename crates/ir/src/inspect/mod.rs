//! Answers questions about a module: where it has a construct, which kernels reach that, and by
//! which calls.

pub(crate) mod atomics;
mod callers;
pub(crate) mod division;
pub(crate) mod frame;
mod isolate;
pub(crate) mod math;
mod places;
mod program;
mod site;
mod sites;
pub(crate) mod symbols;

pub use callers::Step;
pub use places::Place;
pub use program::Program;
pub use site::Site;
pub use sites::Space;
