//! `kfarm explain`: why an object's last compile missed the cache.

use kfarm_cache::DiskCache;
use kfarm_launcher::step::last_compile;
use serde::Serialize;
use std::fmt;
use std::path::Path;

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub object: String,
    pub hit: bool,
    pub reasons: Vec<String>,
    /// The file is not what that compile wrote.
    pub replaced_since: bool,
}

impl Explanation {
    /// Returns `None` if the cache knows no compile of the object.
    pub async fn of(cache: &DiskCache, object: &Path) -> Option<Self> {
        let last = last_compile::find(cache, object).await?;
        let replaced_since =
            kfarm_inputs::digest_of(object).is_some_and(|now| Some(now) != last.object);
        Some(Self {
            object: object.display().to_string(),
            hit: last.was_hit,
            reasons: last.reasons,
            replaced_since,
        })
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = if self.hit { "was a hit" } else { "missed" };
        let object = self.object.replace(char::is_control, "?");
        writeln!(out, "{object}: the last compile {outcome}")?;
        for reason in &self.reasons {
            writeln!(out, "  {}", reason.replace(char::is_control, "?"))?;
        }
        if self.replaced_since {
            writeln!(
                out,
                "  something else has written the file since, such as a fallback"
            )?;
        }
        Ok(())
    }
}
