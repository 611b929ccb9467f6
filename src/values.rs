//! Parsers for the values of flags.

use std::time::Duration;

pub fn size(text: &str) -> Result<u64, &'static str> {
    kfarm_settings::parse_size(text)
        .filter(|&bytes| bytes > 0)
        .ok_or("not a size such as 512MiB")
}

pub fn time(text: &str) -> Result<Duration, &'static str> {
    kfarm_settings::parse_time(text)
        .filter(|time| !time.is_zero())
        .ok_or("not a time such as 90s or 5m")
}
