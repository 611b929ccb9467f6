//! The trial of a compiler or a language without clang's OpenMP: one compile, which must then be a hit.

use super::findings::Verdict;
use super::trial::Trial;
use kfarm_compiler::{complaint, families, program};
use kfarm_telemetry::stats;
use tokio::process::Command;

const KERNELS: &str =
    "__global__ void first(int *a) { *a = 1; }\n__global__ void second(int *a) { *a = 2; }\n";

/// The file to try, unless the command is for clang's OpenMP.
fn source_for(trial: &Trial) -> Option<(&'static str, String)> {
    let language = trial
        .flags
        .windows(2)
        .rfind(|pair| pair[0] == "-x")
        .and_then(|pair| pair[1].to_str());
    let real = program::real_path(&trial.compiler)?;
    let name = if families::plain_name(&trial.compiler) == "hipcc" {
        "hipcc"
    } else {
        families::plain_name(&real)
    };
    // A wrapper such as mpif90 answers for the compiler behind it.
    let version = trial
        .output(
            Command::new(&trial.compiler)
                .arg("--version")
                .env("LC_ALL", "C"),
        )
        .unwrap_or_default();
    Some(match (language, name) {
        (Some("hip"), _) | (_, "hipcc") => (
            "trial.hip",
            format!("#include <hip/hip_runtime.h>\n{KERNELS}"),
        ),
        (Some("cuda"), _) | (_, "nvcc") => ("trial.cu", KERNELS.to_owned()),
        _ if version.contains("Fortran") || version.contains("flang") => {
            ("trial.f90", "subroutine trial\nend\n".to_owned())
        }
        _ if version.contains("Free Software Foundation") => {
            ("trial.c", "#include <stdio.h>\nint trial;\n".to_owned())
        }
        _ => return None,
    })
}

fn compile_twice(trial: &Trial, name: &str, text: &str) -> Result<stats::Stats, String> {
    fs_err::write(trial.file(name), text).map_err(|error| error.to_string())?;
    for _ in 0..2 {
        let mut compile = trial.through_kfarm()?;
        compile
            .arg("-O2")
            .args(&trial.flags)
            .arg("-c")
            .arg(trial.file(name))
            .arg("-o")
            .arg(trial.file("trial.o"));
        trial.output(&mut compile)?;
    }
    stats::load(&trial.file("cache")).map_err(|error| error.to_string())
}

pub(super) fn check(trial: &Trial) -> Option<Verdict> {
    let (name, text) = source_for(trial)?;
    let compiler = trial.compiler.display();
    let stats = match compile_twice(trial, name, &text) {
        Ok(stats) => stats,
        Err(said) => {
            return Some(Verdict::bad(
                format!(
                    "{compiler} cannot compile {name}: {}",
                    complaint::first(&said)
                ),
                "give the doctor the flags of your build",
            ));
        }
    };
    Some(
        match stats.recent.iter().chain(&stats.recent_uncached).next() {
            Some(incident) => Verdict::bad(
                format!("{} [{}]", incident.message, incident.reason),
                "the manual lists each reason",
            ),
            None if stats.plain_hits + stats.source_hits == 0 => Verdict::bad(
                "the second compile was no hit",
                "run `kfarm explain` on an object of yours",
            ),
            None if stats.pieces > 0 => Verdict::good(format!(
                "{compiler} compiles {name} kernel by kernel, and a repeat is a hit"
            )),
            None => Verdict::good(format!("{compiler} compiles {name}, and a repeat is a hit")),
        },
    )
}
