//! A TCP relay on loopback that can fall silent, as a cut cable does.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

pub struct Relay {
    pub port: u16,
    cut: Arc<AtomicBool>,
    connections: Arc<AtomicUsize>,
}

impl Relay {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            port: listener.local_addr().unwrap().port(),
            cut: Arc::default(),
            connections: Arc::default(),
        };
        let (cut, connections) = (relay.cut.clone(), relay.connections.clone());
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                connections.fetch_add(1, Relaxed);
                let Ok(far) = TcpStream::connect(("127.0.0.1", target)) else {
                    continue;
                };
                for (from, to) in [
                    (near.try_clone().unwrap(), far.try_clone().unwrap()),
                    (far, near),
                ] {
                    let cut = cut.clone();
                    std::thread::spawn(move || carry(from, to, &cut));
                }
            }
        });
        relay
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }

    pub fn set_cut(&self, cut: bool) {
        self.cut.store(cut, Relaxed);
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, cut: &AtomicBool) {
    let mut buffer = [0; 16384];
    let _ = to.set_nodelay(true);
    loop {
        let length = from.read(&mut buffer).unwrap_or(0);
        while cut.load(Relaxed) {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        if length == 0 || to.write_all(&buffer[..length]).is_err() {
            return drop(to.shutdown(Shutdown::Both));
        }
    }
}
