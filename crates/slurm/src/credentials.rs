//! The tokens and the certificate of a farm that lasts for one command.

use kfarm_transport::Token;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub(crate) struct Credentials {
    pub client_token: PathBuf,
    pub agent_token: PathBuf,
    /// The coordinator's certificate, which is self-signed.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// Writes a new file that only this user can read, and returns its path.
fn write_private(folder: &Path, name: &str, text: &str) -> io::Result<PathBuf> {
    let path = folder.join(name);
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&path)?;
    file.write_all(text.as_bytes())?;
    Ok(path)
}

impl Credentials {
    pub fn create(folder: &Path, host: &str) -> io::Result<Self> {
        let made =
            rcgen::generate_simple_self_signed([host.to_owned()]).map_err(io::Error::other)?;
        Ok(Self {
            client_token: write_private(folder, "client.token", &Token::generate()?)?,
            agent_token: write_private(folder, "agent.token", &Token::generate()?)?,
            certificate: write_private(folder, "farm.pem", &made.cert.pem())?,
            key: write_private(folder, "farm.key", &made.signing_key.serialize_pem())?,
        })
    }
}
