//! Reads why a backend, ptxas or nvlink failed.

use crate::diagnostics;

/// The tool's first error, without the tool's name, addresses or temporary files. Empty for a crash without one.
pub fn first(output: &str) -> String {
    let output = diagnostics::plain(output.as_bytes());
    let starts = ["error in backend: ", "LLVM ERROR: ", "error   : ", "fatal   : ", "error: ", "fatal: "];
    let lines = output.lines().take_while(|line| !line.starts_with("PLEASE submit"));
    let mut errors = lines.filter(|line| !line.starts_with(' '));
    let found = errors.find_map(|line| starts.iter().find_map(|start| Some(line.split_once(start)?.1)));
    let is_address = |word: &&str| {
        word.starts_with("0x") && word.len() > 12
            || word.starts_with('t') && word[1..].trim_end_matches([':', ',']).parse::<u32>().is_ok()
    };
    found.unwrap_or_default().split(' ').filter(|word| !is_address(word)).collect::<Vec<_>>().join(" ")
}

/// Two parts of the output that say which failure it is, and that a smaller input with that failure gives too.
pub fn signature(output: &str) -> [String; 2] {
    let error = first(output);
    let operation = error.split_once(" = ").and_then(|(_, rest)| rest.split(['<', ' ']).next());
    let pass = output.lines().rev().find_map(|line| line.split_once("Running pass ")?.1.split(" on ").next());
    let mut fixed = error.split(['\'', '(', ':']).step_by(2).map(|part| part.trim().to_owned());
    match (operation, error.is_empty()) {
        (Some(operation), _) if error.starts_with("Cannot select") => {
            ["Cannot select".into(), format!("= {operation}")]
        }
        (_, true) => ["Stack dump".into(), pass.unwrap_or_default().into()],
        _ => [fixed.next().unwrap_or_default(), fixed.next().filter(|part| !part.contains("0x")).unwrap_or_default()],
    }
}

/// Splits `file:line:column`.
pub fn split_place(place: &str) -> Option<(&str, u32, u32)> {
    let (rest, column) = place.rsplit_once(':')?;
    let (file, line) = rest.rsplit_once(':')?;
    Some((file, line.parse().ok().filter(|&line| line > 0)?, column.parse().ok()?))
}

/// With line info, "Cannot select" ends in the instruction's place, and then the places that it was inlined at.
pub fn place(output: &str) -> String {
    let error = first(output);
    let last = error.split(" @[").next().and_then(|error| error.rsplit(", ").next()).unwrap_or_default();
    split_place(last).map(|_| last.to_owned()).unwrap_or_default()
}

/// The source's place for the line of PTX that ptxas names, if the PTX has line info.
pub fn place_in_ptx(output: &str, ptx: &str) -> String {
    let place = || {
        let failed = output.lines().find(|line| line.contains("; error") || line.contains("; fatal"))?;
        let number: usize = failed.split_once(", line ")?.1.split(';').next()?.parse().ok()?;
        let before: Vec<&str> = ptx.lines().take(number).collect();
        let function = before.into_iter().rev().take_while(|line| *line != "}");
        let mut fields = function
            .into_iter()
            .find_map(|line| line.trim().strip_prefix(".loc"))?
            .split([' ', '\t', ','])
            .filter(|field| !field.is_empty());
        let (file, line, column) = (fields.next()?, fields.next()?, fields.next()?);
        let is_it = |rest: &&str| rest.split_whitespace().next() == Some(file);
        let named = ptx.lines().filter_map(|line| line.trim().strip_prefix(".file")).find(is_it)?;
        Some(format!("{}:{line}:{column}", named.rsplit('"').nth(1)?))
    };
    place().unwrap_or_default()
}

/// A kind of memory that a kernel or a program needs too much of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overflow {
    /// `None` for constant memory, which all kernels share.
    pub kernel: Option<String>,
    pub bytes: u64,
    pub limit: u64,
}

pub fn overflows(output: &str) -> Vec<Overflow> {
    let read = |line: &str| {
        let (subject, figures) = line.split_once(" uses too much ")?;
        let kernel = match figures.split(" data").next()? {
            "shared" => Some(subject.split('\'').nth(1)?.to_owned()),
            "global constant" => None,
            _ => return None,
        };
        let mut numbers = figures.split("0x").skip(1).map(|rest| u64::from_str_radix(rest.split(' ').next()?, 16).ok());
        Some(Overflow { kernel, bytes: numbers.next()??, limit: numbers.next()?? })
    };
    output.lines().filter_map(read).collect()
}

/// The symbols that nvlink, or ptxas on a whole program, found no definition of. Each is named once.
pub fn undefined(output: &str) -> Vec<String> {
    let starts = ["nvlink error   : Undefined reference to '", "Unresolved extern function '"];
    let name =
        |line: &str| Some(starts.iter().find_map(|start| line.split_once(start))?.1.split('\'').next()?.to_owned());
    output.lines().filter_map(name).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_message_loses_its_addresses_and_gives_its_place() {
        let output = "a.c:1:1: warning: w\n  error: quoted\n\x1b[31mfatal error: \x1b[0merror in backend: Cannot select: \
            0x55a72b357f20: ch = AtomicFence 0x55a72b358230, TargetConstant:i64<5>, my a.c:4:3 @[ my a.c:9:1 ]\n";
        assert!(first(output).starts_with("Cannot select: ch = AtomicFence TargetConstant:i64<5>, "));
        assert_eq!(place(output), "my a.c:4:3");
        assert_eq!(first("PLEASE submit a bug report\nerror: later\n"), "");
    }

    #[test]
    fn a_line_of_ptx_leads_to_the_source() {
        let ptx =
            ".entry k() {\n\t.loc\t2 7 3\n\tbad;\n}\n.entry l() {\nbad;\n}\n\t.file\t1 \"a.c\"\n\t.file\t2 \"b.h\"\n";
        let at = |line| place_in_ptx(&format!("ptxas piece.s, line {line}; error   : Unknown symbol"), ptx);
        assert_eq!([at(3), at(6)], ["b.h:7:3", ""]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_overflows_figures_are_read(kernel in "[_a-zA-Z0-9$]{1,20}", bytes: u64, limit: u64) {
            let line = format!("nvlink error   : Entry function '{kernel}' uses too much shared data ({bytes:#x} bytes, {limit:#x} max)");
            prop_assert_eq!(overflows(&line), [Overflow { kernel: Some(kernel), bytes, limit }]);
        }
    }
}
