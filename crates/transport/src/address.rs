//! Where a coordinator is, and whether a token may be sent there.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Uri};

/// A peer that answers no ping for this long counts as gone. Tonic would wait for ever.
const PING_EVERY: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct Security {
    /// A PEM file of the authorities to trust, in place of the system's.
    pub authority: Option<PathBuf>,
    /// Allow `http://` to other machines.
    pub insecure: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum AddressError {
    #[error("a coordinator's address must look like https://HOST:PORT or http://127.0.0.1:PORT")]
    Malformed,
    #[error(
        "{0} would send the token to another machine in the clear: use https://, or set KFARM_INSECURE=1"
    )]
    InTheClear(String),
    #[error("cannot read the authority in {}: {}", .0.display(), .1)]
    Authority(PathBuf, std::io::Error),
    #[error("cannot set up TLS for {0}: {1}")]
    Tls(String, String),
}

#[derive(Clone, Debug)]
pub struct Address {
    pub(crate) endpoint: Endpoint,
    text: String,
}

fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}

impl Address {
    /// Reads addresses that are separated by commas.
    pub fn parse_list(list: &str, security: &Security) -> Result<Vec<Self>, AddressError> {
        list.split(',')
            .map(|text| Self::parse(text.trim(), security))
            .collect()
    }

    fn parse(text: &str, security: &Security) -> Result<Self, AddressError> {
        // The error does not repeat the text, which may hold a password.
        if text.contains(['@', '?']) {
            return Err(AddressError::Malformed);
        }
        let uri: Uri = text.parse().map_err(|_| AddressError::Malformed)?;
        let host = uri
            .host()
            .filter(|_| uri.path() == "/")
            .ok_or(AddressError::Malformed)?
            .trim_matches(['[', ']']);
        let mut endpoint = Endpoint::from(uri.clone())
            .http2_keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PING_TIMEOUT);
        match uri.scheme_str() {
            Some("http") if is_loopback(host) || security.insecure => {}
            Some("http") => return Err(AddressError::InTheClear(text.to_owned())),
            Some("https") => {
                let tls = ClientTlsConfig::new().domain_name(host);
                let tls = match &security.authority {
                    Some(path) => {
                        let pem = std::fs::read(path)
                            .map_err(|error| AddressError::Authority(path.clone(), error))?;
                        tls.ca_certificate(Certificate::from_pem(pem))
                    }
                    None => tls.with_native_roots(),
                };
                endpoint = endpoint.tls_config(tls).map_err(|error| {
                    AddressError::Tls(text.to_owned(), crate::fault::root_cause(&error))
                })?;
            }
            _ => return Err(AddressError::Malformed),
        }
        Ok(Self {
            endpoint,
            text: text.to_owned(),
        })
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_unless_waived() {
        let parse = |text, insecure| {
            Address::parse_list(
                text,
                &Security {
                    authority: None,
                    insecure,
                },
            )
        };
        assert_eq!(
            parse(
                "http://127.0.0.1:1, http://[::1]:2/,http://localhost:3",
                false
            )
            .unwrap()
            .len(),
            3
        );
        for text in [
            "http://farm.invalid:1",
            "http://127.0.0.1.invalid:1",
            "http://127.0.0.1:1,http://192.0.2.1:1",
        ] {
            assert!(
                matches!(parse(text, false), Err(AddressError::InTheClear(_)))
                    && parse(text, true).is_ok(),
                "{text}"
            );
        }
        for text in [
            "",
            "127.0.0.1:1",
            "redis://127.0.0.1",
            "http://user:word@127.0.0.1:1",
            "http://127.0.0.1:1/path",
        ] {
            assert!(
                matches!(parse(text, true), Err(AddressError::Malformed)),
                "{text}"
            );
        }
    }
}
