//! Where a shared store is, as the user names it.

use std::fmt;
use std::path::PathBuf;
use url::Url;

/// Neither of its printed forms has a user's name or a password.
#[derive(Clone, PartialEq, Eq)]
pub enum Place {
    Folder(PathBuf),
    /// `BUCKET` or `BUCKET/PREFIX`.
    Bucket(String),
    WebDav(Url),
    Bazel(Url),
    Redis(Url),
    /// The start of each key in GitHub Actions' cache.
    GitHub(String),
}

const NO_STORE: &str = "is no absolute path, and no s3://, http(s)://, redis(s):// or gha:// URL";
const MALFORMED: &str =
    "is a malformed URL; in a password, write `/?#@,` as %2F, %3F, %23, %40 and %2C";

impl Place {
    /// The error says what is wrong with the text. It holds no part of it, since that may be a password's.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.starts_with('/') {
            return Ok(Self::Folder(text.into()));
        }
        let (scheme, rest) = text.split_once("://").ok_or(NO_STORE)?;
        let mut url = Url::parse(text).map_err(|_| MALFORMED)?;
        if url[url::Position::BeforeHost..].contains('@') || url.fragment().is_some() {
            return Err(MALFORMED);
        }
        let option = url.query().map(str::to_owned);
        url.set_query(None);
        let is_plain = option.is_none() && !rest.contains('@');
        match (&*scheme.to_ascii_lowercase(), option.as_deref()) {
            ("http" | "https", None) => Ok(Self::WebDav(url)),
            ("http" | "https", Some("layout=bazel")) => Ok(Self::Bazel(url)),
            (_, Some(_)) => {
                Err("has an unknown option; the only one is `?layout=bazel`, for http(s)://")
            }
            ("redis" | "rediss", None) if url.has_host() => Ok(Self::Redis(url)),
            ("s3", None) if is_plain && url.has_host() => Ok(Self::Bucket(rest.to_owned())),
            ("gha", None) if is_plain => Ok(Self::GitHub(rest.to_owned())),
            ("s3" | "gha", None) if !is_plain => {
                Err("has credentials, which for that store come from variables")
            }
            ("file", None) => url.to_file_path().map(Self::Folder).map_err(|()| NO_STORE),
            _ => Err(NO_STORE),
        }
    }

    pub fn has_credentials(&self) -> bool {
        match self {
            Self::WebDav(url) | Self::Bazel(url) => {
                url.password().is_some() || !url.username().is_empty()
            }
            Self::Redis(url) => url.password().is_some(),
            _ => false,
        }
    }
}

pub(super) fn without_credentials(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..])
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => write!(out, "{}", path.display()),
            Self::Bucket(place) => write!(out, "s3://{place}"),
            Self::WebDav(url) | Self::Redis(url) => out.write_str(&without_credentials(url)),
            Self::Bazel(url) => write!(out, "{}?layout=bazel", without_credentials(url)),
            Self::GitHub(prefix) => write!(out, "gha://{prefix}"),
        }
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{self}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn each_kind_is_shown_as_it_was_typed() {
        for text in [
            "/a b",
            "s3://b/p",
            "https://h/p",
            "http://h:1/?layout=bazel",
            "rediss://h/2",
            "gha://",
        ] {
            assert_eq!(Place::parse(text).unwrap().to_string(), text);
        }
        for text in [
            "cache",
            "ftp://h",
            "s3://",
            "redis://",
            "http://h?x",
            "s3://key:secret@b",
        ] {
            assert!(Place::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_password_is_shown(text in "(https?|rediss?|s3|gha|file)://(me)?:?[0-9/?#@:%\\\\]{0,3}secret[0-9/?#@:%]{0,3}@host(/1)?") {
            let shown = format!("{:?}", Place::parse(&text));
            prop_assert!(!shown.contains("secret"), "{shown}");
        }
    }
}
