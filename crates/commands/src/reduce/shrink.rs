//! Finds the command of stock tools that fails on a case, and has llvm-reduce shrink the case under
//! it.

use super::cases::{Case, CaseTools};
use crate::output::{self, without_file_names};
use kfarm_compiler::complaint;
use kfarm_launcher::console::show;
use kfarm_launcher::{CompileError, Session};
use kfarm_telemetry::OrLog;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tokio::process::Command;

/// llvm-reduce keeps a change if this script exits 0. The user's text reaches it through the
/// environment alone.
const TEST: &str = r#"#!/bin/sh
cp "$1" "$1.ll" && INPUT=$1.ll sh -c "$REPRODUCER" >"$1.log" 2>&1
failed=$?
[ $failed != 0 ] && grep -qF -e "$FIRST_SIGN" "$1.log" && grep -qF -e "$SECOND_SIGN" "$1.log"
kept=$?
rm -f "$1.ll" "$1.log" "$1.ll.ptx"
exit $kept
"#;

/// A folder in which the stock tools are tried on `input.ll`.
struct Bench<'a> {
    session: &'a Session<'a>,
    tools: &'a CaseTools,
    folder: &'a Path,
}

pub(super) async fn run(
    session: &Session<'_>,
    case: &Case,
    output: &Path,
) -> Result<(), CompileError> {
    let folder = session.folder()?;
    let bench = Bench {
        session,
        tools: &case.tools,
        folder: folder.path(),
    };
    bench.prepare(&case.text)?;
    let (reproducer, said) = bench.find_reproducer().await?;
    let signs = complaint::signature(&said);
    let reduced = bench.reduce(&case.text, &reproducer, &signs).await?;

    fs_err::write(folder.path().join("input.ll"), &reduced)?;
    let said = bench.failure(&reproducer).await?;
    let Some(said) = said.filter(|said| signs.iter().all(|sign| said.contains(sign))) else {
        return Err(CompileError::refused(
            "the reduced file no longer fails",
            "the failure may not be repeatable",
        ));
    };
    let header = bench.header(output, &reproducer, &said).await?;
    let body = without_file_names(&reduced);
    output::write(output, format!("{header}{body}").as_bytes())?;
    show(format!(
        "kfarm: reduced {} lines to {} in {}\n{header}",
        case.text.lines().count(),
        body.lines().count(),
        output.display()
    ));
    Ok(())
}

impl Bench<'_> {
    fn prepare(&self, text: &str) -> std::io::Result<()> {
        fs_err::write(self.folder.join("input.ll"), text)?;
        fs_err::write(self.folder.join("test"), TEST)?;
        fs_err::set_permissions(
            self.folder.join("test"),
            std::fs::Permissions::from_mode(0o700),
        )?;
        fs_err::create_dir(self.folder.join("bin"))?;
        if let Some(ptxas) = &self.tools.ptxas {
            fs_err::os::unix::fs::symlink(ptxas, self.folder.join("bin/ptxas"))?;
        }
        Ok(())
    }

    /// A command that has the case's own LLVM and ptxas first on `PATH`.
    fn command(&self, program: &str) -> Result<Command, CompileError> {
        let clang = fs_err::canonicalize(&self.tools.clang)?;
        let llvm = clang.with_file_name("");
        if let Some(missing) = ["llc", "opt", "llvm-reduce"]
            .iter()
            .find(|tool| !llvm.join(tool).is_file())
        {
            return Err(CompileError::refused(
                format!("there is no {missing} in {}", llvm.display()),
                "install the LLVM tools of this clang (Debian: llvm-19)",
            ));
        }
        let mut folders = vec![llvm, self.folder.join("bin")];
        folders.extend(std::env::split_paths(
            &std::env::var_os("PATH").unwrap_or_default(),
        ));
        let path = std::env::join_paths(folders).map_err(CompileError::environment("set PATH"))?;
        let mut command = Command::new(program);
        command.current_dir(self.folder).env("PATH", path);
        command.env("LLVM_DISABLE_SYMBOLIZATION", "1");
        command.env("INPUT", "input.ll");
        Ok(command)
    }

    /// What the reproducer prints, if it fails.
    async fn failure(&self, reproducer: &str) -> Result<Option<String>, CompileError> {
        let mut command = self.command("sh")?;
        command.args(["-c", reproducer]);
        let finished = self.session.capture("the reproducer", &mut command).await?;
        if finished.status.success() {
            Ok(None)
        } else {
            Ok(Some(finished.stderr_text()))
        }
    }

    /// The shortest command of stock tools that fails, and what it prints. The flags have passed an
    /// agent's check, so they hold nothing that a shell would read.
    async fn find_reproducer(&self) -> Result<(String, String), CompileError> {
        let options = &self.tools.backend.options;
        let level = match options.flags.iter().rfind(|flag| flag.starts_with("-O")) {
            None => "-O0",
            Some(flag) if flag.ends_with(['0', '1', '3']) => flag,
            Some(_) => "-O2",
        };
        let cpu = options.values_of("-target-cpu").join(",");
        let features = options.values_of("-target-feature").join(",");
        let target = format!("{level} -mcpu={cpu} -mattr={features} \"$INPUT\"");
        let ptxas = format!(
            "ptxas {} \"$INPUT\".ptx -o /dev/null",
            options.ptxas_flags.join(" ")
        );
        let mut commands = vec![format!("llc {target} -o /dev/null")];
        if self.tools.ptxas.is_some() {
            commands.push(format!("llc {target} -o \"$INPUT\".ptx && {ptxas}"));
        }
        commands.push(format!("opt {target} -o /dev/null"));
        for command in commands {
            if let Some(said) = self.failure(&command).await? {
                return Ok((command, said));
            }
        }
        Err(CompileError::refused(
            "clang fails on the kernel, but the stock tools do not on its IR",
            "report the source and the command instead",
        ))
    }

    async fn reduce(
        &self,
        text: &str,
        reproducer: &str,
        signs: &[String; 2],
    ) -> Result<String, CompileError> {
        let mut command = self.command("llvm-reduce")?;
        command.args(["--test=./test", "-o", "reduced.ll", "input.ll"]);
        command.env("REPRODUCER", reproducer);
        command
            .env("FIRST_SIGN", &signs[0])
            .env("SECOND_SIGN", &signs[1]);
        let finished = self.session.capture("llvm-reduce", &mut command).await?;
        // llvm-reduce writes each success, so what it leaves is good even if it crashes later.
        match fs_err::read_to_string(self.folder.join("reduced.ll")).or_log("nothing was reduced") {
            Some(reduced) => Ok(reduced),
            None if finished.status.success() => Ok(text.to_owned()),
            None => Err(CompileError::refused(
                format!(
                    "llvm-reduce failed: {}",
                    complaint::first(&finished.stderr_text())
                ),
                "check that the temporary folder may hold programs",
            )),
        }
    }

    /// The comments that start the reduced file: the command, its failure and the tools' versions.
    async fn header(
        &self,
        output: &Path,
        reproducer: &str,
        said: &str,
    ) -> Result<String, CompileError> {
        let name = output.file_name().unwrap_or_default().to_string_lossy();
        let name = shlex::try_quote(&name)
            .unwrap_or_default()
            .replace(char::is_control, "?");
        let command = reproducer.replace("\"$INPUT\"", &name);
        let mut failure = complaint::first(said);
        if failure.is_empty() {
            failure = "a crash".to_owned();
        }
        let mut header = format!("; Reproduce with: {command}\n; Fails with: {failure}\n");
        header += &self.version_line("llc").await?;
        if reproducer.contains("ptxas") {
            header += &self.version_line("ptxas").await?;
        }
        Ok(header)
    }

    async fn version_line(&self, tool: &str) -> Result<String, CompileError> {
        let finished = self
            .session
            .capture(tool, self.command(tool)?.arg("--version"))
            .await?;
        let text = finished.stdout_text();
        let version = text
            .lines()
            .find(|line| line.contains("LLVM version") || line.contains("release"));
        Ok(format!(
            "; {tool}: {}\n",
            version.unwrap_or("unknown").trim()
        ))
    }
}
