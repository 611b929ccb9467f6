//! The one type behind flags, environment variables and files of settings.
//!
//! This crate knows what each setting is called and which values it takes. It does not know how a
//! compile uses them.
#![forbid(unsafe_code)]

mod file;
mod layers;
mod settings;
mod stores;
mod text_file;
mod value;
mod variables;

pub use layers::Layers;
pub use settings::{Purpose, Settings, parse_size, parse_time, user_name};
pub use text_file::read_text;
pub use value::{SettingsError, nearest};
pub use variables::*;
