//! Reads the errors of ptxas and nvlink.

use crate::resources::Overflow;
use std::collections::BTreeSet;

/// The source's `file:line:column` for the line of PTX that ptxas names, if the PTX has line info.
pub(super) fn source_place(output: &str, ptx: &str) -> Option<String> {
    let failed = output
        .lines()
        .find(|line| line.contains("; error") || line.contains("; fatal"))?;
    let number: usize = failed
        .split_once(", line ")?
        .1
        .split(';')
        .next()?
        .parse()
        .ok()?;

    let before: Vec<&str> = ptx.lines().take(number).collect();
    let mut in_function = before.into_iter().rev().take_while(|line| *line != "}");
    let location = in_function.find_map(|line| line.trim().strip_prefix(".loc"))?;
    let fields: Vec<&str> = location
        .split([' ', '\t', ','])
        .filter(|field| !field.is_empty())
        .collect();
    let &[file, line, column] = fields.first_chunk()?;

    let mut files = ptx
        .lines()
        .filter_map(|line| line.trim().strip_prefix(".file"));
    let named = files.find(|rest| rest.split_whitespace().next() == Some(file))?;
    Some(format!("{}:{line}:{column}", named.rsplit('"').nth(1)?))
}

pub(super) fn overflows(output: &str) -> Vec<Overflow> {
    output.lines().filter_map(read_overflow).collect()
}

/// Reads `Entry function 'k' uses too much shared data (0x10000 bytes, 0xc000 max)`.
fn read_overflow(line: &str) -> Option<Overflow> {
    let (subject, figures) = line.split_once(" uses too much ")?;
    let kernel = match figures.split(" data").next()? {
        "shared" => Some(subject.split('\'').nth(1)?.to_owned()),
        "global constant" => None,
        _ => return None,
    };
    let mut numbers = figures
        .split("0x")
        .skip(1)
        .map(|rest| u64::from_str_radix(rest.split(' ').next()?, 16).ok());
    Some(Overflow {
        kernel,
        bytes: numbers.next()??,
        limit: numbers.next()??,
    })
}

/// The symbols that nvlink, or ptxas on a whole program, found no definition of. Each is named
/// once.
pub(super) fn undefined_symbols(output: &str) -> Vec<String> {
    const STARTS: [&str; 2] = [
        "nvlink error   : Undefined reference to '",
        "Unresolved extern function '",
    ];
    let mut names = BTreeSet::new();
    for line in output.lines() {
        if let Some((_, quoted)) = STARTS.iter().find_map(|start| line.split_once(start)) {
            names.extend(quoted.split('\'').next().map(str::to_owned));
        }
    }
    names.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_line_of_ptx_leads_to_the_source() {
        let ptx = ".entry k() {\n\t.loc\t2 7 3\n\tbad;\n}\n.entry l() {\nbad;\n}\n\
            \t.file\t1 \"a.c\"\n\t.file\t2 \"b.h\"\n";
        assert_eq!(
            source_place("ptxas piece.s, line 3; error   : Unknown symbol", ptx).unwrap(),
            "b.h:7:3"
        );
        assert_eq!(
            source_place("ptxas piece.s, line 6; error   : Unknown symbol", ptx),
            None
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn an_overflows_figures_are_read(kernel in "[_a-zA-Z0-9$]{1,20}", bytes: u64, limit: u64) {
            let line = format!(
                "nvlink error   : Entry function '{kernel}' uses too much shared data \
                 ({bytes:#x} bytes, {limit:#x} max)"
            );
            prop_assert_eq!(overflows(&line), [Overflow { kernel: Some(kernel), bytes, limit }]);
        }
    }
}
