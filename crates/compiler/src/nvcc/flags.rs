//! The flags of nvcc whose whole effect shows in the steps that `--dryrun` lists.

use crate::families::is_among;
use crate::flags::starts_with_any;
use crate::recipe::{UnknownFlag, Unsupported};
use kfarm_process::Invocation;
use std::ffi::OsString;

/// Each stands alone or before `=`. nvcc has a short and a long name for every flag.
const NAMES: &str = "-c --compile -dc --device-c -dw --device-w -ptx --ptx -cubin --cubin -fatbin --fatbin -x --x \
    -o --output-file -isystem --system-include -include --pre-include --include-path --define-macro --undefine-macro \
    --library --library-path -ccbin --compiler-bindir -allow-unsupported-compiler --allow-unsupported-compiler \
    -arch --gpu-architecture -code --gpu-code -gencode --generate-code -rdc --relocatable-device-code -dlto --dlto \
    -lto --lto -dlink-time-opt --dlink-time-opt -gen-opt-lto --gen-opt-lto -g --debug -G --device-debug -dopt --dopt \
    -lineinfo --generate-line-info -src-in-ptx --source-in-ptx --optimize -std --std -m64 --m64 -m --machine \
    -MD --generate-dependencies-with-compile -MMD --generate-nonsystem-dependencies-with-compile -MF \
    --dependency-output -MT --dependency-target-name -MP --generate-dependency-targets \
    -forward-unknown-to-host-compiler --forward-unknown-to-host-compiler -forward-unknown-to-host-linker \
    --forward-unknown-to-host-linker -forward-unknown-opts --forward-unknown-opts \
    -expt-relaxed-constexpr --expt-relaxed-constexpr -expt-extended-lambda --expt-extended-lambda -extended-lambda \
    --extended-lambda -use_fast_math --use_fast_math -ftz --ftz -prec-div --prec-div -prec-sqrt --prec-sqrt --fmad \
    -maxrregcount --maxrregcount -extra-device-vectorization --extra-device-vectorization -restrict --restrict \
    -default-stream --default-stream -cudart --cudart -res-usage --resource-usage -compress-mode --compress-mode \
    -no-compress --no-compress -split-compile --split-compile -w --disable-warnings --Werror \
    --Wno-deprecated-gpu-targets --Wno-deprecated-declarations --Wreorder --Wext-lambda-captures-this \
    -diag-suppress --diag-suppress -diag-warn --diag-warn -diag-error --diag-error --display-error-number \
    -static-global-template-stub --static-global-template-stub -device-entity-has-hidden-visibility \
    --device-entity-has-hidden-visibility --ftemplate-depth --ftemplate-backtrace-limit -pthread -pedantic -pg \
    -ggdb -g0 -g1 -g2 -g3 -shared --shared -optf --options-file -O -O0 -O1 -O2 -O3 -l -fmad -ftemplate-depth \
    -ftemplate-backtrace-limit -Werror -Wreorder -Wno-deprecated-gpu-targets -Wno-deprecated-declarations \
    -Wext-lambda-captures-this -Wdefault-stream-launch -Wmissing-launch-bounds";

/// Words that start so are macros or folders.
const STARTS: &str = "-D -U -I -L";
/// The value of each goes to one of the steps.
const PASSED_ON: &str = "-Xcompiler --compiler-options -Xptxas --ptxas-options -Xcudafe --cudafe-options -Xcicc \
    -Xfatbin --fatbin-options -Xlinker --linker-options -Xnvlink --nvlink-options";

/// nvcc reads more flags from these.
const VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

fn is_known(word: &str) -> bool {
    let name = word.split('=').next().unwrap_or(word);
    !word.starts_with('-')
        || is_among(NAMES, name)
        || is_among(PASSED_ON, name)
        || starts_with_any(word, STARTS)
}

fn is_threads(word: &str) -> bool {
    let count = word.strip_prefix("--threads").or(word.strip_prefix("-t"));
    count.is_some_and(|count| {
        count
            .trim_start_matches('=')
            .bytes()
            .all(|digit| digit.is_ascii_digit())
    })
}

/// The command's words, and then those of its variables and its files of options.
pub(super) fn all_words(nvcc: &Invocation) -> Result<Vec<String>, Unsupported> {
    const MOST_WORDS: usize = 100_000;
    let unknown = |word: &str| Unsupported::from(UnknownFlag(word.to_owned()));
    let mut words = Vec::from_iter(nvcc.args.iter().map(|word| word.display().to_string()));
    for name in VARIABLES {
        let text = std::env::var(name).unwrap_or_default();
        words.extend(shlex::split(&text).ok_or(unknown(name))?);
    }
    for at in 0.. {
        let Some(word) = words.get(at) else { break };
        let (name, joined) = word
            .split_once('=')
            .map_or((&**word, None), |(name, value)| (name, Some(value)));
        if is_among("-optf --options-file", name) {
            let file = joined
                .or(words.get(at + 1).map(|next| &**next))
                .unwrap_or_default();
            let text = std::fs::read_to_string(file)
                .ok()
                .filter(|_| words.len() < MOST_WORDS);
            words.extend(
                text.and_then(|text| shlex::split(&text))
                    .ok_or(unknown(name))?,
            );
        }
    }
    Ok(words)
}

/// nvcc's own flags, each with its place among `all_words`.
fn own_words(nvcc: &Invocation) -> Result<Vec<(usize, String)>, Unsupported> {
    let mut words = all_words(nvcc)?.into_iter().enumerate();
    let mut own = Vec::new();
    while let Some((at, word)) = words.next() {
        if is_among(PASSED_ON, &word) {
            words.next();
        } else {
            own.push((at, word));
        }
    }
    Ok(own)
}

/// A flag that is not listed here must be one that nvcc forwards, as it is, to the host's compiler.
pub(super) fn check(nvcc: &Invocation, host_compilers: &[&Invocation]) -> Result<(), Unsupported> {
    for (at, word) in own_words(nvcc)? {
        let is_left_out = is_threads(&word) && at < nvcc.args.len();
        if !is_known(&word) && !is_left_out && !host_compilers.iter().any(|step| step.has(&word)) {
            return Err(UnknownFlag(word).into());
        }
    }
    Ok(())
}

/// The command that lists the steps. It leaves out `--threads`, which only lets nvcc run them side by side.
pub fn dry_run(nvcc: &Invocation) -> Result<Invocation, Unsupported> {
    let mut left_out = Vec::new();
    for (at, word) in own_words(nvcc)? {
        if is_threads(&word) && at < nvcc.args.len() {
            left_out.push(at);
            left_out.extend(is_among("-t --threads", &word).then_some(at + 1));
        } else if !is_known(&word) && !starts_with_any(&word, "-f -m -W -O") {
            // It cannot be the host compiler's, and a dry run with it might write files.
            return Err(UnknownFlag(word).into());
        }
    }
    let kept = nvcc
        .args
        .iter()
        .enumerate()
        .filter(|(at, _)| !left_out.contains(at));
    Ok(Invocation {
        program: nvcc.program.clone(),
        args: [OsString::from("--dryrun")]
            .into_iter()
            .chain(kept.map(|(_, word)| word.clone()))
            .collect(),
    })
}
