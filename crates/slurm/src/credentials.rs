//! The tokens and the certificate of a farm that lasts for one command.

use crate::Error;
use kfarm_transport::Token;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub(crate) struct Credentials {
    pub client_token: PathBuf,
    pub agent_token: PathBuf,
    /// It vouches for itself.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Credentials {
    pub fn create(folder: &Path, host: &str) -> Result<Self, Error> {
        let write = |name: &str, text: String| {
            let path = folder.join(name);
            File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&path)?
                .write_all(text.as_bytes())
                .map(|()| path)
        };
        let create = || {
            let made =
                rcgen::generate_simple_self_signed([host.to_owned()]).map_err(io::Error::other)?;
            Ok(Self {
                client_token: write("client.token", Token::generate()?)?,
                agent_token: write("agent.token", Token::generate()?)?,
                certificate: write("farm.pem", made.cert.pem())?,
                key: write("farm.key", made.signing_key.serialize_pem())?,
            })
        };
        create().map_err(Error::io(format!(
            "make the tokens and a certificate for {host}"
        )))
    }
}
