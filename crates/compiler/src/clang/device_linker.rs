//! Reads the job in which a device linker runs LTO, and says which of its flags may travel to an
//! agent.

use super::cc1::text;
use super::flags::is_harmless_llvm_option;
use crate::flags::starts_with_any;
use crate::recipe::UnknownFlag;
use kfarm_process::Invocation;
use kfarm_target::{Target, is_plain_word};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The starts of the flags that decide what code LTO makes.
const FOR_LTO: &str = "-plugin-opt= --plugin-opt= -mllvm= --lto-O --lto-CGO --lto-newpm-passes= -O";
/// Such flags whose value is the next word.
const FOR_LTO_WITH_VALUE: [&str; 4] = ["-arch", "-mllvm", "--feature", "-m"];
/// With one of these in a flag, LTO would write something other than code.
const OTHER_OUTPUTS: [&str; 3] = ["emit-", "save-temps", "thinlto"];
/// The starts of the flags that matter only once there is code, or that say how LTO shares out its
/// work.
const FOR_THE_LINK: &str = "-shared --no-undefined --allow-shlib-undefined --no-demangle --gc-sections \
    --build-id  --cuda-path= --ptxas-path= --lto-partitions= -plugin-opt=lto-partitions= --plugin-opt=lto-partitions=";

#[derive(Debug, Default)]
pub struct DeviceLinkerJob {
    pub program: PathBuf,
    pub output: PathBuf,
    pub files: Vec<PathBuf>,
    /// What follows each `-L`.
    pub folders: Vec<PathBuf>,
    /// What follows each `-l`.
    pub libraries: Vec<OsString>,
    /// The flags that decide what code LTO makes.
    pub flags: Vec<String>,
}

/// A pipeline of passes has brackets, as in `default<O3>`.
fn is_harmless(word: &str) -> bool {
    let option = word
        .split_once("plugin-opt=")
        .map_or(word, |(_, option)| option);
    is_plain_word(&word.replace(['<', '>', '(', ')', ';'], ""))
        && is_harmless_llvm_option(option)
        && !OTHER_OUTPUTS.iter().any(|part| word.contains(part))
}

/// Accepts only what a launcher would send as a device linker's flags.
pub fn check_linker_flags(flags: &[String]) -> Result<(), UnknownFlag> {
    let mut words = flags.iter();
    while let Some(word) = words.next() {
        let is_allowed = if FOR_LTO_WITH_VALUE.contains(&word.as_str()) {
            words.next().is_some_and(|value| is_harmless(value))
        } else {
            word == "-g" || starts_with_any(word, FOR_LTO) && is_harmless(word)
        };
        if !is_allowed {
            return Err(UnknownFlag(word.clone()));
        }
    }
    Ok(())
}

/// The GPU for which a command of lld's generates code, as `gfx90a`.
pub fn gpu_of_lld(job: &Invocation) -> Option<&str> {
    let gpu = job.joined_value("-plugin-opt=mcpu=")?.to_str()?;
    ((job.is_named("lld") || job.is_named("ld.lld"))
        && Target::of_architecture(gpu) == Some(Target::Amdgpu))
    .then_some(gpu)
}

impl DeviceLinkerJob {
    /// As `read`, for a caller that leaves the choice of archives' members to the job itself.
    pub fn read_for_its_flags(job: &Invocation) -> Result<Self, UnknownFlag> {
        let mut job = job.clone();
        job.args
            .retain(|word| word != "--whole-archive" && word != "--no-whole-archive");
        Self::read(&job)
    }

    pub fn read(job: &Invocation) -> Result<Self, UnknownFlag> {
        let mut read = Self {
            program: job.program.clone(),
            ..Self::default()
        };
        let mut words = job.args.iter().cloned();
        while let Some(word) = words.next() {
            let flag = text(&word);
            let mut value = || match std::ffi::OsStr::from_bytes(&word.as_bytes()[2..]) {
                joined if joined.is_empty() => words.next().unwrap_or_default(),
                joined => joined.to_owned(),
            };
            if flag == "-o" {
                read.output = value().into();
            } else if flag.starts_with("-L") {
                read.folders.push(value().into());
            } else if flag.starts_with("-l") {
                read.libraries.push(value());
            } else if flag == "-plugin" || flag == "-flavor" {
                // Neither linker loads the plugin that the driver names for GNU ld, and lld's flavour is always GNU's.
                words.next();
            } else if FOR_LTO_WITH_VALUE.contains(&flag.as_str()) {
                read.flags
                    .extend([flag, text(&words.next().unwrap_or_default())]);
            } else if !flag.starts_with('-') {
                read.files.push(word.into());
            } else if !starts_with_any(&flag, FOR_THE_LINK) {
                read.flags.push(flag);
            }
        }
        check_linker_flags(&read.flags)?;
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(words: &str) -> Result<DeviceLinkerJob, UnknownFlag> {
        DeviceLinkerJob::read(&Invocation {
            program: "ld.lld".into(),
            args: words.split(' ').map(OsString::from).collect(),
        })
    }

    #[test]
    fn a_vendors_own_flags_for_lto_are_kept() {
        let kept = "-plugin-opt=mcpu=gfx90a --lto-newpm-passes=default<O3> -mllvm -amdgpu-early-inline-all=true";
        let job = read(&format!(
            "-shared {kept} --lto-partitions=8 -L a -Lb x.o -lompdevice -plugin gold.so -o out"
        ))
        .unwrap();
        assert_eq!(job.flags.join(" "), kept);
        assert_eq!(job.folders, ["a", "b"].map(PathBuf::from));
        assert_eq!((job.files, job.output), (vec!["x.o".into()], "out".into()));
        assert_eq!(job.libraries, ["ompdevice"]);
    }

    #[test]
    fn flags_that_name_files_or_load_code_are_refused() {
        let refused = [
            "--load-pass-plugin=x.so",
            "-plugin-opt=-load=x",
            "-plugin-opt=save-temps",
            "-plugin-opt=obj-path=x",
            "-plugin-opt=emit-llvm",
            "--lto-newpm-passes=dot-cfg",
            "-mllvm @more",
            "-mllvm",
            "--script=x",
            "--whole-archive",
        ];
        for flags in refused {
            assert!(read(flags).is_err(), "{flags}");
        }
        assert!(check_linker_flags(&["x.o".to_owned()]).is_err());
    }
}
