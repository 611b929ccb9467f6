//! A relay on loopback behind which a server is a round trip away.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

pub const ROUND_TRIP: Duration = Duration::from_millis(30);

/// Nothing leaves before `open`.
fn carry(mut from: TcpStream, mut to: TcpStream, open: Instant) {
    let (sender, receiver) = mpsc::channel::<(Instant, Vec<u8>)>();
    _ = to.set_nodelay(true);
    spawn(move || {
        for (due, bytes) in receiver {
            sleep(due.saturating_duration_since(Instant::now()));
            _ = to.write_all(&bytes);
        }
        _ = to.shutdown(Shutdown::Write);
    });
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        _ = sender.send((
            Instant::now().max(open) + ROUND_TRIP / 2,
            buffer[..length].to_vec(),
        ));
    }
}

/// Returns the relay's port. A new connection costs a round trip too.
pub fn relay_to(port: u16) -> std::io::Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let own = listener.local_addr()?.port();
    spawn(move || -> std::io::Result<()> {
        loop {
            let (near, _) = listener.accept()?;
            let far = TcpStream::connect(("127.0.0.1", port))?;
            let open = Instant::now() + ROUND_TRIP;
            for (from, to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
                spawn(move || carry(from, to, open));
            }
        }
    });
    Ok(own)
}
