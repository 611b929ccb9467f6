//! The frontend flags that may travel to an agent.

use super::sort::sort;
use super::stage::{Side, Stage};
use crate::recipe::UnknownFlag;

/// These flags make clang read files that its list of includes leaves out, or spell paths in other
/// ways.
const FOR_THE_CLIENT: &str = "-include-pch -ivfsoverlay -isysroot -iprefix -iwithprefix -iwithprefixbefore \
    -iwithsysroot";

/// Accepts only what a launcher would send as a frontend's flags.
pub fn check_frontend(flags: &[String], side: Side) -> Result<(), UnknownFlag> {
    for (stage, flag) in sort(flags, side)? {
        let name = flag[0].as_str();
        let stays = FOR_THE_CLIENT.split_whitespace().any(|known| known == name)
            || name.starts_with("-fsanitize") && name.contains("list=");
        // cc1 expands a response file even where it expects a value.
        let expands = flag.iter().any(|word| word.starts_with('@'));
        if stays
            || expands
            || !matches!(
                stage,
                Stage::Frontend | Stage::Library | Stage::Backend | Stage::HostBackend
            )
        {
            return Err(UnknownFlag(flag.join(" ")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plugins_outputs_and_response_files_are_refused() {
        let check = |flags: &str| {
            check_frontend(
                &flags.split(' ').map(str::to_owned).collect::<Vec<_>>(),
                Side::Host,
            )
        };
        assert_eq!(
            check("-I a -D X=/no -I/b -O2 -internal-isystem c -include d.h"),
            Ok(())
        );
        let refused = [
            "-load x.so",
            "-o x",
            "-dependency-file x",
            "-D @more",
            "-ivfsoverlay x",
            "-include-pch x",
            "-fsanitize-coverage-allowlist=x",
            "-fprofile-list=x",
        ];
        for flags in refused.iter() {
            assert!(check(flags).is_err(), "{flags}");
        }
    }
}
