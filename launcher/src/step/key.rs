//! What names a step's results.

use kfarm_compiler::comments;
use kfarm_inputs::{Cause, Uncached, bytes_of, machine};
use kfarm_process::joined;
use kfarm_proto::{Digest, Identity, Ingredient, VERSIONS};
use prost::Message;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// All that decides a step's outputs, except the files that its tools read. `kfarm explain` names the
/// ingredients that changed.
pub(crate) struct Ingredients(Identity);

impl Ingredients {
    pub fn new() -> Self {
        let mut list = Self(Identity::default());
        let release = env!("CARGO_PKG_VERSION");
        list.add(
            "release of kfarm",
            format!("{release} ({})", VERSIONS.of_objects()),
        );
        list
    }

    pub fn add(&mut self, kind: &str, text: impl AsRef<OsStr>) {
        self.0.ingredients.push(Ingredient {
            kind: kind.to_owned(),
            text: bytes_of(text),
        });
    }

    pub fn add_words(&mut self, words: &[impl AsRef<OsStr>]) {
        for word in words {
            self.add("flag", word);
        }
    }

    pub fn add_contents(&mut self, name: impl std::fmt::Display, digest: &Digest) {
        self.add("contents", format!("{name}\0{digest}"));
    }

    /// Adds those of a list such as `LANG LC_*` that are set.
    pub fn add_variables(&mut self, list: &str) {
        for (name, value) in machine::variables(list) {
            self.add("variable", joined(&format!("{}=", name.display()), value));
        }
    }

    /// Adds the variables that a driver sets. Of a list that it makes longer, only its own entries count.
    pub fn add_settings(&mut self, variables: &BTreeMap<String, String>) {
        for (name, value) in variables {
            let inherited = std::env::var(name)
                .ok()
                .filter(|_| ["PATH", "LD_LIBRARY_PATH"].contains(&&**name));
            let own = inherited
                .and_then(|end| value.strip_suffix(&end))
                .unwrap_or(value);
            self.add("variable", format!("{name}={own}"));
        }
    }

    /// Two folders of one program may hold equal sources, whose objects must get different names for what
    /// is private to each.
    pub fn add_place(&mut self, base: &Path, source: &Path) {
        let source = source.canonicalize().unwrap_or_else(|_| source.to_owned());
        self.add(
            "place of the source",
            source.strip_prefix(base).unwrap_or(&source),
        );
    }

    /// An encoded `Identity`.
    pub fn identity(&self) -> Vec<u8> {
        self.0.encode_to_vec()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Key {
    /// What statistics and traces call such a step.
    pub kind: &'static str,
    pub identity: Vec<u8>,
    /// The source that names the step in statistics, if the step is a whole compile.
    pub source: Option<PathBuf>,
    /// What each source held when the key was made. A run must have read just that.
    pub contents: Vec<Digest>,
    /// The same without the wording of comments, which the snapshot has where it counts.
    pub codes: Vec<Digest>,
    /// The folder in which the compiler is installed, if the identity leaves that out.
    pub installation: Option<PathBuf>,
    /// The identity leaves out the working folder, although the tools get its paths as they are.
    pub serves_any_folder: bool,
    /// No shared store has the results.
    pub is_private: bool,
    /// The file that `kfarm explain` may be asked about.
    pub object: Option<PathBuf>,
    /// Names a step that has neither of those, in all its versions.
    pub subject: Option<PathBuf>,
    /// Why there can be no result under this key.
    pub flaw: Option<Uncached>,
}

/// A source's entries for `Key::contents` and `Key::codes`.
fn digests_of(source: &Path) -> Option<[Digest; 2]> {
    const MAX_TEXT_BYTES: u64 = 4 << 20;
    if source.metadata().ok()?.len() > MAX_TEXT_BYTES {
        return kfarm_inputs::digest_of(source).map(|digest| [digest.clone(), digest]);
    }
    let text = kfarm_inputs::text_of(source)?;
    let contents = Digest::of(&text);
    Some([
        contents.clone(),
        comments::code_digest(&text).unwrap_or(contents),
    ])
}

impl Key {
    pub fn new(kind: &'static str, identity: Vec<u8>) -> Self {
        Self {
            kind,
            identity,
            ..Self::default()
        }
    }

    pub fn of_compile(identity: Vec<u8>, sources: &[PathBuf], object: Option<&Path>) -> Self {
        let mut key = Self {
            source: sources.first().cloned(),
            object: object.map(Path::to_owned),
            ..Self::new("source", identity)
        };
        for source in sources {
            let message = || format!("{} is no regular file that can be read", source.display());
            match digests_of(source) {
                Some([contents, code]) => {
                    key.contents.push(contents);
                    key.codes.push(code);
                }
                None if source.exists() => key.flaw = Some(Cause::Stream.because(message())),
                None => key.flaw = Some(Uncached::new(Uncached::FAILED, message())),
            }
        }
        key
    }

    pub fn digest(&self) -> Digest {
        Digest::of_all([&Digest::of(&self.identity)].into_iter().chain(&self.codes))
    }

    /// Whether a build tool takes a file that the step wrote for its result.
    pub fn is_object(&self, path: &Path) -> bool {
        path.extension()
            .is_some_and(|end| end == "o" || end == "obj")
            || self.object.as_deref() == Some(path)
    }
}
