//! kfarm as its users run it, with the real clang, ptxas and nvlink.

mod cache;
mod commands;
mod crashes;
mod diagnostics;
mod documents;
mod example;
mod fallback;
mod farm;
mod floating_point;
mod generator;
mod kernel_report;
mod processes;
mod programs;
mod random_programs;
mod reports;
mod sandbox;
mod split_rules;
mod stored_formats;
mod sweeps;
mod toolchain;
