//! The kfarm that is measured.

/// `KFARM_BENCH_PROGRAM` names another than the one that cargo has built, such as a release's.
pub fn program() -> String {
    std::env::var("KFARM_BENCH_PROGRAM").unwrap_or_else(|_| env!("CARGO_BIN_EXE_kfarm").to_owned())
}
