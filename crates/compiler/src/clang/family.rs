//! Clang and the programs that its driver starts.

use crate::family::{Clock, Family};

pub(crate) const FAMILY: Family = Family {
    drivers: "clang clang++",
    driver_text: "unknown integrated tool",
    parts: "llc lld llvm-mc clang-offload-bundler clang-offload-packager llvm-offload-binary clang-linker-wrapper \
        clang-nvlink-wrapper llvm-objcopy",
    sources: "hip cppm ccm cxxm c++m ixx",
    maps_debug_folder: true,
    clock: Clock::UsedUnlessFixed,
    // It does so for `-MJ`.
    appends_to_new_files: true,
    ..Family::UNKNOWN
};
