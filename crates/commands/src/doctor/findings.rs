//! What the doctor has found, as text and as JSON.

use serde_json::{Value, json};
use std::fmt::{self, Display};

const MAX_LINES_SHOWN: usize = 4;

pub(super) enum Verdict {
    Good(String),
    /// Builds work, but not as well as they could.
    Warning {
        cause: String,
        hint: String,
    },
    Bad {
        cause: String,
        hint: String,
    },
}

pub struct Finding {
    subject: &'static str,
    verdict: Verdict,
}

pub struct Findings {
    all: Vec<Finding>,
    report: fn(&Finding),
}

impl Verdict {
    pub fn warning(cause: impl Display, hint: impl Display) -> Self {
        Self::Warning {
            cause: cause.to_string(),
            hint: hint.to_string(),
        }
    }

    pub fn bad(cause: impl Display, hint: impl Display) -> Self {
        Self::Bad {
            cause: cause.to_string(),
            hint: hint.to_string(),
        }
    }
}

impl Findings {
    /// `report` gets each finding as soon as it is made.
    pub fn new(report: fn(&Finding)) -> Self {
        Self {
            all: Vec::new(),
            report,
        }
    }

    pub(super) fn add(&mut self, subject: &'static str, verdict: Verdict) {
        let finding = Finding { subject, verdict };
        (self.report)(&finding);
        self.all.push(finding);
    }

    /// Whether no check has failed. Warnings do not count.
    pub fn is_healthy(&self) -> bool {
        !self
            .all
            .iter()
            .any(|finding| matches!(finding.verdict, Verdict::Bad { .. }))
    }

    pub fn to_json(&self) -> Value {
        let findings: Vec<Value> = self.all.iter().map(Finding::to_json).collect();
        json!({ "healthy": self.is_healthy(), "findings": findings })
    }
}

impl Finding {
    /// The finding's mark, its text and its hint.
    fn parts(&self) -> (&'static str, &str, Option<&str>) {
        match &self.verdict {
            Verdict::Good(detail) => ("ok", detail, None),
            Verdict::Warning { cause, hint } => ("warn", cause, Some(hint)),
            Verdict::Bad { cause, hint } => ("FAIL", cause, Some(hint)),
        }
    }

    fn to_json(&self) -> Value {
        let (mark, detail, hint) = self.parts();
        json!({ "subject": self.subject, "verdict": mark.to_lowercase(), "detail": detail, "hint": hint })
    }
}

impl Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mark, detail, hint) = self.parts();
        let detail = detail.replace('\n', "\n      ");
        write!(out, "{mark:<6}{}: {detail}", self.subject)?;
        if let Some(hint) = hint {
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
