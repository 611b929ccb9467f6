//! Gives a name to each type that has only a number, as some in AMD's libraries do. A piece could not tell `%0` from a value.

use crate::lex;
use std::borrow::Cow;

/// Only a type can follow these words.
const BEFORE_A_TYPE: [&str; 14] = [
    "getelementptr ",
    "inbounds ",
    "nuw ",
    "inbounds (",
    "nuw (",
    "alloca ",
    "phi ",
    "load ",
    " x ",
    "byval(",
    "byref(",
    "sret(",
    " global ",
    " constant ",
];

/// The same for what can follow only a type.
const AFTER_A_TYPE: [&str; 8] = [
    " %",
    " @",
    " poison",
    " undef",
    " zeroinitializer",
    " { ",
    " noundef",
    " inreg",
];

/// A use that is not found here keeps its number, and LLVM then rejects the piece.
pub fn name_numbered_types(text: &str) -> Cow<'_, str> {
    if !lex::contains(text, "\n%0 = type ") {
        return text.into();
    }
    let mut out = String::with_capacity(text.len() + text.len() / 64);
    for line in text.split_inclusive('\n') {
        let mut copied = 0;
        for at in memchr::memchr_iter(b'%', line.as_bytes()) {
            let before = &line[..at];
            let after = line[at + 1..].trim_start_matches(|sign: char| sign.is_ascii_digit());
            let is_number = at + 1 + after.len() < line.len();
            let is_type = || {
                line.starts_with(['%', '@'])
                    || line.starts_with("declare ")
                    || AFTER_A_TYPE.iter().any(|word| after.starts_with(word))
                    || BEFORE_A_TYPE.iter().any(|word| before.ends_with(word))
            };
            if is_number && is_type() && before.matches('"').count().is_multiple_of(2) {
                out.extend([&line[copied..at], "%kfarm.numbered."]);
                copied = at + 1;
            }
        }
        out.push_str(&line[copied..]);
    }
    out.into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_and_strings_keep_their_numbers() {
        let text = "\nT0 = type { T1 }\n@s = constant [9 x i8] c\"load %0 %1\"\n  %0 = getelementptr inbounds nuw T0, ptr %1, i64 %0\n  store T1 %0, ptr %1\n";
        assert_eq!(
            super::name_numbered_types(&text.replace('T', "%")),
            text.replace('T', "%kfarm.numbered.")
        );
    }
}
