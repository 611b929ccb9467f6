//! Reads what `nvcc --dryrun` prints: the variables that it sets, and a line for a shell for each step.

use crate::recipe::Unsupported;
use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub struct Listing {
    pub variables: BTreeMap<String, String>,
    /// The words of each step.
    pub commands: Vec<Vec<String>>,
    /// The depfile that nvcc itself makes of the preprocessed texts.
    pub depfile: Option<String>,
    pub warnings: String,
}

/// Returns `None` unless a shell would do nothing but take off quotes.
fn words_of(line: &str) -> Option<Vec<String>> {
    let mut quote = None;
    let mut signs = line.chars();
    while let Some(sign) = signs.next() {
        match (quote, sign) {
            (Some(open), _) if open == sign => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = signs.next(),
            (_, '$' | '`') => return None,
            (None, '"' | '\'') => quote = Some(sign),
            (None, _) if ";&|<>()*?[{~#!".contains(sign) => return None,
            _ => {}
        }
    }
    shlex::split(line).filter(|words| !words.is_empty())
}

fn is_name(text: &str) -> bool {
    text.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl Listing {
    pub fn parse(text: &[u8]) -> Result<Self, Unsupported> {
        let unknown = |line: &str| Unsupported::Step(line.chars().take(200).collect());
        let mut listing = Self::default();
        for line in str::from_utf8(text)
            .map_err(|_| unknown("one that is not UTF-8"))?
            .lines()
        {
            let Some(step) = line.strip_prefix("#$ ") else {
                if !line.starts_with("nvcc warning") {
                    return Err(unknown(line));
                }
                listing.warnings += &format!("{line}\n");
                continue;
            };
            if let Some((name, value)) = step.split_once('=').filter(|(name, _)| is_name(name)) {
                if !listing.commands.is_empty() {
                    return Err(unknown(step));
                }
                listing.variables.insert(name.to_owned(), value.to_owned());
            } else if let Some(path) = step
                .strip_prefix("-- Filter Dependencies -- > ")
                .filter(|_| listing.depfile.is_none())
            {
                listing.depfile = Some(path.to_owned());
            } else if let Some((folder, rest)) = listing
                .variables
                .get("CICC_PATH")
                .zip(step.strip_prefix("\"$CICC_PATH/cicc\" "))
            {
                let words = words_of(rest).ok_or_else(|| unknown(step))?;
                listing
                    .commands
                    .push([vec![format!("{folder}/cicc")], words].concat());
            } else {
                listing
                    .commands
                    .push(words_of(step).ok_or_else(|| unknown(step))?);
            }
        }
        Ok(listing)
    }

    /// Where the shell finds a step's program.
    pub fn find(&self, program: &str) -> Option<std::path::PathBuf> {
        which::which_in(program, self.variables.get("PATH"), ".").ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_lines_are_read_as_a_shell_reads_them_or_not_at_all() {
        let mut random = fastrand::Rng::with_seed(1);
        let parts = [
            "a", "-D", "=", ",", " ", " ", "\"", "\"", "'", "'", "\\", "$A", "*", "#", "~", "(",
            "é",
        ];
        let lines = (0..3000)
            .map(|_| String::from_iter((0..7).map(|_| parts[random.usize(..parts.len())])));
        let read = Vec::from_iter(lines.filter_map(|line| Some((words_of(&line)?, line))));
        assert!(read.len() > 200, "{}", read.len());
        let script = String::from_iter(
            read.iter()
                .map(|(_, line)| format!("printf '<%s>' {line}\necho\n")),
        );
        let shell = std::process::Command::new("sh")
            .args(["-c", &script])
            .env("A", "1")
            .output()
            .unwrap();
        let printed = String::from_utf8(shell.stdout).unwrap();
        assert_eq!(printed.lines().count(), read.len());
        for ((words, line), printed) in read.iter().zip(printed.lines()) {
            assert_eq!(format!("<{}>", words.join("><")), printed, "{line}");
        }
    }
}
