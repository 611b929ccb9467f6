//! The flags of `clang -cc1`: which stage each belongs to, and which may travel to an agent.

mod frontend;
pub(crate) mod inputs;
mod sort;
mod stage;
mod table;

pub use frontend::check_frontend;
pub use inputs::Inputs;
pub use sort::{are_harmless, check_backend, first_module_wide};
pub(crate) use sort::{is_harmless_llvm_option, sort};
pub use stage::Side;
pub(crate) use stage::Stage;
