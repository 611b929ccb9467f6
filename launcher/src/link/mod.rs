//! Runs a link: takes over device LTO, lifts the stock linker's limits, explains the device
//! linker's errors, and checks that the program has all its device code. Start reading at `run.rs`.

mod arguments;
mod cause;
mod device_link;
mod errors;
mod guard;
mod hip;
mod host_link;
pub mod inputs;
pub mod inspect;
mod job;
mod linked_object;
mod lto;
mod options;

mod run;
mod shortcuts;
mod slim_llvm;
mod stock;
mod wrapper;

pub use guard::describe_entry;
pub use lto::LinkedModule;
pub(crate) use lto::in_place_of_lld;
pub(crate) use run::run;
pub(crate) use stock::StockLink;
