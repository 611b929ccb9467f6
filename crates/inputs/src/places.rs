//! The paths that stand for something other than a file.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Ordinary,
    /// What a program finds here is known not to change what it compiles.
    Harmless,
    /// A descriptor that the process has open, such as its standard input.
    Descriptor,
    Cpu,
}

pub(crate) const LOADER_CACHE: &str = "/etc/ld.so.cache";

/// Programs size their heaps and their pools of threads by these. An entry that ends in a slash
/// stands for all below it. The loader's cache counts by where it leads for each library.
const HARMLESS: &str = "/dev/null /dev/zero /dev/random /dev/urandom /dev/tty /dev/stdout /dev/stderr \
    /etc/ld.so.cache /proc /proc/self /proc/self/exe /proc/self/fd /proc/self/maps /proc/self/stat \
    /proc/self/statm /proc/self/status /proc/self/cgroup /proc/self/mountinfo /proc/self/mounts \
    /proc/self/task /proc/meminfo /proc/stat /proc/mounts /proc/filesystems /proc/sys/vm/ \
    /proc/sys/kernel/ngroups_max /proc/sys/crypto/fips_enabled /sys/devices/system/cpu/online \
    /sys/devices/system/cpu/possible /sys/kernel/mm/ /sys/fs/cgroup/ /run/nscd/ /var/run/nscd/";

const DESCRIPTORS: &str = "/dev/stdin /dev/fd/ /proc/self/fd/";

/// The services that look up a user's name, which a shell may ask when it starts.
const NAME_SERVICES: &str = "/run/nscd/ /var/run/nscd/ /var/lib/sss/ /run/systemd/userdb/";

/// Whether a folder may be a user's or a site's, and is not one that every machine has.
pub(crate) fn is_private(folder: &Path) -> bool {
    let systems = ["/usr", "/bin", "/sbin", "/lib", "/lib64"];
    folder.is_absolute()
        && folder.parent().is_some()
        && !systems.iter().any(|system| folder.starts_with(system))
}

const LOCALES: &str =
    "/usr/lib/locale/ /usr/lib64/locale/ /usr/share/locale/ /usr/share/locale-langpack/";

pub(crate) fn is_of_a_locale(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(b"/usr/")
        && LOCALES.split(' ').any(|folder| path.starts_with(folder))
}

pub(crate) fn is_of_the_time_zone(path: &Path) -> bool {
    is_in("/etc/localtime /usr/share/zoneinfo/", path)
}

fn is_in(list: &str, path: &Path) -> bool {
    let path = path.as_os_str().as_encoded_bytes();
    list.split(' ')
        .map(str::as_bytes)
        .any(|place| path == place || place.ends_with(b"/") && path.starts_with(place))
}

/// `/proc/self/maps` for `/proc/1234/maps`.
fn as_own(path: &Path) -> Option<PathBuf> {
    let mut names = path.strip_prefix("/proc").ok()?.iter();
    names.next()?.to_str()?.parse::<u32>().ok()?;
    Some(Path::new("/proc/self").iter().chain(names).collect())
}

impl Place {
    pub fn of(path: &Path) -> Self {
        let bytes = path.as_os_str().as_encoded_bytes();
        if !matches!(
            bytes.get(..4),
            Some(b"/dev" | b"/etc" | b"/pro" | b"/sys" | b"/run" | b"/var")
        ) {
            return Self::Ordinary;
        }
        let own = as_own(path);
        let path = own.as_deref().unwrap_or(path);
        if is_in(DESCRIPTORS, path) {
            Self::Descriptor
        } else if path.iter().any(|name| name == "..") {
            Self::Ordinary
        } else if is_in(HARMLESS, path) {
            Self::Harmless
        } else if path == Path::new("/proc/cpuinfo") {
            Self::Cpu
        } else {
            Self::Ordinary
        }
    }
}

/// Whether the kernel makes the file or the folder up. Its times then say nothing of its contents.
pub(crate) fn is_kernels(file: &Metadata) -> bool {
    static DEVICES: LazyLock<Vec<u64>> = LazyLock::new(|| {
        let tops = ["/proc/self", "/sys/kernel"].map(std::fs::metadata);
        tops.into_iter().flatten().map(|top| top.dev()).collect()
    });
    DEVICES.contains(&file.dev())
}

pub(crate) fn is_name_service(socket: &Path) -> bool {
    is_in(NAME_SERVICES, socket)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_listed_is_harmless() {
        for path in [
            "/proc/12/maps",
            "/proc/12",
            "/sys/fs/cgroup/a/cpu.max",
            "/dev/null",
        ] {
            assert_eq!(Place::of(path.as_ref()), Place::Harmless, "{path}");
        }
        for path in [
            "/proc/self/environ",
            "/proc/12/cwd/a.h",
            "/proc/sys/kernel/hostname",
            "/sys/fs/cgroup/../../../a.h",
            "/dev/nullable",
        ] {
            assert_eq!(Place::of(path.as_ref()), Place::Ordinary, "{path}");
        }
    }
}
