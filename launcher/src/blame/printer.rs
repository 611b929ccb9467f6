//! Prints an error, a warning or a note as clang would.

use super::message::{Message, Severity};
use crate::console::printable;
use kfarm_ir::Place;
use kfarm_telemetry::OrLog;
use std::path::{Path, PathBuf};

/// A longer line is not quoted.
const MAX_QUOTED_LINE: usize = 300;

pub struct Printer<'a> {
    /// The source, or the file of IR.
    pub file: &'a Path,
    /// Whether the file is the module's text, so that a place in the module is one in the file.
    pub is_the_module: bool,
    pub colour: bool,
}

/// A place with the text of its line, if the file can be read.
struct SourceLine {
    path: PathBuf,
    number: usize,
    column: usize,
    text: Option<Vec<u8>>,
}

fn read_line(path: &Path, number: usize) -> Option<Vec<u8>> {
    if number == 0 || !path.is_file() {
        return None;
    }
    let contents = fs_err::read(path).or_log("cannot quote the source")?;
    contents
        .split(|&byte| byte == b'\n')
        .nth(number - 1)
        .map(<[u8]>::to_vec)
}

impl SourceLine {
    /// The line with a caret below the column, or nothing if the line is unknown or too long.
    fn quotation(&self) -> String {
        let Some(text) = self
            .text
            .as_ref()
            .filter(|text| text.len() <= MAX_QUOTED_LINE)
        else {
            return String::new();
        };
        let before = String::from_utf8_lossy(&text[..text.len().min(self.column - 1)]);
        let indent = " ".repeat(before.chars().count());
        let text = printable(String::from_utf8_lossy(text).trim_end());
        format!("{:5} | {text}\n      | {indent}^\n", self.number)
    }
}

fn sort_key(message: &Message) -> (Severity, &Place, &str) {
    (message.severity, &message.place, &message.text)
}

impl<'a> Printer<'a> {
    pub fn new(file: &'a Path) -> Self {
        Self {
            file,
            is_the_module: false,
            colour: false,
        }
    }

    /// Messages with one place and one text become one message, with the notes of all.
    pub fn print(&self, mut messages: Vec<Message>) -> String {
        for message in &mut messages {
            self.forget_places_in_ir(message);
        }
        messages.sort_by(|a, b| sort_key(a).cmp(&sort_key(b)));
        let mut out = String::new();
        for equal in messages.chunk_by(|a, b| sort_key(a) == sort_key(b)) {
            let first = &equal[0];
            let line = self.locate(&first.place);
            out += &self.heading(first.severity, &line, &first.text);
            if first.severity != Severity::Note {
                out += &line.quotation();
            }
            let mut shown = Vec::new();
            for note @ (place, text) in equal.iter().flat_map(|message| &message.notes) {
                if !shown.contains(&note) {
                    out += &self.heading(Severity::Note, &self.locate(place), text);
                    shown.push(note);
                }
            }
            for advice in &first.advice {
                out += &self.heading(Severity::Note, &line, advice);
            }
        }
        out
    }

    /// A line of the module's text means nothing to a user who has only the source.
    fn forget_places_in_ir(&self, message: &mut Message) {
        let of_notes = message.notes.iter_mut().map(|(place, _)| place);
        for place in of_notes.chain([&mut message.place]) {
            if place.file.is_none() && !self.is_the_module {
                *place = Place::default();
            }
        }
    }

    /// A place without a column is at the line's first word.
    fn locate(&self, place: &Place) -> SourceLine {
        let path = place
            .file
            .as_deref()
            .map_or(self.file, Path::new)
            .to_owned();
        let number = place.line as usize;
        let text = read_line(&path, number);
        let indent = text
            .as_ref()
            .map_or(0, |text| text.len() - text.trim_ascii_start().len());
        let column = if place.column > 0 {
            place.column as usize
        } else {
            indent + 1
        };
        SourceLine {
            path,
            number,
            column,
            text,
        }
    }

    fn heading(&self, severity: Severity, line: &SourceLine, text: &str) -> String {
        let mut place = printable(&line.path.display().to_string());
        if line.number > 0 {
            place += &format!(":{}:{}", line.number, line.column);
        }
        let (word, colour_code) = match severity {
            Severity::Error => ("error", "31"),
            Severity::Warning => ("warning", "35"),
            Severity::Note => ("note", "36"),
        };
        let text = printable(text);
        if self.colour {
            format!("\x1b[1m{place}: \x1b[0;1;{colour_code}m{word}: \x1b[0m{text}\n")
        } else {
            format!("{place}: {word}: {text}\n")
        }
    }
}
