//! `kfarm codegen` and `kfarm reduce`

use kfarm_commands::codegen::{self, Machine};
use kfarm_commands::reduce;
use kfarm_process::Invocation;
use kfarm_settings::Settings;
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(clap::Args)]
struct Tools {
    /// The folder that holds bin/clang [default: the clang on PATH]
    #[arg(long, value_name = "PREFIX")]
    llvm: Option<PathBuf>,
    /// The folder that holds bin/ptxas [default: the ptxas on PATH, or in CUDA_HOME]
    #[arg(long, value_name = "DIR")]
    cuda: Option<PathBuf>,
    /// The backend's level of optimisation. As with llc, the IR itself is not optimised
    #[arg(short = 'O', value_name = "LEVEL", default_value_t = 2, value_parser = clap::value_parser!(u8).range(0..=3))]
    level: u8,
    /// Make a cubin for nvlink, even of a module that could be loaded as it is
    #[arg(short = 'c', long)]
    relocatable: bool,
}

impl Tools {
    fn request(self, input: PathBuf, architecture: String, output: PathBuf) -> codegen::Request {
        codegen::Request {
            input,
            output,
            machine: Machine {
                architecture,
                llvm: self.llvm,
                cuda: self.cuda,
            },
            level: self.level,
            relocatable: self.relocatable,
        }
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    /// LLVM IR, as text or bitcode. `-` is standard input
    #[arg(value_name = "FILE")]
    input: PathBuf,
    /// The GPU, as in sm_80
    #[arg(long)]
    arch: String,
    /// A cubin if the name ends in .cubin, and else PTX. `-` is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    tools: Tools,
}

impl Arguments {
    pub fn run(self, settings: &Settings) -> u8 {
        codegen::run(
            settings,
            &self.tools.request(self.input, self.arch, self.output),
        )
    }
}

#[derive(clap::Args)]
#[command(
    override_usage = "kfarm reduce [OPTIONS] [--] <COMPILER> [ARGS]...\n       kfarm reduce <FILE> --arch <ARCH> [OPTIONS]"
)]
pub struct ReduceArguments {
    /// The GPU, for a file of IR
    #[arg(long)]
    arch: Option<String>,
    /// Where to write the small file
    #[arg(short, long, value_name = "FILE", default_value = "reduced.ll")]
    output: PathBuf,
    /// Only kernels with this text in their function's name, or on this line
    #[arg(long, value_name = "TEXT")]
    kernel: Option<String>,
    #[command(flatten)]
    tools: Tools,
    /// The command that fails, or a .ll or .bc file
    #[arg(
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "SUBJECT"
    )]
    subject: Vec<OsString>,
}

#[derive(clap::Parser)]
#[command(name = "kfarm reduce")]
struct Again {
    #[command(flatten)]
    arguments: ReduceArguments,
}

impl ReduceArguments {
    /// `words` are all of the command's, from its name on.
    pub fn run(mut self, settings: &Settings, words: Vec<OsString>) -> u8 {
        let first = PathBuf::from(self.subject.remove(0));
        let is_ir = first
            .extension()
            .is_some_and(|extension| extension == "ll" || extension == "bc");
        if is_ir && !self.subject.is_empty() {
            // What follows a file is kfarm's own options, and not a compiler's.
            let words = words
                .into_iter()
                .filter(|word| word != first.as_os_str() && word != "--");
            self = <Again as clap::Parser>::parse_from(
                words.chain(["--".into(), first.clone().into()]),
            )
            .arguments;
        }
        let subject = match self.arch {
            Some(arch) => reduce::Subject::Ir(self.tools.request(first, arch, PathBuf::new())),
            None if is_ir => {
                eprintln!("kfarm: error: a file of IR needs --arch");
                return 2;
            }
            None => reduce::Subject::Compile(Invocation {
                program: first,
                args: self.subject,
            }),
        };
        reduce::run(
            settings,
            &reduce::Request {
                subject,
                output: self.output,
                kernel: self.kernel,
            },
        )
    }
}
