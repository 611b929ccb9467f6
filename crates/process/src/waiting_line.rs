//! The order in which the launchers of one machine get their slots.
//!
//! Each one that waits has a ticket: a socket in a folder, whose name sorts by its turn. Only the first looks for a
//! free slot. The others sleep until one that leaves the line wakes them.

use kfarm_telemetry::OrLog;
use rustix::fs::{AtFlags, CWD};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::net;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use tokio::net::UnixDatagram;

/// A launcher renews its ticket whenever it wakes. One that has not for this long is stopped.
pub(crate) const TICKET_LIFE: Duration = Duration::from_secs(2);
/// A tool goes ahead of those that came just before it, by as long as it is likely to run. So the longest start first,
/// and none waits for ever.
const LONGEST_LEAD: Duration = Duration::from_secs(3600);
const AFTER_ALL: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

#[derive(Clone)]
pub(crate) struct WaitingLine {
    pub folder: PathBuf,
    /// How many slots this launcher may use. It does not wait behind one that may use fewer.
    pub slots: usize,
    /// It waits behind all others.
    pub yields: bool,
}

pub(crate) struct Ticket {
    line: WaitingLine,
    path: PathBuf,
    socket: UnixDatagram,
}

impl WaitingLine {
    /// The name for the ticket of a tool that comes now.
    pub fn place_for(&self, likely_time: Duration) -> String {
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let turn = now.saturating_sub(likely_time.min(LONGEST_LEAD))
            + if self.yields {
                AFTER_ALL
            } else {
                Duration::ZERO
            };
        format!(
            "{:020}-{}-{}",
            turn.as_nanos(),
            std::process::id(),
            self.slots
        )
    }

    /// Wakes the first launcher whose ticket fits, and returns whether there is one.
    fn wake_first(&self, fits: impl Fn(&str) -> bool) -> bool {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut names = Vec::from_iter(
            entries
                .filter_map(|entry| entry.file_name().into_string().ok())
                .filter(|name| fits(name)),
        );
        names.sort();
        for path in names.iter().map(|name| self.folder.join(name)) {
            let sent = net::UnixDatagram::unbound().and_then(|socket| {
                socket.set_nonblocking(true)?;
                socket.send_to(&[], &path)
            });
            let renewed = path.metadata().and_then(|ticket| ticket.modified());
            if sent.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
                fs::remove_file(path).or_log("cannot remove a dead launcher's ticket");
            } else if renewed
                .is_ok_and(|renewed| renewed.elapsed().unwrap_or_default() < TICKET_LIFE)
            {
                return true;
            }
        }
        false
    }

    pub fn has_one_before(&self, place: &str) -> bool {
        let slots_of = |name: &str| name.rsplit('-').next()?.parse::<usize>().ok();
        self.wake_first(|name| name < place && (self.yields || slots_of(name) >= Some(self.slots)))
    }

    /// Call this when a slot has come free.
    pub fn advance(&self) {
        self.wake_first(|_| true);
    }

    pub fn join(&self, place: &str) -> Option<Ticket> {
        let path = self.folder.join(place);
        let socket = fs::create_dir_all(&self.folder).and_then(|()| UnixDatagram::bind(&path));
        Some(Ticket {
            line: self.clone(),
            socket: socket.or_log("waiting without a ticket")?,
            path,
        })
    }
}

impl Ticket {
    pub async fn sleep(&self, at_most: Duration) {
        rustix::fs::utimensat(
            CWD,
            &self.path,
            &kfarm_telemetry::shared_folder::NOW,
            AtFlags::empty(),
        )
        .or_log("cannot renew a ticket");
        drop(tokio::time::timeout(at_most, self.socket.recv(&mut [])).await);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        fs::remove_file(&self.path).or_log("cannot remove a ticket");
        self.line.advance();
    }
}
