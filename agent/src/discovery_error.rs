//! Why an agent cannot offer a tool.

use kfarm_proto::Failure;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error(transparent)]
    Run(#[from] Failure),
    #[error("{} is not clang", .0.display())]
    NotClang(PathBuf),
    #[error("{} is none of GCC, gfortran, clang, flang and nvcc, and no wrapper of one", .0.display())]
    Unknown(PathBuf),
    #[error("there is no compiler on PATH: name one with --compiler")]
    NoCompiler,
}
