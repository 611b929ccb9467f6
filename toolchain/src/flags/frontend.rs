//! The frontend flags that may travel to an agent, and the paths that they name.

use super::{Side, Stage, UnknownFlag, sort};

const SEARCH_FOLDERS: &str = "-I -isystem -iquote -idirafter -c-isystem -cxx-isystem -objc-isystem -objcxx-isystem \
    -internal-isystem -internal-externc-isystem -resource-dir";

/// These make clang read files that its list of includes leaves out, or spell paths in other ways.
const FOR_THE_CLIENT: &str = "-include-pch -ivfsoverlay -isysroot -iprefix -iwithprefix -iwithprefixbefore \
    -iwithsysroot";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct NamedPaths {
    /// Where headers are looked for.
    pub folders: Vec<String>,
    /// Headers that are read before the source.
    pub forced: Vec<String>,
}

/// Accepts only what a launcher would send as a frontend's flags, and adds their paths to `paths`.
pub fn check_frontend(flags: &[String], side: Side, paths: &mut NamedPaths) -> Result<(), UnknownFlag> {
    for (stage, flag) in sort(flags, side)? {
        let name = flag[0].as_str();
        let stays = FOR_THE_CLIENT.split_whitespace().any(|known| known == name)
            || name.starts_with("-fsanitize") && name.contains("list=");
        // cc1 expands a response file even where it expects a value.
        let expands = flag.iter().any(|word| word.starts_with('@'));
        if stays || expands || !matches!(stage, Stage::Frontend | Stage::Backend | Stage::HostBackend) {
            return Err(UnknownFlag(flag.join(" ")));
        }
        match flag {
            [_, value] if SEARCH_FOLDERS.split_whitespace().any(|known| known == name) => {
                paths.folders.push(value.clone())
            }
            [_, value] if name == "-include" || name == "-imacros" => paths.forced.push(value.clone()),
            _ => paths.folders.extend(name.strip_prefix("-I").map(str::to_owned)),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(flags: &str) -> Result<NamedPaths, UnknownFlag> {
        let mut paths = NamedPaths::default();
        check_frontend(&flags.split(' ').map(str::to_owned).collect::<Vec<_>>(), Side::Host, &mut paths).map(|()| paths)
    }

    #[test]
    fn every_path_is_found() {
        let expected = NamedPaths { folders: vec!["a".into(), "/b".into(), "c".into()], forced: vec!["d.h".into()] };
        assert_eq!(check("-I a -D X=/no -I/b -O2 -internal-isystem c -include d.h"), Ok(expected));
    }

    #[test]
    fn plugins_outputs_and_response_files_are_refused() {
        for flags in [
            "-load x.so",
            "-o x",
            "-dependency-file x",
            "-D @more",
            "-ivfsoverlay x",
            "-include-pch x",
            "-fsanitize-coverage-allowlist=x",
        ] {
            assert!(check(flags).is_err(), "{flags}");
        }
    }
}
