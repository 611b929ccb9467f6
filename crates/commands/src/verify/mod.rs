//! `kfarm verify`: compiles a command both ways and compares the results, so that a site can check
//! its own compiler. Given a linked program, it checks that no device code is missing.

mod both_ways;
mod bundled;
mod compare;
mod device_link;
mod disassembly;
mod linked;
mod report;

use kfarm_launcher::Session;
use kfarm_process::Invocation;
use kfarm_settings::Settings;

/// A command of one word is a linked program to check. Of a compiler's command, no output is
/// written.
///
/// Returns the exit status, and gives the report to `print`.
pub fn run(settings: &Settings, command: Invocation, print: impl FnOnce(&str)) -> u8 {
    Session::command(settings, async |session| {
        let report = if command.args.is_empty() {
            linked::check_file(&command.program)?
        } else {
            both_ways::check_command(session, command).await?
        };
        print(&report.to_string());
        Ok(u8::from(!report.passes()))
    })
}
