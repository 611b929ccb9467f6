//! Makes a system call use other paths than those that the process named, and hides those from it.
//!
//! This gives a tool another view of the file system without a mount or a namespace, which many
//! clusters and containers forbid.

use crate::calls;
use crate::event::Answer;
use crate::guide::Guide;
use crate::registers::Registers;
use crate::tracee::{Arguments, Tracee};
use crate::tracees::Tracees;
use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::Arc;

/// A function may keep data this far below the stack pointer.
const RED_ZONE: u64 = 128;
/// No descriptor and no address has this value, so a call with it fails.
const INVALID: u64 = u64::MAX;

/// A call that was changed, or whose answer may have to be.
pub(crate) struct Detour {
    /// The process expects the registers of its arguments to keep their values.
    args: Arguments,
    replaced: Vec<usize>,
    question: Option<Question>,
}

/// A call that writes a path into a buffer.
struct Question {
    guide: Arc<dyn Guide>,
    link: PathBuf,
    /// The position of the buffer among the arguments. Its size follows.
    buffer: usize,
    /// The answer has a zero byte at its end.
    is_terminated: bool,
}

/// Writes the path into the free part of the process's stack, and moves `free` past it.
fn put_on_stack(path: PathBuf, tracee: Tracee, free: &mut u64) -> io::Result<u64> {
    let text = CString::new(path.into_os_string().into_vec())?.into_bytes_with_nul();
    *free -= text.len() as u64;
    tracee.write(*free, &text).map(|()| *free)
}

impl Detour {
    /// Returns `None` for a call that goes on as it is.
    pub fn begin(
        registers: Registers,
        answer: Answer,
        tracees: &mut Tracees,
    ) -> io::Result<Option<Self>> {
        let mut detour = Self {
            args: registers.stop().args,
            replaced: Vec::new(),
            question: None,
        };
        let arguments = detour
            .new_arguments(&registers, answer, tracees)
            .unwrap_or_else(|error| {
                tracees.report_unseen("made a call that kfarm could not redirect", &error);
                vec![(0, INVALID), (1, INVALID)]
            });
        detour
            .replaced
            .extend(arguments.iter().map(|(position, _)| position));
        if !arguments.is_empty() {
            registers.set_arguments(&arguments)?;
        }
        Ok((!arguments.is_empty() || detour.question.is_some()).then_some(detour))
    }

    fn new_arguments(
        &mut self,
        registers: &Registers,
        answer: Answer,
        tracees: &mut Tracees,
    ) -> io::Result<Vec<(usize, u64)>> {
        let stop = registers.stop();
        let tracee = tracees.tracee(stop.pid);
        let mut free = registers.stack_pointer() - RED_ZONE;
        match (answer, calls::path_argument(stop.number)) {
            (Answer::Refuse, _) => return Ok(vec![(0, INVALID), (1, INVALID)]),
            // Nothing is at the empty path.
            (Answer::Missing, Some(position)) => {
                return Ok(vec![(
                    position,
                    put_on_stack(PathBuf::new(), tracee, &mut free)?,
                )]);
            }
            _ => {}
        }
        let Some(guide) = tracees.guide_for(&stop)? else {
            return Ok(Vec::new());
        };
        let mut arguments = Vec::new();
        if stop.number == libc::SYS_execve
            && let Some(program) = guide.program_for(&tracee.path(stop.args[0])?)
        {
            arguments.push((0, put_on_stack(program, tracee, &mut free)?));
        }
        let mut link = PathBuf::from("/proc/self/cwd");
        for (position, follows_folder) in calls::redirected_arguments(stop.number) {
            link = match follows_folder {
                true => tracee.path_at(stop.args[position - 1], stop.args[position])?,
                false => tracee.path(stop.args[position])?,
            };
            if let Some(place) = guide.place_of(&link) {
                arguments.push((position, put_on_stack(place, tracee, &mut free)?));
            }
        }
        self.question = calls::buffer_for_a_path(stop.number).map(|buffer| Question {
            guide,
            link,
            buffer,
            is_terminated: stop.number == libc::SYS_getcwd,
        });
        Ok(arguments)
    }

    /// Call this when the call has ended.
    pub fn end(self, mut registers: Registers, tracee: Tracee) -> io::Result<()> {
        let mut result = registers.result().unwrap_or(0);
        if let Some(question) = self.question.filter(|_| result > 0) {
            let (buffer, size) = (self.args[question.buffer], self.args[question.buffer + 1]);
            let target = tracee.bytes(
                buffer,
                result as usize - usize::from(question.is_terminated),
            )?;
            if let Some(text) = question
                .guide
                .text_of(&question.link, OsStr::from_bytes(&target).as_ref())
            {
                let mut text = text.into_os_string().into_vec();
                text.extend(question.is_terminated.then_some(0));
                text.truncate(size as usize);
                tracee.write(buffer, &text)?;
                result = text.len() as i64;
            }
        }
        registers.restore(
            self.replaced
                .iter()
                .map(|&position| (position, self.args[position])),
            result,
        )
    }
}
