//! Reads why a backend, an assembler or a device linker failed.

use crate::diagnostics;
use kfarm_target::{Overflow, Target};

/// The tool's first error, without the tool's name, addresses or temporary files. Empty for a crash
/// without one.
pub fn first(output: &str) -> String {
    let output = diagnostics::plain(output.as_bytes());
    let starts = [
        "error in backend: ",
        "LLVM ERROR: ",
        "error   : ",
        "fatal   : ",
        "error: ",
        "fatal: ",
    ];
    let lines = output
        .lines()
        .take_while(|line| !line.starts_with("PLEASE submit"));
    let mut errors = lines.filter(|line| !line.starts_with(' '));
    let found = errors.find_map(|line| {
        starts
            .iter()
            .find_map(|start| Some(line.split_once(start)?.1))
    });

    found
        .unwrap_or_default()
        .split(' ')
        .filter(|word| !is_address(word))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Whether the word is an address such as `0x55a72b357f20`, or a node's number such as `t12:`.
fn is_address(word: &str) -> bool {
    word.starts_with("0x") && word.len() > 12
        || word.starts_with('t')
            && word[1..]
                .trim_end_matches([':', ','])
                .parse::<u32>()
                .is_ok()
}

/// The cause in an error such as `a.c:3:1: in function f void (ptr): unsupported dynamic alloca`.
pub fn unsupported(error: &str) -> Option<&str> {
    let (_, function) = error.split_once(": in function ")?;
    Some(function.split_once("): ")?.1)
}

/// Two parts of the output that say which failure it is, and that a smaller input with that failure
/// gives too.
pub fn signature(output: &str) -> [String; 2] {
    let error = first(output);
    // What comes before names a place and a function, which a smaller input may lack.
    if let Some(unsupported) = unsupported(&error) {
        return [unsupported.to_owned(), String::new()];
    }
    let operation = error
        .split_once(" = ")
        .and_then(|(_, rest)| rest.split(['<', ' ']).next());
    let pass = output
        .lines()
        .rev()
        .find_map(|line| line.split_once("Running pass ")?.1.split(" on ").next());
    let mut fixed = error
        .split(['\'', '(', ':'])
        .step_by(2)
        .map(|part| part.trim().to_owned());
    match (operation, error.is_empty()) {
        (Some(operation), _) if error.starts_with("Cannot select") => {
            ["Cannot select".into(), format!("= {operation}")]
        }
        (_, true) => ["Stack dump".into(), pass.unwrap_or_default().into()],
        _ => [
            fixed.next().unwrap_or_default(),
            fixed
                .next()
                .filter(|part| !part.contains("0x"))
                .unwrap_or_default(),
        ],
    }
}

/// Splits `file:line:column`.
pub fn split_place(place: &str) -> Option<(&str, u32, u32)> {
    let (rest, column) = place.rsplit_once(':')?;
    let (file, line) = rest.rsplit_once(':')?;
    Some((
        file,
        line.parse().ok().filter(|&line| line > 0)?,
        column.parse().ok()?,
    ))
}

/// With line info, "Cannot select" ends in the instruction's place, and then the places that it was
/// inlined at. A message about an unsupported construct starts with its place.
pub fn place(output: &str) -> String {
    let error = first(output);
    if let Some((place, _)) = error.split_once(": in function ")
        && split_place(place).is_some()
    {
        return place.to_owned();
    }
    let last = error
        .split(" @[")
        .next()
        .and_then(|error| error.rsplit(", ").next())
        .unwrap_or_default();
    // AMD's nodes say whether they diverge, as in `fsin # D:1 a.hip:9:80`, and their operands have gone with their commas.
    let last = last
        .split_once(" # D:")
        .and_then(|(_, rest)| rest.split_once(' '))
        .map_or(last, |(_, place)| place);
    split_place(last)
        .map(|_| last.to_owned())
        .unwrap_or_default()
}

/// The overflows of GPU memory that any target's tools report in the output.
pub fn overflows(output: &str) -> Vec<Overflow> {
    Target::descriptions()
        .flat_map(|target| (target.overflows)(output))
        .collect()
}

/// The symbols that any target's tools call undefined in the output.
pub fn undefined(output: &str) -> Vec<String> {
    Target::descriptions()
        .flat_map(|target| (target.undefined_symbols)(output))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_loses_its_addresses_and_gives_its_place() {
        let output = "a.c:1:1: warning: w\n  error: quoted\n\x1b[31mfatal error: \x1b[0merror in backend: Cannot select: \
            0x55a72b357f20: ch = AtomicFence 0x55a72b358230, TargetConstant:i64<5>, my a.c:4:3 @[ my a.c:9:1 ]\n";
        assert!(
            first(output).starts_with("Cannot select: ch = AtomicFence TargetConstant:i64<5>, ")
        );
        assert_eq!(place(output), "my a.c:4:3");
        assert_eq!(first("PLEASE submit a bug report\nerror: later\n"), "");
    }
}
