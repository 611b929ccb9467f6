//! Prints an error, a warning or a note as clang would.

use kfarm_ir::Place;
use std::fmt::Write;
use std::path::Path;

/// A longer line is not quoted.
const MAX_QUOTED_LINE: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Message {
    pub severity: Severity,
    /// Without a file, it is in the printer's own.
    pub place: Place,
    pub text: String,
    pub notes: Vec<(Place, String)>,
    pub advice: Vec<String>,
}

pub(crate) struct Printer<'a> {
    /// The source, or the file of IR.
    pub file: &'a Path,
    /// Whether a place in the module's text is one in that file.
    pub is_the_module: bool,
    /// What relative paths start from. Empty for the working folder.
    pub folder: &'a Path,
    pub colour: bool,
}

/// Names come from the user's code, and must not be able to drive the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace('\t', " ").replace(char::is_control, "?")
}

impl Printer<'_> {
    fn line(&self, out: &mut String, severity: Severity, place: &Place, text: &str, quotes: bool) {
        let path = self.folder.join(place.file.as_deref().map_or(self.file, Path::new));
        let line = place.line as usize;
        let contents = path.is_file().then(|| std::fs::read(&path).ok()).flatten().unwrap_or_default();
        let source = line.checked_sub(1).and_then(|index| contents.split(|&byte| byte == b'\n').nth(index));
        let indent = source.map_or(0, |source| source.len() - source.trim_ascii_start().len());
        let column = if place.column > 0 { place.column as usize } else { indent + 1 };
        let at = if line > 0 { format!("{}:{line}:{column}", path.display()) } else { path.display().to_string() };
        let (word, code) = match severity {
            Severity::Error => ("error", "31"),
            Severity::Warning => ("warning", "35"),
            Severity::Note => ("note", "36"),
        };
        let (at, text) = (printable(&at), printable(text));
        // Writing to a `String` cannot fail.
        let _ = match self.colour {
            true => writeln!(out, "\x1b[1m{at}: \x1b[0;1;{code}m{word}: \x1b[0m{text}"),
            false => writeln!(out, "{at}: {word}: {text}"),
        };
        if let Some(source) = source.filter(|source| quotes && source.len() <= MAX_QUOTED_LINE) {
            let before = String::from_utf8_lossy(&source[..source.len().min(column - 1)]).chars().count();
            let source = printable(String::from_utf8_lossy(source).trim_end());
            let _ = writeln!(out, "{line:5} | {source}\n      | {:before$}^", "");
        }
    }

    /// Messages with one place and one text become one, with the notes of all.
    pub fn print(&self, mut messages: Vec<Message>) -> String {
        let all = messages.iter_mut().flat_map(|at| at.notes.iter_mut().map(|(place, _)| place).chain([&mut at.place]));
        all.filter(|place| place.file.is_none() && !self.is_the_module).for_each(|place| *place = Place::default());
        messages.sort_by(|a, b| (a.severity, &a.place, &a.text).cmp(&(b.severity, &b.place, &b.text)));
        let mut out = String::new();
        for equal in messages.chunk_by(|a, b| (a.severity, &a.place, &a.text) == (b.severity, &b.place, &b.text)) {
            let Message { severity, place, text, advice, .. } = &equal[0];
            self.line(&mut out, *severity, place, text, *severity != Severity::Note);
            let mut shown = Vec::new();
            for note in equal.iter().flat_map(|message| &message.notes) {
                if !shown.contains(&note) {
                    self.line(&mut out, Severity::Note, &note.0, &note.1, false);
                    shown.push(note);
                }
            }
            advice.iter().for_each(|advice| self.line(&mut out, Severity::Note, place, advice, false));
        }
        out
    }
}
