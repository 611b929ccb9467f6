//! Reads a `compile_commands.json`, one entry at a time.

use crate::Error;
use encoding_rs_io::DecodeReaderBytesBuilder;
use fs_err::File;
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde_json::Value;
use std::cell::Cell;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

const MAX_ENTRY_BYTES: usize = 4 << 20;
const OPERATORS: [&str; 7] = ["&&", "||", ";", "|", "<", ">", ">>"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    /// The absolute path of the folder to compile in.
    pub directory: PathBuf,
    pub file: String,
    /// The whole command, starting with the compiler.
    pub arguments: Vec<String>,
}

/// The database that the user means, as an absolute path.
pub fn locate(path: &Path) -> Result<PathBuf, Error> {
    let file = if path.is_dir() {
        path.join("compile_commands.json")
    } else {
        path.to_owned()
    };
    if !file.exists() {
        let hint = "configure with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON, or record a build with `bear -- make`";
        return Err(Error::refused(
            format!("there is no {}", file.display()),
            hint,
        ));
    }
    Ok(std::path::absolute(&file)?)
}

fn words(entry: &Value) -> Result<Vec<String>, String> {
    match (&entry["arguments"], &entry["command"]) {
        (Value::Array(words), _) => {
            let words: Option<_> = words
                .iter()
                .map(|word| word.as_str().map(str::to_owned))
                .collect();
            words.ok_or_else(|| "`arguments` holds something that is no string".to_owned())
        }
        (Value::Null, Value::String(command)) => {
            // CMake leaves in the doubled dollars that are meant for make or ninja.
            let words = shlex::split(&command.replace(r"\$$", r"\$"))
                .ok_or("`command` ends inside a quotation")?;
            match words.iter().find(|word| OPERATORS.contains(&word.as_str())) {
                Some(operator) => Err(format!("`command` needs a shell for its `{operator}`")),
                None => Ok(words),
            }
        }
        _ => Err("it has neither a list `arguments` nor a string `command`".to_owned()),
    }
}

/// `home` is the database's own folder.
fn entry(value: &Value, home: &Path) -> Result<Entry, String> {
    value.as_object().ok_or("it is no object")?;
    let directory = home.join(text_field(value, "directory")?);
    let file = text_field(value, "file")?.to_owned();
    let arguments = words(value)?;
    if arguments.is_empty() {
        return Err("its command is empty".to_owned());
    }
    if arguments.iter().any(|word| word.contains('\0')) {
        return Err("its command holds a zero byte".to_owned());
    }
    Ok(Entry {
        directory: directory.components().collect(),
        file,
        arguments,
    })
}

fn text_field<'a>(entry: &'a Value, key: &str) -> Result<&'a str, String> {
    match entry[key].as_str() {
        Some(text) if !text.is_empty() => Ok(text),
        _ => Err(format!("it has no `{key}`")),
    }
}

/// A reader that fails once `left` bytes are read.
struct Limited<'a, R> {
    inner: R,
    left: &'a Cell<usize>,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.left.get().checked_sub(count);
        self.left.set(left.ok_or_else(|| {
            io::Error::other(format!("an entry may have {} MiB", MAX_ENTRY_BYTES >> 20))
        })?);
        Ok(count)
    }
}

struct Each<F>(F);

impl<'de, F: FnMut(Value) -> io::Result<()>> Visitor<'de> for Each<F> {
    type Value = ();

    fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("a list of compile commands")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        while let Some(value) = list.next_element()? {
            self.0(value).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

/// Gives `take` each entry with its index, from 0, or what is wrong with it.
pub fn read(
    path: &Path,
    mut take: impl FnMut(usize, Result<Entry, String>) -> io::Result<()>,
) -> Result<(), Error> {
    let left = &Cell::new(MAX_ENTRY_BYTES);
    let mut index = 0;
    let inner = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(File::open(path)?);
    let file = BufReader::new(Limited { inner, left });
    let mut json = serde_json::Deserializer::from_reader(file);
    let each = Each(|value: Value| {
        left.set(MAX_ENTRY_BYTES);
        take(index, entry(&value, &path.with_file_name("")))?;
        index += 1;
        Ok(())
    });
    json.deserialize_seq(each)
        .and_then(|()| json.end())
        .map_err(|error| {
            let cause = format!("cannot read {} at entry {index}: {error}", path.display());
            Error::refused(cause, "have the build system write it again")
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::json;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn both_forms_give_the_same_words(words in prop::collection::vec("[a '\"\\\\é#=-]{0,6}", 1..6), marked: bool) {
            let command = shlex::try_join(words.iter().map(String::as_str)).unwrap();
            let list = json!([
                { "directory": "sub", "file": "a.c", "arguments": words },
                { "directory": "./sub/", "file": "a.c", "command": command },
            ]);
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, format!("{}{list:#}", if marked { "\u{feff}" } else { "" }).replace('\n', "\r\n")).unwrap();
            let mut found = Vec::new();
            read(file.path(), |_, entry| { found.push(entry.unwrap()); Ok(()) }).unwrap();
            let expected = Entry { directory: file.path().with_file_name("sub"), file: "a.c".into(), arguments: words };
            prop_assert_eq!(found, [expected.clone(), expected]);
        }
    }
}
