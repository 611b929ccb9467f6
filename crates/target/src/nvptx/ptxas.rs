//! ptxas: the flags that it may be given, its command line, and the report that it prints.

use super::{errors, ptx};
use crate::resources::KernelResources;
use crate::role::{Role, is_plain_word};
use std::ffi::OsString;

const SWITCHES: &str = "-m64 -c -g -v --verbose -w --disable-warnings -lineinfo --generate-line-info -Werror \
    --warning-as-error --dont-merge-basicblocks --return-at-end -warn-spills --warn-on-spills -warn-lmem-usage \
    --warn-on-local-memory-usage -warn-double-usage --warn-on-double-precision-use -suppress-stack-size-warning \
    --suppress-stack-size-warning -O0 -O1 -O2 -O3 -O4";

/// Flags whose value is the next word, or follows `=`.
const VALUED: &str = "--gpu-name -O --opt-level -maxrregcount --maxrregcount -dlcm --def-load-cache -dscm \
    --def-store-cache -flcm --force-load-cache -fscm --force-store-cache -fmad --fmad -allow-expensive-optimizations \
    --allow-expensive-optimizations -regUsageLevel --register-usage-level -maxntid --maxntid -minnctapersm \
    --minnctapersm";

pub const PTXAS: Role = Role::new("ptxas");

#[derive(Clone, Copy, Debug)]
pub struct Ptxas;

impl Ptxas {
    /// The flag that names the output.
    pub const OUTPUT_FLAG: &str = "--output-file";

    pub fn role(self) -> Role {
        PTXAS
    }

    /// Whether a job of clang's driver runs ptxas to make a relocatable image. Without `-c` the
    /// image is already linked, and pieces could not refer to each other.
    pub fn makes_relocatable_image(self, args: &[OsString]) -> bool {
        ["--gpu-name", "-c"]
            .iter()
            .all(|flag| args.iter().any(|arg| arg == flag))
    }

    /// Accepts only flags that name no file. The error is the first other flag, as clang's user
    /// spells it.
    pub fn check_flags(self, flags: &[String]) -> Result<(), String> {
        let mut words = flags.iter();
        while let Some(word) = words.next() {
            let is_allowed = match word.split_once('=') {
                Some((name, value)) => is_listed(VALUED, name) && is_plain_word(value),
                None if is_listed(VALUED, word) => words
                    .next()
                    .is_some_and(|value| is_plain_word(value) && !value.starts_with('-')),
                None => is_listed(SWITCHES, word),
            };
            if !is_allowed {
                return Err(format!("-Xcuda-ptxas {word}"));
            }
        }
        Ok(())
    }

    /// The flags that clang-nvlink-wrapper gives ptxas. `level` is that of its LTO, as in `O2`.
    pub fn flags_after_lto(
        self,
        architecture: &str,
        level: Option<&str>,
        is_for_debugging: bool,
    ) -> Vec<String> {
        let mut flags = ["-m64", "-c", "--gpu-name", architecture]
            .map(str::to_owned)
            .to_vec();
        if is_for_debugging {
            flags.extend(["-O0", "-g"].map(str::to_owned));
        } else {
            flags.push(format!("-{}", level.unwrap_or("O3")));
        }
        flags
    }

    /// The backend's PTX, made the same from run to run and with its constructors' kernels intact.
    pub fn prepare(self, ptx: &str) -> String {
        ptx::fix_file_times(&ptx::restore_structor_kernels(ptx::order_variables(ptx)))
    }

    /// The whole command line. It always asks for the report of registers and spills.
    pub fn arguments<'a>(
        self,
        flags: &'a [String],
        input: &'a str,
        output: &'a str,
    ) -> Vec<&'a str> {
        let mut args: Vec<&str> = flags.iter().map(String::as_str).collect();
        if !is_verbose(flags) {
            args.push("-v");
        }
        args.extend([Self::OUTPUT_FLAG, output, input]);
        args
    }

    /// What ptxas would have printed with the user's own flags.
    pub fn warnings(self, flags: &[String], output: &str) -> String {
        if is_verbose(flags) {
            output.to_owned()
        } else {
            without_report(output)
        }
    }

    /// The errors in the output of a run that failed, and the source's `file:line:column` for them.
    pub fn errors(self, output: &str, ptx: &str) -> (String, Option<String>) {
        (without_report(output), errors::source_place(output, ptx))
    }

    /// Each kernel's figures in the output of a run.
    pub fn usage(self, output: &str) -> Vec<KernelResources> {
        let mut kernels: Vec<KernelResources> = Vec::new();
        let mut function = "";
        for line in output.lines().filter(|line| is_report(line)) {
            if let Some((_, quoted)) = line.split_once("Compiling entry function '") {
                kernels.push(KernelResources {
                    name: quoted.split('\'').next().unwrap_or_default().to_owned(),
                    ..KernelResources::default()
                });
            } else if let Some((_, name)) = line.split_once("Function properties for ") {
                function = name;
            } else if let Some(usage) = kernels.last_mut().filter(|usage| usage.name == function) {
                let fields = [
                    (" registers", &mut usage.registers),
                    (" bytes stack frame", &mut usage.stack_bytes),
                    (" bytes spill stores", usage.spill_bytes.get_or_insert(0)),
                    (" bytes spill loads", &mut usage.spill_load_bytes),
                    (" bytes smem", &mut usage.shared_bytes),
                ];
                for (unit, field) in fields {
                    let number = line
                        .split_once(unit)
                        .and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok());
                    *field = number.unwrap_or(*field);
                }
            }
        }
        kernels
    }
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|name| name == word)
}

fn is_verbose(flags: &[String]) -> bool {
    flags.iter().any(|flag| flag == "-v" || flag == "--verbose")
}

fn is_report(line: &str) -> bool {
    line.starts_with("ptxas info") || line.starts_with(' ') && line.contains("bytes stack frame")
}

fn without_report(output: &str) -> String {
    output
        .split_inclusive('\n')
        .filter(|line| !is_report(line))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const OUTPUT: &str = "\
ptxas warning : Stack size for entry function 'k' cannot be statically determined
ptxas info    : 131 bytes gmem
ptxas info    : Compiling entry function 'k' for 'sm_80'
ptxas info    : Function properties for k
    24 bytes stack frame, 8 bytes spill stores, 4 bytes spill loads
ptxas info    : Used 64 registers, 1184 bytes smem, 384 bytes cmem[0]
ptxas info    : Function properties for callee
    99 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
";

    #[test]
    fn a_kernels_figures_are_not_mixed_with_its_callees() {
        let expected = KernelResources {
            name: "k".to_owned(),
            registers: 64,
            stack_bytes: 24,
            spill_bytes: Some(8),
            spill_load_bytes: 4,
            shared_bytes: 1184,
            ..KernelResources::default()
        };
        assert_eq!(Ptxas.usage(OUTPUT), [expected]);
    }

    #[test]
    fn warnings_outlive_the_report() {
        assert_eq!(
            without_report(OUTPUT),
            OUTPUT.split_inclusive('\n').next().unwrap()
        );
    }

    #[test]
    fn flags_that_name_files_are_refused() {
        let check = |flags: &str| {
            Ptxas
                .check_flags(&flags.split(' ').map(str::to_owned).collect::<Vec<_>>())
                .is_ok()
        };
        assert!(check(
            "-m64 -O2 --gpu-name sm_80 -c -maxrregcount=64 --fmad false"
        ));
        assert!(
            ![
                "--options-file x",
                "-o x",
                "--gpu-name -o",
                "--gpu-name",
                "in.s"
            ]
            .into_iter()
            .any(check)
        );
    }
}
