//! Decides which of a source's leading includes are precompiled under `KFARM_HEADERS=auto`.
//!
//! Each compile notes how much text it has parsed for each of its prefixes. One is precompiled once that would have paid, or
//! when a source is edited that spends much on it. The notes decide only how long a compile takes.

use super::header::{self, Header};
use crate::error::CompileError;
use crate::executor::Executor;
use kfarm_cache::{Area, DiskCache};
use kfarm_compiler::Unit;
use kfarm_frontend::Prefix;
use kfarm_proto::prefix_note::State;
use kfarm_proto::{Digest, PrefixNote};
use kfarm_telemetry::OrLog;

use std::time::UNIX_EPOCH;
use tracing::debug;

/// After so many seconds, a compile that began to precompile is taken to have been killed.
const PATIENCE: u64 = 120;
/// Less text is parsed in about the time that a precompiled header takes to load.
const MIN_BYTES: u64 = 256 << 10;
/// Precompiling and checking some text takes as long as parsing it so many times.
const PRICE: u64 = 2;
/// A longer prefix is precompiled only if it has this share more text.
const LEAST_SHARE: u64 = 8;

pub(super) struct Choice<'a> {
    cache: &'a DiskCache,
    prefixes: Vec<Prefix>,
    /// The key of each one's note.
    keys: Vec<Digest>,
    /// The digest of the source's path.
    source: Digest,
    /// How many of the prefixes the header in use holds, and the size of its text.
    covered: (usize, u64),
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// The place of the prefix to use.
fn choose(states: &[State]) -> Option<usize> {
    let first_unfit = states.iter().position(|state| *state == State::Unfit);
    let fit = &states[..first_unfit.unwrap_or(states.len())];
    let made = fit.iter().rposition(|state| *state == State::Made);
    if fit.contains(&State::UnderWay) {
        return made;
    }
    // The flaw is in one of the includes after those that are made. Halving finds it in a few compiles.
    let end = first_unfit.map_or(fit.len(), |end| {
        (made.map_or(0, |made| made + 1) + end).div_ceil(2)
    });
    fit[..end]
        .iter()
        .rposition(|state| *state == State::Ripe)
        .max(made)
}

impl<'a> Choice<'a> {
    /// Returns `None` if the source must be read as text.
    pub async fn new(executor: &'a Executor<'_>, unit: &Unit) -> Option<Self> {
        let session = executor.session;
        let is_on = session.settings.reuses_headers
            && !session.check.is_on
            && session.watch_method().is_some();
        let cache = session.manifest_cache().filter(|_| is_on)?;
        if unit.traits().names_folder {
            debug!(
                "not precompiling headers, since the command has debug info, a profile or CMake's own"
            );
            return None;
        }
        let conditions = header::conditions(executor, unit)
            .await
            .or_log("cannot precompile headers")?;
        let prefixes = kfarm_frontend::prefixes(&unit.source, &unit.frontend_flags);
        let keys = Vec::from_iter(prefixes.iter().map(|prefix| {
            Digest::of_all([
                &conditions,
                &Digest::of(prefix.names.join("\n").as_bytes()),
                &prefix.contents,
            ])
        }));
        let source = Digest::of(unit.source.as_os_str().as_encoded_bytes());
        let choice = Self {
            cache,
            prefixes,
            keys,
            source,
            covered: (0, 0),
        };
        if choice.read(&choice.own_key()).await.state() == State::Unfit {
            debug!("not precompiling headers, since this source has needed their text");
            return None;
        }
        Some(choice)
    }

    /// That of a note on this source with these headers.
    fn own_key(&self) -> Digest {
        Digest::of_all(self.keys.iter().chain([&self.source]))
    }

    async fn read(&self, key: &Digest) -> PrefixNote {
        self.cache
            .read_record(Area::Prefixes, key)
            .await
            .unwrap_or_default()
    }

    async fn write(&self, key: &Digest, state: State, note: PrefixNote) {
        let note = PrefixNote {
            state: state.into(),
            written: now(),
            ..note
        };
        self.cache
            .write_record(Area::Prefixes, key, &note)
            .await
            .or_log("cannot note what is precompiled");
    }

    pub async fn header(
        &mut self,
        executor: &Executor<'_>,
        unit: &Unit,
    ) -> Result<Option<Header>, CompileError> {
        // Where other compiles run too, a source is seldom one that somebody is editing.
        let is_alone = executor.session.slots.has_idle(2);
        let (mut states, mut made_bytes) = (Vec::new(), 0);
        for key in &self.keys {
            let note = self.read(key).await;
            states.push(match note.state() {
                State::Made => {
                    made_bytes = note.bytes;
                    State::Made
                }
                State::UnderWay if now().abs_diff(note.written) > PATIENCE => State::Ripe,
                State::Seen | State::Ripe if note.bytes < made_bytes + made_bytes / LEAST_SHARE => {
                    State::Seen
                }
                State::Seen if is_alone && note.source.as_ref() == Some(&self.source) => {
                    State::Ripe
                }
                state => state,
            });
        }
        let Some(place) = choose(&states) else {
            return Ok(None);
        };
        let (key, is_new) = (&self.keys[place], states[place] != State::Made);
        if is_new {
            self.write(key, State::UnderWay, self.read(key).await).await;
        }
        let header = header::open(executor, unit, &self.prefixes[place]).await?;
        if is_new || header.is_none() {
            let state = if header.is_some() {
                State::Made
            } else {
                State::Unfit
            };
            self.write(key, state, self.read(key).await).await;
        }
        if let Some(header) = &header {
            let files = header
                .precompiled
                .included
                .iter()
                .filter_map(|path| path.metadata().ok());
            self.covered = (place + 1, files.map(|file| file.len()).sum());
        }
        Ok(header)
    }

    /// Whether the source still starts as it did when the header was chosen.
    pub fn holds(&self, unit: &Unit) -> bool {
        kfarm_frontend::prefixes(&unit.source, &unit.frontend_flags) == self.prefixes
    }

    /// For a source whose passes have succeeded on the text, after they failed on the header.
    pub async fn give_up(&self) {
        self.write(&self.own_key(), State::Unfit, PrefixNote::default())
            .await;
    }

    /// `graph` is that of the host's pass.
    pub async fn note_parsed(&self, unit: &Unit, graph: &[u8]) {
        let (prefixes, covered) = self.covered;
        let sizes = kfarm_frontend::text_sizes(graph, &unit.source, &self.prefixes);
        let in_use = prefixes.checked_sub(1).map_or(0, |place| sizes[place]);
        for (key, size) in self.keys.iter().zip(sizes).skip(prefixes) {
            let (spared, mut note) = (size - in_use, self.read(key).await);
            if spared >= MIN_BYTES && note.state() == State::Seen {
                note.parsed += spared;
                note.bytes = covered + spared;
                note.source = Some(self.source.clone());
                let has_paid = note.parsed >= PRICE * note.bytes;
                self.write(key, if has_paid { State::Ripe } else { State::Seen }, note)
                    .await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::State::{Made, Ripe, Seen, UnderWay, Unfit};
    use super::*;

    #[test]
    fn the_longest_ripe_prefix_that_may_be_fit_is_chosen() {
        assert_eq!(choose(&[Seen, Seen]), None);
        assert_eq!(choose(&[Ripe, Made, Ripe, Seen]), Some(2));
        assert_eq!(choose(&[Ripe, Made, UnderWay, Ripe]), Some(1));
        assert_eq!(
            choose(&[Ripe, Ripe, Ripe, Ripe, Ripe, Unfit, Ripe]),
            Some(2)
        );
        assert_eq!(choose(&[Ripe, Ripe, Made, Ripe, Unfit]), Some(3));
        assert_eq!(choose(&[Ripe, Made, Unfit, Made]), Some(1));
        assert_eq!(choose(&[Unfit, Ripe]), None);
    }
}
