//! The flags that ptxas may be given, and the report that it prints under `-v`.

use crate::flags::{UnknownFlag, is_plain};

const SWITCHES: &str = "-m64 -c -g -v --verbose -w --disable-warnings -lineinfo --generate-line-info -Werror \
    --warning-as-error --dont-merge-basicblocks --return-at-end -warn-spills --warn-on-spills -warn-lmem-usage \
    --warn-on-local-memory-usage -warn-double-usage --warn-on-double-precision-use -suppress-stack-size-warning \
    --suppress-stack-size-warning -O0 -O1 -O2 -O3 -O4";

/// Their value is the next word, or follows `=`.
const VALUED: &str = "--gpu-name -O --opt-level -maxrregcount --maxrregcount -dlcm --def-load-cache -dscm \
    --def-store-cache -flcm --force-load-cache -fscm --force-store-cache -fmad --fmad -allow-expensive-optimizations \
    --allow-expensive-optimizations -regUsageLevel --register-usage-level -maxntid --maxntid -minnctapersm \
    --minnctapersm";

/// Accepts only flags that name no file.
pub fn check_flags(flags: &[String]) -> Result<(), UnknownFlag> {
    let listed = |list: &str, word: &str| list.split_whitespace().any(|name| name == word);
    let mut words = flags.iter();
    while let Some(word) = words.next() {
        let allowed = match word.split_once('=') {
            Some((name, value)) => listed(VALUED, name) && is_plain(value),
            None if listed(VALUED, word) => {
                words.next().is_some_and(|value| is_plain(value) && !value.starts_with('-'))
            }
            None => listed(SWITCHES, word),
        };
        if !allowed {
            return Err(UnknownFlag(format!("-Xcuda-ptxas {word}")));
        }
    }
    Ok(())
}

pub fn is_verbose(flags: &[String]) -> bool {
    flags.iter().any(|flag| flag == "-v" || flag == "--verbose")
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub kernel: String,
    pub registers: u32,
    pub stack_bytes: u32,
    pub spill_store_bytes: u32,
    pub spill_load_bytes: u32,
    pub shared_bytes: u32,
}

fn is_report(line: &str) -> bool {
    line.starts_with("ptxas info") || line.starts_with(' ') && line.contains("bytes stack frame")
}

/// What ptxas would have printed without `-v`.
pub fn without_report(output: &str) -> String {
    output.split_inclusive('\n').filter(|line| !is_report(line)).collect()
}

pub fn usage(output: &str) -> Vec<Usage> {
    let mut kernels: Vec<Usage> = Vec::new();
    let mut function = "";
    for line in output.lines().filter(|line| is_report(line)) {
        if let Some((_, quoted)) = line.split_once("Compiling entry function '") {
            kernels
                .push(Usage { kernel: quoted.split('\'').next().unwrap_or_default().to_owned(), ..Usage::default() });
        } else if let Some((_, name)) = line.split_once("Function properties for ") {
            function = name;
        } else if let Some(usage) = kernels.last_mut().filter(|usage| usage.kernel == function) {
            let fields = [
                (" registers", &mut usage.registers),
                (" bytes stack frame", &mut usage.stack_bytes),
                (" bytes spill stores", &mut usage.spill_store_bytes),
                (" bytes spill loads", &mut usage.spill_load_bytes),
                (" bytes smem", &mut usage.shared_bytes),
            ];
            for (unit, field) in fields {
                let number = line.split_once(unit).and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok());
                *field = number.unwrap_or(*field);
            }
        }
    }
    kernels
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
        let (stack_bytes, spill_store_bytes, spill_load_bytes, shared_bytes) = (24, 8, 4, 1184);
        let kernel = "k".to_owned();
        let expected = Usage { kernel, registers: 64, stack_bytes, spill_store_bytes, spill_load_bytes, shared_bytes };
        assert_eq!(usage(OUTPUT), [expected]);
    }

    #[test]
    fn warnings_outlive_the_report() {
        assert_eq!(without_report(OUTPUT), OUTPUT.split_inclusive('\n').next().unwrap());
    }

    #[test]
    fn flags_that_name_files_are_refused() {
        let check = |flags: &str| check_flags(&flags.split(' ').map(str::to_owned).collect::<Vec<_>>()).is_ok();
        assert!(check("-m64 -O2 --gpu-name sm_80 -c -maxrregcount=64 --fmad false"));
        assert!(!["--options-file x", "-o x", "--gpu-name -o", "--gpu-name", "in.s"].into_iter().any(check));
    }
}
