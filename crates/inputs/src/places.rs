//! The paths that stand for something other than a file.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Ordinary,
    /// What a program finds here cannot change what it compiles.
    Harmless,
    /// A descriptor that the process has open, such as its standard input.
    Descriptor,
    /// The C library reads the time zone when a program first formats a time. That is how a use of
    /// `__TIME__` shows, however it is spelled.
    TimeZone,
    Cpu,
    /// Other state of the kernel or of a device, such as which GPU there is.
    Kernel,
}

/// The loader's cache is among these, since each library that it leads to counts by itself.
const HARMLESS: [&str; 21] = [
    "/dev/null",
    "/dev/zero",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/stdout",
    "/dev/stderr",
    "/etc/ld.so.cache",
    "/proc/self",
    "/proc/thread-self",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/sys",
    "/proc/mounts",
    "/proc/net",
    "/proc/filesystems",
    "/sys/devices/system",
    "/sys/kernel/mm",
    "/sys/fs",
    "/run/nscd",
    "/var/run/nscd",
];

const DESCRIPTORS: [&str; 3] = ["/dev/stdin", "/dev/fd", "/proc/self/fd"];

/// The services that look up a user's name, which a shell may ask when it starts.
const NAME_SERVICES: [&str; 4] = [
    "/run/nscd",
    "/var/run/nscd",
    "/var/lib/sss",
    "/run/systemd/userdb",
];

fn is_in(folders: &[&str], path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    folders
        .iter()
        .any(|folder| matches!(bytes.strip_prefix(folder.as_bytes()), Some([] | [b'/', ..])))
}

/// The files that the C library may take a time zone from.
pub(crate) fn time_zone_places() -> Vec<String> {
    let mut places = vec![
        "/etc/localtime".to_owned(),
        "/usr/share/zoneinfo".to_owned(),
    ];
    for variable in ["TZ", "TZDIR"] {
        let value = std::env::var(variable).unwrap_or_default();
        let path = value.trim_start_matches(':').trim_end_matches('/');
        if path.starts_with('/') {
            places.push(path.to_owned());
        }
    }
    places
}

impl Place {
    pub fn of(path: &Path, time_zones: &[String]) -> Self {
        if path.is_relative() {
            Self::Ordinary
        } else if time_zones.iter().any(|place| is_in(&[place], path)) {
            Self::TimeZone
        } else if is_in(&DESCRIPTORS, path) {
            Self::Descriptor
        } else if is_in(&HARMLESS, path) || is_of_a_process(path) {
            Self::Harmless
        } else if is_in(&["/proc/cpuinfo"], path) {
            Self::Cpu
        } else if is_in(&["/proc", "/sys"], path) {
            Self::Kernel
        } else {
            Self::Ordinary
        }
    }
}

/// Whether the path is like `/proc/1234/maps`.
fn is_of_a_process(path: &Path) -> bool {
    let rest = path.as_os_str().as_encoded_bytes().strip_prefix(b"/proc/");
    rest.and_then(<[u8]>::first).is_some_and(u8::is_ascii_digit)
}

pub(crate) fn is_name_service(socket: &Path) -> bool {
    is_in(&NAME_SERVICES, socket)
}
