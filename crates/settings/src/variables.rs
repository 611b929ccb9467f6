//! Every setting. `kfarm --help`, `kfarm config` and `docs/settings.md` are made from this list.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Switch,
    /// In a file, a relative path starts from that file's folder.
    Path,
    /// Only the environment may hold a secret, since other users can see flags and often files.
    Secret,
    /// A list of shared stores. One that has a password is a secret.
    Stores,
}

#[derive(Debug)]
pub struct Variable {
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    pub meaning: &'static str,
}

impl Variable {
    /// The setting's name in `kfarm.toml`.
    pub fn key(&self) -> String {
        self.name.trim_start_matches("KFARM_").to_ascii_lowercase()
    }

    /// The setting's flag, without the dashes before it.
    pub fn flag(&self) -> String {
        self.key().replace('_', "-")
    }
}

macro_rules! variables {
    ($($constant:ident = $name:literal, $kind:ident, $default:literal, $meaning:literal;)*) => {
        $(pub const $constant: Variable = Variable { name: $name, kind: Kind::$kind, default: $default, meaning: $meaning };)*
        pub const VARIABLES: &[Variable] = &[$($constant),*];
    };
}

variables! {
    CONFIG = "KFARM_CONFIG", Path, "the nearest kfarm.toml above the working folder", "The project's file of settings.";
    DIR = "KFARM_DIR", Path, "$XDG_CACHE_HOME/kfarm, or ~/.cache/kfarm", "The folder for the cache and the statistics.";
    MAX_SIZE = "KFARM_MAX_SIZE", Text, "10GiB", "About how much the cache may hold.";
    MAX_FILES = "KFARM_MAX_FILES", Text, "0", "About how many files the cache may hold, or a farm's store or an agent's cache. 0 sets no limit.";
    READ_ONLY = "KFARM_READ_ONLY", Switch, "0", "1 uses the cache, and changes nothing in its folder.";
    REMOTE = "KFARM_REMOTE", Stores, "none", "Shared stores behind the cache, with commas between them: a folder, s3://, http(s)://, redis(s):// or gha://.";
    REMOTE_READ_ONLY = "KFARM_REMOTE_READ_ONLY", Switch, "0", "1 reads the shared stores, and writes nothing to them.";
    BASE_DIR = "KFARM_BASE_DIR", Path, "none", "Paths in this folder become relative, so that other checkouts get hits.";
    MANIFEST = "KFARM_MANIFEST", Switch, "1", "0 runs the frontends for every compile, and reuses only later stages.";
    WATCH = "KFARM_WATCH", Text, "auto", "How to see what compilers read: auto, notify, ptrace or off.";
    SLOTS = "KFARM_SLOTS", Text, "the usable cores", "How many tools all of your launchers on this machine run at once.";
    MEMORY = "KFARM_MEMORY", Text, "the machine's or the cgroup's", "How much memory those tools may need together. One whose share is not free waits.";
    MEMORY_LIMIT = "KFARM_MEMORY_LIMIT", Text, "none", "The address space that each tool may use.";
    TIME_LIMIT = "KFARM_TIME_LIMIT", Text, "none", "How long each tool may run. A bare number is seconds.";
    STRICT = "KFARM_STRICT", Switch, "0", "1 turns every fallback to the stock compiler into an error.";
    CHECK = "KFARM_CHECK", Text, "0", "The share of hits, from 0 to 1, that are also made afresh and compared.";
    SPLIT = "KFARM_SPLIT", Switch, "1", "0 compiles each device module as one piece.";
    HEADERS = "KFARM_HEADERS", Text, "off", "auto precompiles the includes at the top of offload sources.";
    REPAIR = "KFARM_REPAIR", Switch, "1", "0 turns repairs off, so that what crashes the GPU backend is an error.";
    VERBOSE = "KFARM_VERBOSE", Switch, "0", "1 prints a line for each compile: what was reused, or why it fell back.";
    HISTORY_SIZE = "KFARM_HISTORY_SIZE", Text, "256MiB", "How much the history of builds may hold. 0 keeps none.";
    LOG = "KFARM_LOG", Text, "info for a service, and else none", "Which lines to log. debug tells each decision and each tool's command line.";
    LOG_FILE = "KFARM_LOG_FILE", Path, "standard error", "A file to append the log to. Alone, it turns on the debug log.";
    LOG_FORMAT = "KFARM_LOG_FORMAT", Text, "text", "The log's format: text or json.";
    URL = "KFARM_URL", Text, "none", "A farm's coordinator, or several with commas between them.";
    SEND_FILES = "KFARM_SEND_FILES", Switch, "1", "0 keeps sources and headers from a farm that does not share them.";
    PATIENCE = "KFARM_PATIENCE", Text, "0", "How long to wait for a farm that is down or has no agent, before this machine takes over.";
    TOKEN = "KFARM_TOKEN", Secret, "none", "A client's token.";
    TOKEN_FILE = "KFARM_TOKEN_FILE", Path, "none", "A file that holds it.";
    AGENT_TOKEN = "KFARM_AGENT_TOKEN", Secret, "none", "An agent's token. KFARM_AGENT_TOKEN_FILE names a file that holds it.";
    DASHBOARD_TOKEN = "KFARM_DASHBOARD_TOKEN", Secret, "a random one", "The token of `kfarm dashboard`.";
    TLS_CA = "KFARM_TLS_CA", Path, "the system's", "A PEM file of the authorities that may vouch for a coordinator.";
    INSECURE = "KFARM_INSECURE", Switch, "0", "1 allows a farm's traffic, tokens included, to leave the machine without TLS.";
    REDIS_URL = "KFARM_REDIS_URL", Secret, "none", "The coordinator's --redis, for an address that holds a password.";
}
