//! Runs LTO on a piece with the device linker that the stock link would run it with.

use crate::tools::Tool;
use crate::workdir::Workdir;
use kfarm_compiler::clang::check_linker_flags;
use kfarm_proto::{Failure, Toolchain};
use kfarm_target::{LtoLinker, Target};

pub(super) struct Linker<'a> {
    description: &'static LtoLinker,
    tool: &'a Tool,
    flags: &'a [String],
    workdir: &'a Workdir<'a>,
}

impl<'a> Linker<'a> {
    pub fn new(
        workdir: &'a Workdir<'a>,
        toolchain: &Toolchain,
        target: Target,
        flags: &'a [String],
    ) -> Result<Self, Failure> {
        check_linker_flags(flags).map_err(Failure::invalid)?;
        let Some(description) = &target.description().lto_linker else {
            return Err(Failure::invalid("the action's target has no device linker"));
        };
        Ok(Self {
            description,
            tool: workdir.agent.tools.find(&description.role, toolchain)?,
            flags,
            workdir,
        })
    }

    /// Writes the target's object or assembly, and returns the warnings.
    pub async fn generate_code(&self, inputs: &[&str], output: &str) -> Result<String, Failure> {
        let file = format!("{}{output}", self.description.code_file_flag);
        let warnings = self
            .run(&[inputs, self.description.code_flags, &[&file]].concat())
            .await?;
        self.remove_indexes()?;
        Ok(warnings)
    }

    /// lld leaves an empty index for each input, and for each member of an archive.
    fn remove_indexes(&self) -> std::io::Result<()> {
        for entry in fs_err::read_dir(self.workdir.path())? {
            let path = entry?.path();
            if path.to_string_lossy().ends_with(".thinlto.bc") {
                fs_err::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// Writes the bitcode that code would be generated from, and returns the warnings.
    pub async fn optimise(&self, inputs: &[&str], output: &str) -> Result<String, Failure> {
        self.run(&[inputs, &["--lto-emit-llvm", "-o", output]].concat())
            .await
    }

    async fn run(&self, words: &[&str]) -> Result<String, Failure> {
        let mut args = self.description.flags.to_vec();
        args.extend(self.flags.iter().map(String::as_str));
        args.extend(words);
        self.workdir
            .run("the device backend", self.tool, &args)
            .await
    }
}
