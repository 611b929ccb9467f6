//! A batch as JUnit XML, with a test case for each task that has ended.

use crate::journal::Ending;
use crate::text::printable;
use crate::{Batch, Summary};
use fs_err::File;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// XML has no way to write most control characters, nor these two.
fn allowed(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "?")
}

fn cases(out: &mut Writer<impl Write>, batch: &Batch) -> io::Result<()> {
    for outcome in batch.outcomes() {
        let name = allowed(&outcome.subject());
        let time = outcome.seconds.to_string();
        let case = out.create_element("testcase").with_attributes([
            ("classname", "kfarm"),
            ("name", &name),
            ("time", &time),
        ]);
        let tag = match outcome.result {
            Ending::Failed => "failure",
            Ending::Skipped | Ending::NotGenerated => "skipped",
            _ => {
                case.write_empty()?;
                continue;
            }
        };
        let first_error = outcome
            .diagnostics
            .lines()
            .find(|line| line.contains("error"));
        let message = allowed(
            outcome
                .reason
                .as_deref()
                .or(first_error)
                .unwrap_or("failed"),
        );
        let text = allowed(&outcome.diagnostics);
        case.write_inner_content(|out| {
            out.create_element(tag)
                .with_attribute(("message", &*message))
                .write_text_content(BytesText::new(&text))
                .map(drop)
        })?;
    }
    Ok(())
}

pub fn write_junit(batch: &Batch, path: &Path) -> io::Result<()> {
    let Summary {
        counts, seconds, ..
    } = Summary::of(batch);
    let attributes = [
        ("name", format!("kfarm batch {}", batch.id)),
        ("tests", (batch.request.tasks - counts.pending).to_string()),
        ("failures", counts.failed.to_string()),
        ("errors", "0".to_owned()),
        (
            "skipped",
            (counts.skipped + counts.not_generated).to_string(),
        ),
        ("time", seconds.to_string()),
    ];

    let mut out = Writer::new_with_indent(BufWriter::new(File::create(path)?), b' ', 2);
    out.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    out.create_element("testsuites")
        .write_inner_content(|out| {
            let suite = out
                .create_element("testsuite")
                .with_attributes(attributes.iter().map(|(key, value)| (*key, &**value)));
            suite.write_inner_content(|out| cases(out, batch)).map(drop)
        })?;
    writeln!(out.get_mut())?;
    out.get_mut().flush()
}
