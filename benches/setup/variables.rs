//! The variables with which `scripts/bench` names the toolchain.

pub fn variable(name: &str) -> Result<String, String> {
    std::env::var(name).map_err(|_| format!("{name} is not set: run this through scripts/bench"))
}
