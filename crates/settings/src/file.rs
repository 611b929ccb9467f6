//! Finds and reads the `kfarm.toml` files of the project, the user and the site.

use crate::text_file::read_text;
use crate::value::{Origin, SettingsError, home_folder, look_up};
use crate::variables::{CONFIG, Kind, Variable};
use kfarm_telemetry::OrLog;
use std::ffi::OsString;
use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const FILE: &str = "kfarm.toml";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The files to read, the one that counts most first. `named` takes the place of the project's
/// file.
pub(crate) fn find_all(named: Option<PathBuf>, user_folder: Option<PathBuf>) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(named.or_else(find_nearest));
    let folders = [
        user_folder.map(|folder| folder.join("kfarm")),
        folder_beside_program(),
        Some("/etc".into()),
    ];
    files.extend(
        folders
            .into_iter()
            .flatten()
            .map(|folder| folder.join(FILE))
            .filter(|file| file.exists()),
    );
    files
}

fn find_nearest() -> Option<PathBuf> {
    let working_folder =
        std::env::current_dir().or_log("cannot look for the project's kfarm.toml")?;
    working_folder
        .ancestors()
        .map(|folder| folder.join(FILE))
        .find(|file| is_trusted(file))
}

/// `PREFIX/etc`, for `PREFIX/bin/kfarm`.
fn folder_beside_program() -> Option<PathBuf> {
    let program = std::env::current_exe().or_log("cannot look for the site's kfarm.toml")?;
    Some(program.parent()?.parent()?.join("etc"))
}

/// Anyone can put a file into a folder such as /tmp, and a setting can send the user's code and
/// token elsewhere. So a file counts only if it is root's, this user's, or that of the working
/// folder's owner.
fn is_trusted(file: &Path) -> bool {
    let Ok(owner) = file.metadata().map(|found| found.uid()) else {
        return false;
    };
    owner == 0
        || owner == rustix::process::geteuid().as_raw()
        || Path::new(".")
            .metadata()
            .is_ok_and(|here| here.uid() == owner)
}

fn unreadable(path: &Path, cause: impl Display) -> SettingsError {
    SettingsError::Unreadable(path.to_owned(), cause.to_string().trim_end().to_owned())
}

/// The parser quotes the line that it cannot read.
fn without_passwords(error: toml::de::Error) -> String {
    let text = error.to_string();
    Vec::from_iter(text.lines().filter(|line| !line.contains('@'))).join("\n")
}

/// The file's settings, each with its value as a variable would hold it.
pub(crate) fn read(path: &Path) -> Result<Vec<(&'static Variable, OsString)>, SettingsError> {
    if path
        .metadata()
        .is_ok_and(|file| !file.is_file() || file.len() > MAX_FILE_BYTES)
    {
        return Err(unreadable(
            path,
            "it is no regular file, or is larger than 1 MiB",
        ));
    }
    let text = read_text(path).map_err(|error| unreadable(path, error))?;
    let table: toml::Table = text
        .parse()
        .map_err(|error| unreadable(path, without_passwords(error)))?;

    let mut settings = Vec::new();
    for (key, value) in table {
        let variable = look_up(
            &key,
            Variable::key,
            format!("{key:?} in {}", path.display()),
        )?;
        if variable.name == CONFIG.name {
            return Err(unreadable(path, "one file of settings cannot name another"));
        }
        let name = Origin::File(path.to_owned()).spell(variable);
        let text = match value {
            toml::Value::String(text)
                if variable.kind == Kind::Path && !text.is_empty() && !text.contains("://") =>
            {
                let expanded =
                    expand(&text).map_err(|cause| SettingsError::Expansion(name, cause))?;
                path.with_file_name("")
                    .join(expanded)
                    .components()
                    .collect::<PathBuf>()
                    .into()
            }
            toml::Value::String(text) => text.into(),
            toml::Value::Array(list)
                if variable.kind == Kind::Stores && list.iter().all(toml::Value::is_str) =>
            {
                Vec::from_iter(list.iter().filter_map(toml::Value::as_str))
                    .join(",")
                    .into()
            }
            toml::Value::Boolean(on) => u8::from(on).to_string().into(),
            toml::Value::Integer(number) => number.to_string().into(),
            other => {
                return Err(SettingsError::BadValue {
                    name,
                    value: other.type_str().into(),
                    expected: "a string, a whole number, true or false",
                });
            }
        };
        settings.push((variable, text));
    }
    Ok(settings)
}

/// Expands `~`, `$NAME` and `${NAME}` in a path. `$$` stands for a dollar sign.
fn expand(path: &str) -> Result<String, String> {
    let expanded =
        shellexpand::full_with_context(path, home_folder, |name| match std::env::var(name) {
            // An empty `$SCRATCH` would turn `$SCRATCH/cache` into `/cache`.
            Ok(value) if !value.is_empty() => Ok(Some(value)),
            _ => Err(()),
        });
    let expanded =
        expanded.map_err(|error| format!("the variable {} is not set", error.var_name))?;
    if expanded.starts_with('~') {
        return Err(format!(
            "{path:?} is in no home folder that kfarm knows, so write it in full"
        ));
    }
    Ok(expanded.into_owned())
}
