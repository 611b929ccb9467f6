//! Computes and prints digests.

use crate::{Digest, Digests, VERSIONS};
use std::{fmt, io};

impl Digest {
    pub fn of(contents: &[u8]) -> Self {
        Self::from_hasher(blake3::Hasher::new().update(contents))
    }

    pub fn of_reader(reader: impl io::Read) -> io::Result<Self> {
        Ok(Self::from_hasher(
            blake3::Hasher::new().update_reader(reader)?,
        ))
    }

    /// One digest for a list of them.
    pub fn of_all<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        Self::of(
            parts
                .into_iter()
                .map(|part| format!("{part}\n"))
                .collect::<String>()
                .as_bytes(),
        )
    }

    /// A digest from the network may hold anything.
    pub fn is_well_formed(&self) -> bool {
        self.hash.len() == blake3::OUT_LEN
    }

    /// Enough of it for a person to compare.
    pub fn short(&self) -> String {
        self.to_string().chars().take(12).collect()
    }

    fn from_hasher(hasher: &blake3::Hasher) -> Self {
        Self {
            hash: hasher.finalize().as_bytes().to_vec().into(),
            size: hasher.count(),
        }
    }
}

impl From<Vec<Digest>> for Digests {
    fn from(digests: Vec<Digest>) -> Self {
        Self {
            digests,
            are_common: false,
            protocol: VERSIONS.protocol,
        }
    }
}

impl Digests {
    /// Why this program cannot work with the message's sender, if it cannot.
    pub fn other_protocol(&self, sender: &str, own_role: &str) -> Option<String> {
        let (theirs, own) = (self.protocol.max(1), VERSIONS.protocol);
        (theirs != own).then(|| format!(
            "{sender} speaks protocol version {theirs}, and {own_role} version {own}: run one release of kfarm everywhere"
        ))
    }
}

/// `<hash in hex>-<size>`, which is safe as a file name whatever the digest holds.
impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.hash
            .iter()
            .try_for_each(|byte| write!(out, "{byte:02x}"))?;
        write!(out, "-{}", self.size)
    }
}
