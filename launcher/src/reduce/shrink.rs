//! Finds the command of stock tools that fails on a case, and has llvm-reduce shrink the case under it.

use super::{Case, Request};
use crate::outputs::{self, show};
use crate::session::Session;
use crate::error::CompileError;
use kfarm_proto::DeviceOptions;
use kfarm_toolchain::complaint;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tokio::process::Command;

/// llvm-reduce keeps a change if this exits 0. The user's text reaches it through the environment alone.
const TEST: &str = r#"#!/bin/sh
cp "$1" "$1.ll" && INPUT=$1.ll sh -c "$REPRODUCER" >"$1.log" 2>&1
failed=$?
[ $failed != 0 ] && grep -qF -e "$FIRST_SIGN" "$1.log" && grep -qF -e "$SECOND_SIGN" "$1.log"
kept=$?
rm -f "$1.ll" "$1.log" "$1.ll.ptx"
exit $kept
"#;

impl Request {
    pub(super) async fn reduce(&self, session: &Session<'_>, case: &Case) -> Result<u8, CompileError> {
        let folder = session.folder()?;
        let bench = Bench { session, case, folder: folder.path() };
        let write = |name: &str, text: &str| {
            std::fs::write(folder.path().join(name), text).map_err(CompileError::environment("write a temporary file"))
        };
        write("input.ll", &case.text)?;
        write("test", TEST)?;
        std::fs::set_permissions(folder.path().join("test"), std::fs::Permissions::from_mode(0o700))
            .map_err(CompileError::environment("write a temporary file"))?;
        let (reproducer, complaint) = bench.reproducer().await?;
        let [first, second] = complaint::signature(&complaint);

        let mut reduce = bench.command("llvm-reduce")?;
        reduce.args(["--test=./test", "-o", "reduced.ll", "input.ll"]);
        reduce.env("REPRODUCER", &reproducer).env("FIRST_SIGN", &first).env("SECOND_SIGN", &second);
        let finished = session.capture("llvm-reduce", &mut reduce).await?;
        // It writes each success, so what it leaves is good even if it crashes later.
        let reduced = std::fs::read_to_string(folder.path().join("reduced.ll"))
            .ok()
            .or(finished.status.success().then(|| case.text.clone()));
        let said = || format!("llvm-reduce failed: {}", complaint::first(&String::from_utf8_lossy(&finished.stderr)));
        let reduced =
            reduced.ok_or_else(|| CompileError::refused(said(), "check that the temporary folder may hold programs"))?;
        write("input.ll", &reduced)?;
        let said = bench.failure(&reproducer).await?.filter(|said| said.contains(&first) && said.contains(&second));
        let said =
            said.ok_or_else(|| CompileError::refused("the reduced file no longer fails", "the failure may not be repeatable"))?;

        let name = self.output.file_name().unwrap_or_default().to_string_lossy();
        let name = shlex::try_quote(&name).unwrap_or_default().replace(char::is_control, "?");
        let command = reproducer.replace("\"$INPUT\"", &name);
        let failure =
            Some(complaint::first(&said)).filter(|said| !said.is_empty()).unwrap_or_else(|| "a crash".to_owned());
        let mut header = format!("; Reproduce with: {command}\n; Fails with: {failure}\n");
        for tool in ["llc"].into_iter().chain(reproducer.contains("ptxas").then_some("ptxas")) {
            header += &format!("; {tool}: {}\n", bench.version(tool).await?);
        }
        let body: String = reduced
            .split_inclusive('\n')
            .filter(|line| !line.starts_with("; ModuleID") && !line.starts_with("source_filename"))
            .collect();
        let unwritable = |error| {
            CompileError::refused(format!("cannot write {}: {error}", self.output.display()), "name another file with -o")
        };
        outputs::write(&self.output, (header.clone() + &body).as_bytes()).map_err(unwritable)?;
        show(format!(
            "kfarm: reduced {} lines to {} in {}\n{header}",
            case.text.lines().count(),
            body.lines().count(),
            self.output.display()
        ));
        Ok(0)
    }
}

/// A folder in which the stock tools are tried on `input.ll`.
struct Bench<'a> {
    session: &'a Session<'a>,
    case: &'a Case,
    folder: &'a Path,
}

impl Bench<'_> {
    /// With the case's own LLVM and ptxas first on `PATH`.
    fn command(&self, program: &str) -> Result<Command, CompileError> {
        let llvm = self.case.clang.canonicalize().unwrap_or_else(|_| self.case.clang.clone()).with_file_name("");
        if let Some(missing) = ["llc", "opt", "llvm-reduce"].iter().find(|tool| !llvm.join(tool).is_file()) {
            return Err(CompileError::refused(
                format!("there is no {missing} in {}", llvm.display()),
                "install the LLVM tools of this clang (Debian: llvm-19)",
            ));
        }
        let link = self.folder.join("bin");
        let _ =
            std::fs::create_dir(&link).and_then(|()| std::os::unix::fs::symlink(&self.case.ptxas, link.join("ptxas")));
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths([llvm, link].into_iter().chain(std::env::split_paths(&inherited)));
        let mut command = Command::new(program);
        command.current_dir(self.folder).env("PATH", path.map_err(CompileError::environment("set PATH"))?);
        command.env("LLVM_DISABLE_SYMBOLIZATION", "1").env("INPUT", "input.ll");
        Ok(command)
    }

    /// What the command prints, if it fails.
    async fn failure(&self, reproducer: &str) -> Result<Option<String>, CompileError> {
        let finished = self.session.capture("the reproducer", self.command("sh")?.args(["-c", reproducer])).await?;
        Ok((!finished.status.success()).then(|| String::from_utf8_lossy(&finished.stderr).into_owned()))
    }

    /// The shortest command of stock tools that fails, and what it prints. The flags have passed an agent's check, so
    /// they hold nothing that a shell would read.
    async fn reproducer(&self) -> Result<(String, String), CompileError> {
        let DeviceOptions { flags, ptxas_flags, .. } = &self.case.options;
        let values = |flag: &str| {
            flags.windows(2).filter(|pair| pair[0] == flag).map(|pair| pair[1].as_str()).collect::<Vec<_>>().join(",")
        };
        let level = flags
            .iter()
            .rfind(|flag| flag.starts_with("-O"))
            .map_or("-O0", |flag| if flag.ends_with(['0', '1', '3']) { flag } else { "-O2" });
        let target = format!("{level} -mcpu={} -mattr={} \"$INPUT\"", values("-target-cpu"), values("-target-feature"));
        let ptxas =
            format!("llc {target} -o \"$INPUT\".ptx && ptxas {} \"$INPUT\".ptx -o /dev/null", ptxas_flags.join(" "));
        for command in [format!("llc {target} -o /dev/null"), ptxas, format!("opt {target} -o /dev/null")] {
            if let Some(said) = self.failure(&command).await? {
                return Ok((command, said));
            }
        }
        Err(CompileError::refused(
            "clang fails on the kernel, but llc, ptxas and opt do not",
            "report the source and the command instead",
        ))
    }

    async fn version(&self, tool: &str) -> Result<String, CompileError> {
        let finished = self.session.capture(tool, self.command(tool)?.arg("--version")).await?;
        let text = String::from_utf8_lossy(&finished.stdout);
        Ok(text
            .lines()
            .find(|line| line.contains("LLVM version") || line.contains("release"))
            .unwrap_or("unknown")
            .trim()
            .to_owned())
    }
}
