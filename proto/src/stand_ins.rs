//! Puts the real names and source positions back where a piece has stand-ins.

use crate::StandIns;
use bstr::ByteSlice;

/// How the stand-in of every text starts.
const MARK: &str = "kfarm";

/// DWARF holds the step from one line to the next in as few bytes as it can. Stand-ins are so far
/// apart that this is three or more, which is room for any step between real lines.
const FIRST_LINE: u32 = 1 << 24;
const LINE_STEP: u32 = 1 << 14;

impl StandIns {
    /// How the stand-in of a symbol starts.
    pub const PLACEHOLDER: &str = "__kfarm_";

    /// The stand-in for the element of `lines` with this number, if there is room for so many.
    pub fn for_line(number: usize) -> Option<u32> {
        let line = u64::from(FIRST_LINE) + number as u64 * u64::from(LINE_STEP);
        (line + u64::from(LINE_STEP) <= i32::MAX as u64).then_some(line as u32)
    }

    /// The real line for a line of the compiled piece. `None` is a number that is neither a real
    /// line nor a stand-in.
    pub fn line(&self, compiled: u32) -> Option<u32> {
        let Some(offset) = compiled.checked_sub(FIRST_LINE) else {
            return Some(compiled);
        };
        if !offset.is_multiple_of(LINE_STEP) {
            return None;
        }
        self.lines.get((offset / LINE_STEP) as usize).copied()
    }

    /// Overwrites each text's stand-in.
    pub fn restore_texts(&self, bytes: &mut [u8]) {
        // A stand-in has its number near its start, so no two start alike.
        const START: usize = "kfarm_no123456789".len();
        for at in Vec::from_iter(bytes.find_iter(MARK)) {
            let start = bytes[at..bytes.len().min(at + START)]
                .to_str_lossy()
                .into_owned();
            let before = self.texts.range(..=start.clone()).next_back();
            let mut nearest = before.into_iter().chain(self.texts.range(start..).next());
            if let Some((_, real)) = nearest.find(|(stand_in, real)| {
                stand_in.len() == real.len() && bytes[at..].starts_with(stand_in.as_bytes())
            }) {
                bytes[at..][..real.len()].copy_from_slice(real);
            }
        }
    }

    /// The real name of a symbol or a section.
    pub fn restore_name(&self, name: &str) -> String {
        let mut parts = name.split(Self::PLACEHOLDER);
        let mut out = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let real = part.split_once('_').and_then(|(number, rest)| {
                Some([self.symbols.get(number.parse::<usize>().ok()?)?, rest])
            });
            out.extend(real.unwrap_or([Self::PLACEHOLDER, part]));
        }
        let mut out = out.into_bytes();
        self.restore_texts(&mut out);
        out.retain(|&byte| byte != 0 || name.contains('\0'));
        out.to_str_lossy().into_owned()
    }

    /// A tool's message, with the real names and positions.
    pub fn restore(&self, message: &str) -> String {
        let mut restored = Vec::new();
        let is_same_run = |a: &u8, b: &u8| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric();
        for run in self.restore_name(message).as_bytes().chunk_by(is_same_run) {
            let number = run.to_str().ok().and_then(|run| run.parse().ok());
            match number
                .filter(|&number| number >= FIRST_LINE)
                .and_then(|number| self.line(number))
            {
                Some(line) => restored.extend(line.to_string().bytes()),
                None => restored.extend(run),
            }
        }
        restored.to_str_lossy().into_owned()
    }
}
