//! What `kfarm verify` prints: a line for each check, and below it what the check found.

use kfarm_launcher::console::printable;
use std::fmt;

pub(super) struct Check {
    /// What was checked, as a plural that follows the count.
    pub subject: String,
    pub count: usize,
    pub faults: Vec<String>,
    pub only_warns: bool,
}

impl Check {
    pub fn new(subject: impl Into<String>, count: usize, faults: Vec<String>) -> Self {
        Self {
            subject: subject.into(),
            count,
            faults,
            only_warns: false,
        }
    }

    /// `found` has the title of each thing that was checked, with its faults.
    pub fn of_each<'a>(
        subject: &str,
        found: impl Iterator<Item = (&'a String, Vec<String>)>,
    ) -> Self {
        let mut check = Self::new(subject, 0, Vec::new());
        for (title, faults) in found {
            check.count += 1;
            if !faults.is_empty() {
                check.faults.push(format!("{title}: {}", faults.join(", ")));
            }
        }
        check
    }
}

pub(super) struct Report(pub Vec<Check>);

impl Report {
    pub fn passes(&self) -> bool {
        self.0
            .iter()
            .all(|check| check.faults.is_empty() || check.only_warns)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Check {
            subject,
            count,
            faults,
            only_warns,
        } in &self.0
        {
            let mark = match (faults.is_empty(), only_warns) {
                (true, _) => "ok",
                (false, true) => "warn",
                (false, false) => "FAIL",
            };
            writeln!(out, "{mark:<6}{count} {}", printable(subject))?;
            for fault in faults {
                writeln!(out, "        {}", printable(fault))?;
            }
        }
        Ok(())
    }
}
