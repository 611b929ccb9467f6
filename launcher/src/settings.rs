//! Every environment variable that kfarm reads. `kfarm --help` and `docs/settings.md` are made from this list.

use kfarm_toolchain::{Limits, Slots};
use kfarm_transport::{Address, Connection, Fault, Security, Token, TokenError};
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Debug)]
pub struct Variable {
    pub name: &'static str,
    pub default: &'static str,
    pub meaning: &'static str,
}

macro_rules! variables {
    ($($constant:ident = $name:literal, $default:literal, $meaning:literal;)*) => {
        $(pub const $constant: Variable = Variable { name: $name, default: $default, meaning: $meaning };)*
        pub const VARIABLES: &[Variable] = &[$($constant),*];
    };
}

variables! {
    DIR = "KFARM_DIR", "$XDG_CACHE_HOME/kfarm, or ~/.cache/kfarm", "The folder for the cache and the statistics.";
    SLOTS = "KFARM_SLOTS", "the usable cores", "How many tools all of your launchers on this machine run at once.";
    MEMORY_LIMIT = "KFARM_MEMORY_LIMIT", "16GiB", "The address space that each tool may use.";
    TIME_LIMIT = "KFARM_TIME_LIMIT", "1h", "How long each tool may run. A bare number is seconds.";
    STRICT = "KFARM_STRICT", "0", "1 turns every fallback to the stock compiler into an error.";
    SPLIT = "KFARM_SPLIT", "1", "0 compiles each device module as one piece.";
    REPAIR = "KFARM_REPAIR", "1", "0 turns repairs off, so that what crashes the GPU backend is an error.";
    VERBOSE = "KFARM_VERBOSE", "0", "1 prints a line for each compile: what was reused, or why it fell back.";
    URL = "KFARM_URL", "none", "A farm's coordinator, or several with commas between them.";
    TOKEN = "KFARM_TOKEN", "none", "A client's token. KFARM_TOKEN_FILE names a file that holds it.";
    AGENT_TOKEN = "KFARM_AGENT_TOKEN", "none", "An agent's token. KFARM_AGENT_TOKEN_FILE names a file that holds it.";
    TLS_CA = "KFARM_TLS_CA", "the system's", "A PEM file of the authorities that may vouch for a coordinator.";
    INSECURE = "KFARM_INSECURE", "0", "1 allows a farm's traffic, tokens included, to leave the machine without TLS.";
    REDIS_URL = "KFARM_REDIS_URL", "none", "The coordinator's --redis, for an address that holds a password.";
}

const MOST_SLOTS: usize = 4096;
const LEAST_MEMORY: u64 = 1 << 20;
const MOST_TIME: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Debug)]
pub struct Settings {
    /// `None` when there is no home folder either. Nothing is then kept.
    pub dir: Option<PathBuf>,
    pub slots: NonZeroUsize,
    pub limits: Limits,
    pub strict: bool,
    pub split: bool,
    pub repair: bool,
    pub verbose: bool,
    pub url: Option<String>,
    pub security: Security,
}

#[derive(Debug, thiserror::Error)]
#[error("{name} is {value:?}, which is not {expected}")]
pub struct SettingsError {
    name: &'static str,
    value: OsString,
    expected: &'static str,
}

/// An empty variable counts as unset.
struct Environment<F>(F);

impl<F: Fn(&str) -> Option<OsString>> Environment<F> {
    fn get(&self, name: &str) -> Option<OsString> {
        self.0(name).filter(|value| !value.is_empty())
    }

    fn parse<T>(
        &self,
        variable: &Variable,
        expected: &'static str,
        parse: fn(&str) -> Option<T>,
    ) -> Result<T, SettingsError> {
        let value = self.get(variable.name).unwrap_or_else(|| variable.default.into());
        value.to_str().map(str::trim).and_then(parse).ok_or(SettingsError { name: variable.name, value, expected })
    }

    fn switch(&self, variable: &Variable) -> Result<bool, SettingsError> {
        self.parse(variable, "0 or 1", |text| match text.to_ascii_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Some(true),
            "0" | "false" | "no" | "off" => Some(false),
            _ => None,
        })
    }

    fn dir(&self) -> Option<PathBuf> {
        let absolute = |name| self.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let caches = || absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
        self.get(DIR.name).map(PathBuf::from).or_else(|| Some(caches()?.join("kfarm")))
    }
}

impl Settings {
    pub fn from_env() -> Result<Self, SettingsError> {
        Self::read(|name| std::env::var_os(name))
    }

    fn read(get: impl Fn(&str) -> Option<OsString>) -> Result<Self, SettingsError> {
        let env = Environment(get);
        let slots = match env.get(SLOTS.name) {
            None => Slots::default_count(),
            Some(_) => env.parse(&SLOTS, "a number from 1 to 4096", |text| {
                text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MOST_SLOTS)
            })?,
        };
        let memory = env.parse(&MEMORY_LIMIT, "a size of at least 1MiB, such as 8GiB", |text| {
            parse_size::Config::new().with_binary().parse_size(text).ok().filter(|&bytes| bytes >= LEAST_MEMORY)
        })?;
        let time = env.parse(&TIME_LIMIT, "a time above zero and up to a year, such as 90s or 2h", |text| {
            let time = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
            time.ok().filter(|time| !time.is_zero() && *time <= MOST_TIME)
        })?;
        Ok(Self {
            dir: env.dir(),
            slots,
            limits: Limits { memory, time },
            strict: env.switch(&STRICT)?,
            split: env.switch(&SPLIT)?,
            repair: env.switch(&REPAIR)?,
            verbose: env.switch(&VERBOSE)?,
            url: env.get(URL.name).map(|url| url.to_string_lossy().into_owned()),
            security: Security { authority: env.get(TLS_CA.name).map(PathBuf::from), insecure: env.switch(&INSECURE)? },
        })
    }

    pub fn shelf(&self) -> Option<kfarm_cache::Shelf> {
        self.dir.as_deref().map(kfarm_cache::Shelf::in_folder)
    }

    pub(crate) fn repair_rules(&self) -> u32 {
        if self.repair { kfarm_ir::REPAIR_RULES } else { 0 }
    }

    /// Connects as a client. With `any_token`, an agent's token does where there is no client's.
    pub async fn connect(&self, url: &str, any_token: bool, timeout: Duration) -> Result<Connection, Fault> {
        let addresses = Address::parse_list(url, &self.security).map_err(|error| Fault::Denied(error.to_string()))?;
        let token = Token::from_env(TOKEN.name).or_else(|error| match error {
            TokenError::Missing(_) if any_token => Token::from_env(AGENT_TOKEN.name).map_err(|_| error),
            _ => Err(error),
        });
        let token = token.map_err(|error| Fault::Denied(error.to_string()))?;
        let user = std::env::var("USER").unwrap_or_else(|_| rustix::process::getuid().as_raw().to_string());
        Connection::open(&addresses, &token, &user, timeout).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pairs: &[(&str, &str)]) -> Result<Settings, SettingsError> {
        Settings::read(|name| pairs.iter().find(|(known, _)| *known == name).map(|(_, value)| value.into()))
    }

    #[test]
    fn the_cache_follows_the_xdg_rules() {
        let dir = |pairs| read(pairs).unwrap().dir.map(|dir| dir.display().to_string());
        assert_eq!(dir(&[("KFARM_DIR", "/k"), ("XDG_CACHE_HOME", "/x")]).unwrap(), "/k");
        assert_eq!(dir(&[("KFARM_DIR", ""), ("XDG_CACHE_HOME", "/x"), ("HOME", "/h")]).unwrap(), "/x/kfarm");
        assert_eq!(dir(&[("XDG_CACHE_HOME", "relative"), ("HOME", "/h")]).unwrap(), "/h/.cache/kfarm");
        assert_eq!(dir(&[]), None);
    }

    #[test]
    fn limits_take_units() {
        assert_eq!(read(&[]).unwrap().limits, Limits { memory: 16 << 30, time: Duration::from_secs(3600) });
        let limits = read(&[("KFARM_MEMORY_LIMIT", "2G"), ("KFARM_TIME_LIMIT", "90")]).unwrap().limits;
        assert_eq!(limits, Limits { memory: 2 << 30, time: Duration::from_secs(90) });
    }

    #[test]
    fn a_bad_value_is_named() {
        let bad =
            [("KFARM_SLOTS", "0"), ("KFARM_MEMORY_LIMIT", "4096"), ("KFARM_TIME_LIMIT", "soon"), ("KFARM_STRICT", "2")];
        insta::assert_snapshot!(bad.map(|pair| read(&[pair]).unwrap_err().to_string()).join("\n"), @r#"
        KFARM_SLOTS is "0", which is not a number from 1 to 4096
        KFARM_MEMORY_LIMIT is "4096", which is not a size of at least 1MiB, such as 8GiB
        KFARM_TIME_LIMIT is "soon", which is not a time above zero and up to a year, such as 90s or 2h
        KFARM_STRICT is "2", which is not 0 or 1
        "#);
    }
}
