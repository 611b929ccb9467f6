//! The settings as typed values, and the cache, log and connection that they lead to.

use crate::layers::Layers;
use crate::value::{Origin, SettingsError};
use crate::variables::*;
use kfarm_cache::shared::{Place, SharedStore};
use kfarm_cache::{Amount, DiskCache};
use kfarm_process::{Limits, Slots, own_variables};
use kfarm_proto::VERSIONS;
use kfarm_telemetry::History;
use kfarm_telemetry::log::{self, Filter};
use kfarm_transport::{Address, Connection, Dialer, Fault, Security, Token, TokenError};
use kfarm_watch::Method;
use std::ffi::OsString;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tracing::Level;

const MAX_SLOTS: usize = 4096;
const MIN_SIZE: u64 = 1 << 20;
const MAX_TIME: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Debug)]
pub struct Settings {
    /// The cache's folder. It is `None`, and nothing is kept, when there is no home folder either.
    pub dir: Option<PathBuf>,
    pub max_size: u64,
    /// 0 stands for no limit.
    pub max_files: u64,
    pub read_only: bool,
    pub remote: Vec<Place>,
    pub remote_read_only: bool,
    pub base_dir: Option<PathBuf>,
    pub manifest: bool,
    /// The ways to watch tools that may be tried, in order.
    pub watch_methods: &'static [Method],
    pub slots: NonZeroUsize,
    /// `None` stands for all that is installed.
    pub memory: Option<u64>,
    pub limits: Limits,
    pub strict: bool,
    /// The share of commands whose hits are checked.
    pub check: f64,
    pub split: bool,
    pub repair: bool,
    pub reuses_headers: bool,
    pub verbose: bool,
    pub history_size: u64,
    log_filter: Option<Filter>,
    log_file: Option<PathBuf>,
    logs_json: bool,
    pub url: Option<String>,
    pub sends_files: bool,
    pub patience: Duration,
    pub security: Security,
    pub layers: Layers,
    pub purpose: Purpose,
}

/// For whom a launcher works. No variable sets it, since a compile that writes nothing must never
/// reach a build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Interactive,
    /// A batch lets other compiles go first.
    Batch {
        writes_outputs: bool,
    },
}

pub fn user_name() -> String {
    let name = std::env::var_os("USER").or_else(uzers::get_current_username);
    name.map_or_else(
        || uzers::get_current_uid().to_string(),
        |name| name.display().to_string(),
    )
}

/// A bare number is seconds.
pub fn parse_time(text: &str) -> Option<Duration> {
    text.parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text))
        .ok()
        .filter(|time| *time <= MAX_TIME)
}

/// Units are binary, so `8G` is 8 GiB.
pub fn parse_size(text: &str) -> Option<u64> {
    parse_size::Config::new()
        .with_binary()
        .parse_size(text)
        .ok()
}

fn parse_watch_methods(text: &str) -> Option<&'static [Method]> {
    match text.to_ascii_lowercase().as_str() {
        "auto" => Some(Method::ALL),
        "notify" => Some(&[Method::Notify]),
        "ptrace" => Some(&[Method::Ptrace]),
        "off" => Some(&[]),
        _ => None,
    }
}

impl Layers {
    fn parse<T>(
        &self,
        variable: &Variable,
        expected: &'static str,
        parse: fn(&str) -> Option<T>,
    ) -> Result<T, SettingsError> {
        let given = self.get(variable);
        let value = given.map_or_else(|| variable.default.into(), |given| given.text.clone());
        if let Some(parsed) = value.to_str().map(str::trim).and_then(parse) {
            return Ok(parsed);
        }
        let origin = given.map_or(&Origin::Environment, |given| &given.origin);
        Err(SettingsError::BadValue {
            name: origin.spell(variable),
            value,
            expected,
        })
    }

    fn switch(&self, variable: &Variable) -> Result<bool, SettingsError> {
        self.parse(variable, "0 or 1", |text| {
            match text.to_ascii_lowercase().as_str() {
                "1" | "true" | "yes" | "on" => Some(true),
                "0" | "false" | "no" | "off" => Some(false),
                _ => None,
            }
        })
    }

    fn size(&self, variable: &Variable) -> Result<u64, SettingsError> {
        self.parse(variable, "a size of at least 1MiB, such as 8GiB", |text| {
            parse_size(text).filter(|&bytes| bytes >= MIN_SIZE)
        })
    }

    fn path(&self, variable: &Variable) -> Option<PathBuf> {
        self.get(variable).map(|value| value.text.clone().into())
    }
}

/// One of the XDG folders: by its variable, or else its usual place in the home folder.
fn user_folder(
    get: &impl Fn(&str) -> Option<OsString>,
    variable: &str,
    in_home: &str,
) -> Option<PathBuf> {
    absolute_path(get(variable)).or_else(|| Some(absolute_path(get("HOME"))?.join(in_home)))
}

fn absolute_path(value: Option<OsString>) -> Option<PathBuf> {
    value.map(PathBuf::from).filter(|path| path.is_absolute())
}

impl Settings {
    /// Adds the environment and the files to the settings that flags gave.
    pub fn load(mut layers: Layers) -> Result<Self, SettingsError> {
        let get = |name: &str| std::env::var_os(name);
        layers.add_environment(&get);
        layers.add_files(user_folder(&get, "XDG_CONFIG_HOME", ".config"))?;
        Self::read(layers, &get)
    }

    fn read(
        layers: Layers,
        get: &impl Fn(&str) -> Option<OsString>,
    ) -> Result<Self, SettingsError> {
        let slots = match layers.get(&SLOTS) {
            None => Slots::default_count(),
            Some(_) => layers.parse(&SLOTS, "a number from 1 to 4096", |text| {
                text.parse()
                    .ok()
                    .filter(|count: &NonZeroUsize| count.get() <= MAX_SLOTS)
            })?,
        };
        let log_filter = match layers.get(&LOG) {
            None => None,
            Some(_) => Some(layers.parse(
                &LOG,
                "a filter such as debug or kfarm_launcher=debug",
                Filter::parse,
            )?),
        };
        let time = layers.parse(
            &TIME_LIMIT,
            "a time above zero and up to a year, such as 90s or 2h",
            |text| match text {
                "none" => Some(Limits::NONE.time),
                _ => parse_time(text).filter(|time| !time.is_zero()),
            },
        )?;
        let memory = match layers.get(&MEMORY_LIMIT) {
            Some(value) if value.text != "none" => layers.size(&MEMORY_LIMIT)?,
            _ => Limits::NONE.memory,
        };
        Ok(Self {
            dir: layers
                .cache_folder()?
                .or_else(|| Some(user_folder(get, "XDG_CACHE_HOME", ".cache")?.join("kfarm"))),
            max_size: layers.size(&MAX_SIZE)?,
            max_files: layers.parse(&MAX_FILES, "a number, such as 50000", |text| {
                text.parse().ok()
            })?,
            read_only: layers.switch(&READ_ONLY)?,
            remote: layers.shared_stores()?,
            remote_read_only: layers.switch(&REMOTE_READ_ONLY)?,
            base_dir: layers.path(&BASE_DIR),
            manifest: layers.switch(&MANIFEST)?,
            watch_methods: layers.parse(
                &WATCH,
                "auto, notify, ptrace or off",
                parse_watch_methods,
            )?,
            slots,
            memory: layers
                .get(&MEMORY)
                .map(|_| layers.size(&MEMORY))
                .transpose()?,
            limits: Limits { memory, time },
            strict: layers.switch(&STRICT)?,
            check: layers.parse(&CHECK, "a share from 0 to 1, such as 0.05", |text| {
                text.parse()
                    .ok()
                    .filter(|share| (0.0..=1.0).contains(share))
            })?,
            split: layers.switch(&SPLIT)?,
            repair: layers.switch(&REPAIR)?,
            reuses_headers: layers.parse(&HEADERS, "auto or off", |text| {
                ["auto", "off"].contains(&text).then_some(text == "auto")
            })?,
            verbose: layers.switch(&VERBOSE)?,
            history_size: layers.parse(&HISTORY_SIZE, "0, or a size of at least 1MiB", |text| {
                parse_size(text).filter(|&bytes| bytes == 0 || bytes >= MIN_SIZE)
            })?,
            log_filter,
            log_file: layers.path(&LOG_FILE),
            logs_json: layers.parse(&LOG_FORMAT, "text or json", |text| {
                ["text", "json"].contains(&text).then_some(text == "json")
            })?,
            url: layers
                .get(&URL)
                .map(|url| url.text.to_string_lossy().into_owned()),
            sends_files: layers.switch(&SEND_FILES)?,
            patience: layers.parse(
                &PATIENCE,
                "a time of up to a year, such as 0 or 10m",
                parse_time,
            )?,
            purpose: Purpose::Interactive,
            security: Security {
                authority: layers.path(&TLS_CA),
                insecure: layers.switch(&INSECURE)?,
            },
            layers,
        })
    }

    /// The value of a setting whose default depends on the machine.
    pub fn computed_default(&self, variable: &Variable) -> Option<String> {
        match variable.name {
            name if name == DIR.name => Some(self.dir.as_ref()?.display().to_string()),
            name if name == SLOTS.name => Some(self.slots.to_string()),
            name if name == MEMORY.name => {
                Some(format!("{}MiB", kfarm_process::installed_memory() >> 20))
            }
            name if name == CONFIG.name => Some("the nearest kfarm.toml".to_owned()),
            _ => None,
        }
    }

    /// Starts the log that the user asked for. `unasked` is the level to log at if they asked for
    /// none. A log that cannot be opened is only worth a warning.
    pub fn start_log(&self, unasked: Option<Level>) {
        let level = if self.log_file.is_some() {
            Some(Level::DEBUG)
        } else {
            unasked
        };
        let Some(filter) = self.log_filter.clone().or(level.map(Filter::at_level)) else {
            return;
        };
        if let Err(error) = log::start(filter, self.log_file.as_deref(), self.logs_json) {
            eprintln!("kfarm: warning: there will be no log: {error}");
        }
        // Many processes may share a file or a build's output. A service's own log needs no such
        // mark.
        if unasked.is_none() || self.log_file.is_some() {
            log::name_process();
        }
    }

    /// The variables that make a launcher in any folder and any environment work as this one does. Of
    /// two with one name, the first counts.
    pub fn for_another_launcher(&self) -> Vec<(OsString, OsString)> {
        let dir = self.dir.iter().flat_map(std::path::absolute);
        let mut settings = self.layers.for_children();
        settings.extend(dir.map(|dir| (DIR.name, dir.into())));
        // A token in the environment goes before a token file that only a file of settings names.
        let has_token = self.layers.get(&TOKEN).is_some();
        let others = self.layers.as_environment();
        settings.extend(others.filter(|(name, _)| !has_token || *name != TOKEN_FILE.name));
        let settings = settings
            .into_iter()
            .map(|(name, value)| (name.into(), value));
        settings.chain(own_variables()).collect()
    }

    pub fn cache(&self) -> Option<DiskCache> {
        self.dir.as_deref().map(if self.read_only {
            DiskCache::read_only
        } else {
            DiskCache::in_folder
        })
    }

    /// Where launchers leave notes of the services that have just failed them.
    pub fn folder_for_notes(&self) -> Option<PathBuf> {
        let usable = self.writable_dir().filter(|dir| {
            !dir.exists() || rustix::fs::access(*dir, rustix::fs::Access::WRITE_OK).is_ok()
        });
        usable.map(Path::to_owned).or_else(Slots::default_folder)
    }

    pub fn shared_stores(&self) -> Vec<SharedStore> {
        let open = |place| {
            SharedStore::at(
                place,
                self.remote_read_only,
                self.folder_for_notes().as_deref(),
            )
        };
        self.remote.iter().map(open).collect()
    }

    /// What a cache of this many bytes may hold.
    pub fn capacity(&self, bytes: u64) -> Amount {
        let files = match self.max_files {
            0 => u64::MAX,
            limit => limit,
        };
        Amount { bytes, files }
    }

    pub fn writes_outputs(&self) -> bool {
        self.purpose
            != Purpose::Batch {
                writes_outputs: false,
            }
    }

    pub fn writable_dir(&self) -> Option<&Path> {
        self.dir.as_deref().filter(|_| !self.read_only)
    }

    /// The history to write, if any is kept.
    pub fn history(&self) -> Option<History> {
        self.writable_dir()
            .filter(|_| self.history_size > 0)
            .map(|dir| History::new(dir, self.history_size))
    }

    /// The bound on a history that is only read, or on the file of one build.
    pub fn history_limit(&self) -> u64 {
        NonZeroU64::new(self.history_size).map_or(u64::MAX, u64::from)
    }

    pub fn repair_rules(&self) -> u32 {
        if self.repair { VERSIONS.repairs } else { 0 }
    }

    pub async fn connect(
        &self,
        url: &str,
        any_token: bool,
        timeout: Duration,
    ) -> Result<Connection, Fault> {
        self.dialer(url, any_token)?.connect(timeout).await
    }

    /// With `any_token`, an agent's token does where there is no client's.
    pub fn dialer(&self, url: &str, any_token: bool) -> Result<Dialer, Fault> {
        let addresses = Address::parse_list(url, &self.security)
            .map_err(|error| Fault::Denied(error.to_string()))?;
        let value = self.layers.get(&TOKEN).map(|token| token.text.clone());
        // A token in the environment goes before a token file that only a file of settings names.
        let file = self
            .layers
            .get(&TOKEN_FILE)
            .filter(|file| value.is_none() || !matches!(file.origin, Origin::File(_)));
        let token =
            Token::choose(TOKEN.name, value, file.map(|file| file.text.clone())).or_else(|error| {
                match error {
                    TokenError::Missing(_) if any_token => {
                        Token::from_env(AGENT_TOKEN.name).map_err(|_| error)
                    }
                    _ => Err(error),
                }
            });
        Ok(Dialer {
            addresses,
            token: token.map_err(|error| Fault::Denied(error.to_string()))?,
            user: user_name(),
            is_batch: self.purpose != Purpose::Interactive,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pairs: &[(&str, &str)]) -> Result<Settings, SettingsError> {
        let get = |name: &str| {
            pairs
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, value)| value.into())
        };
        let mut layers = Layers::default();
        layers.add_environment(&get);
        Settings::read(layers, &get)
    }

    #[test]
    fn the_cache_follows_the_xdg_rules() {
        let dir = |pairs| {
            read(pairs)
                .unwrap()
                .dir
                .map(|dir| dir.display().to_string())
        };
        assert_eq!(
            dir(&[("KFARM_DIR", "/k"), ("XDG_CACHE_HOME", "/x")]).unwrap(),
            "/k"
        );
        assert_eq!(
            dir(&[("KFARM_DIR", ""), ("XDG_CACHE_HOME", "/x"), ("HOME", "/h")]).unwrap(),
            "/x/kfarm"
        );
        assert_eq!(
            dir(&[("XDG_CACHE_HOME", "relative"), ("HOME", "/h")]).unwrap(),
            "/h/.cache/kfarm"
        );
        assert_eq!(dir(&[]), None);
    }

    #[test]
    fn limits_take_units() {
        assert_eq!(read(&[]).unwrap().limits, Limits::NONE);
        let limits = read(&[("KFARM_MEMORY_LIMIT", "2G"), ("KFARM_TIME_LIMIT", "90")])
            .unwrap()
            .limits;
        assert_eq!(
            limits,
            Limits {
                memory: 2 << 30,
                time: Duration::from_secs(90)
            }
        );
    }

    #[test]
    fn a_bad_value_is_named() {
        let bad = [
            ("KFARM_SLOTS", "0"),
            ("KFARM_MEMORY_LIMIT", "4096"),
            ("KFARM_TIME_LIMIT", "soon"),
            ("KFARM_STRICT", "2"),
        ];
        insta::assert_snapshot!(bad.map(|pair| read(&[pair]).unwrap_err().to_string()).join("\n"), @r#"
        KFARM_SLOTS is "0", which is not a number from 1 to 4096
        KFARM_MEMORY_LIMIT is "4096", which is not a size of at least 1MiB, such as 8GiB
        KFARM_TIME_LIMIT is "soon", which is not a time above zero and up to a year, such as 90s or 2h
        KFARM_STRICT is "2", which is not 0 or 1
        "#);
    }
}
