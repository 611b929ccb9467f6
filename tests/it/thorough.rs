//! Keeps the suite short. Where a test repeats one check over many flags, the usual run takes those
//! that differ most, and `scripts/test --thorough` takes them all.

pub fn is_thorough() -> bool {
    std::env::var_os("KFARM_TEST_THOROUGH").is_some()
}

pub fn cases<T>(usual: impl IntoIterator<Item = T>, more: impl IntoIterator<Item = T>) -> Vec<T> {
    let more = more.into_iter().filter(|_| is_thorough());
    usual.into_iter().chain(more).collect()
}
