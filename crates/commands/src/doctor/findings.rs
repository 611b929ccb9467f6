//! What the doctor has found, as text and as JSON.

use serde::Serialize;
use std::fmt::{self, Display};

const MAX_LINES_SHOWN: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Mark {
    Ok,
    /// Builds work, but not as well as they could.
    Warn,
    Fail,
}

/// The field names here and below are those of `kfarm doctor --json`.
#[derive(Serialize)]
pub(super) struct Verdict {
    verdict: Mark,
    detail: String,
    hint: Option<String>,
}

#[derive(Serialize)]
pub struct Finding {
    subject: &'static str,
    #[serde(flatten)]
    verdict: Verdict,
}

#[derive(Serialize)]
pub struct Findings {
    /// No check has failed. Warnings do not count.
    pub healthy: bool,
    findings: Vec<Finding>,
    #[serde(skip)]
    report: fn(&Finding),
}

impl Verdict {
    pub fn good(detail: impl Display) -> Self {
        Self {
            verdict: Mark::Ok,
            detail: detail.to_string(),
            hint: None,
        }
    }

    pub fn warning(cause: impl Display, hint: impl Display) -> Self {
        Self {
            verdict: Mark::Warn,
            ..Self::bad(cause, hint)
        }
    }

    pub fn bad(cause: impl Display, hint: impl Display) -> Self {
        Self {
            verdict: Mark::Fail,
            detail: cause.to_string(),
            hint: Some(hint.to_string()),
        }
    }
}

impl Findings {
    /// `report` gets each finding as soon as it is made.
    pub fn new(report: fn(&Finding)) -> Self {
        Self {
            healthy: true,
            findings: Vec::new(),
            report,
        }
    }

    pub(super) fn add(&mut self, subject: &'static str, verdict: Verdict) {
        self.healthy &= verdict.verdict != Mark::Fail;
        let finding = Finding { subject, verdict };
        (self.report)(&finding);
        self.findings.push(finding);
    }
}

impl Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = match self.verdict.verdict {
            Mark::Ok => "ok",
            Mark::Warn => "warn",
            Mark::Fail => "FAIL",
        };
        let detail = self.verdict.detail.replace('\n', "\n      ");
        write!(out, "{mark:<6}{}: {detail}", self.subject)?;
        if let Some(hint) = &self.verdict.hint {
            write!(out, "\n      hint: {hint}")?;
        }
        Ok(())
    }
}

/// The lines of a tool's output that state the cause.
pub(super) fn excerpt(output: &str) -> String {
    let mut lines: Vec<&str> = output
        .lines()
        .filter(|line| {
            ["error", "fatal", "cannot"]
                .iter()
                .any(|word| line.contains(word))
        })
        .collect();
    if lines.is_empty() {
        lines = output.lines().collect();
    }
    lines.dedup();
    lines.truncate(MAX_LINES_SHOWN);
    lines.join("\n")
}
