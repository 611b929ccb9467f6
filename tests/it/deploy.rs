//! The files in `deploy/`, each against its own tool. `slurm/` and `telemetry/` run some more of
//! them.

use crate::farm::site::{COMPILE, Site};
use crate::sandbox::Sandbox;
use crate::toolchain::{from_conda, repository, tool, unpacked};

/// Go and Node reserve more address space than the cap on compilers allows.
const UNCAPPED: &str = "ulimit -v unlimited;";

#[test]
fn every_flag_and_variable_exists() {
    let sandbox = Sandbox::with("deploy");
    let settings = sandbox.run("kfarm --help");
    let mut commands = 0;
    for path in [
        "slurm",
        "pbs",
        "modulefiles",
        "systemd",
        "containers",
        "kubernetes",
    ]
    .iter()
    .flat_map(|folder| sandbox.files(folder))
    {
        for line in std::fs::read_to_string(&path)
            .unwrap()
            .replace("\\\n", " ")
            .lines()
        {
            let words: Vec<&str> = line
                .split(|letter: char| !letter.is_ascii_alphanumeric() && !"-_".contains(letter))
                .collect();
            for variable in words
                .iter()
                .filter(|word| word.len() > 6 && word.starts_with("KFARM_"))
            {
                assert!(
                    settings.split([' ', ']']).any(|word| word == *variable),
                    "{variable} in {path:?}"
                );
            }
            let named = |command: &'static str| {
                ["kfarm ", "kfarm.sif ", ": ["].iter().find_map(|before| {
                    Some((command, line.split_once(&format!("{before}{command}"))?.1))
                })
            };
            if let Some((command, rest)) = ["coordinator", "agent", "slurm run"]
                .into_iter()
                .find_map(named)
                .filter(|(_, rest)| !rest.is_empty())
            {
                let help = sandbox.run(&format!("kfarm {command} --help"));
                for flag in rest
                    .split(" -- ")
                    .next()
                    .unwrap()
                    .split([' ', ',', ']'])
                    .filter(|word| word.starts_with("--"))
                {
                    assert!(
                        help.split_whitespace().any(|word| word == flag),
                        "{flag} in {path:?}"
                    );
                }
                commands += 1;
            }
        }
    }
    assert_eq!(commands, 11);
}

#[test]
fn the_units_are_valid_and_hardened() {
    let sandbox = Sandbox::with("deploy/systemd");
    let analyze = tool("systemd-analyze").display().to_string();
    let said = sandbox.run(&format!(
        "sed -i \"s|/usr/local/bin/kfarm|$(command -v kfarm)|\" *.service; {analyze} verify ./*.service 2>&1"
    ));
    assert!(!said.contains("kfarm-"), "{said}");
    sandbox.run(&format!(
        "{analyze} security --offline=yes --threshold=20 ./*.service"
    ));
    // RHEL 8 has systemd 239, which would start the units without their secrets.
    sandbox.run("! grep -E '^LoadCredential|%d' *.service");
}

#[test]
fn the_compose_file_the_containerfile_and_the_manifests_are_valid() {
    let sandbox = Sandbox::with("deploy");
    let compose = from_conda("docker-compose", "docker-compose");
    let services = sandbox.run(&format!(
        "{UNCAPPED} KFARM_TOKEN=a KFARM_AGENT_TOKEN=b {} -f containers/compose.yaml config --services | sort",
        compose.display()
    ));
    assert_eq!(services, "agent\ncoordinator\njaeger\nredis\n");
    let linter = unpacked("dockerfile-utils/node_modules/.bin/dockerfile-utils");
    assert_eq!(
        sandbox.run(&format!(
            "{UNCAPPED} {} lint containers/Containerfile",
            linter.display()
        )),
        ""
    );
    let validator = unpacked("kubernetes-validate").display().to_string();
    let said = sandbox.run(&format!(
        "PYTHONPATH={validator} {validator}/bin/kubernetes-validate --strict kubernetes/*.yaml"
    ));
    assert_eq!(said.matches(" passed for ").count(), 3, "{said}");
}

/// The base image is kfarm's own libraries and a shell. No container is started, which many test
/// machines do not allow.
#[test]
fn the_apptainer_definition_builds() {
    let sandbox = Sandbox::with("deploy/containers/kfarm.def");
    let apptainer = from_conda("apptainer", "apptainer").display().to_string();
    let said = sandbox.run(&format!(
        "{UNCAPPED} export HOME=$SANDBOX PATH=$PATH:$(dirname {apptainer}); mkdir -p bin base/usr/local/bin; cp $(command -v kfarm) bin
         cp -L --parents /bin/sh $(ldd bin/kfarm /bin/sh | grep -o '[[:blank:]]/[^ ]*' | sort -u) base
         apptainer build --notest --sandbox --build-arg FROM=base image kfarm.def
         image/usr/local/bin/kfarm --version; grep -q 'exec /usr/local/bin/kfarm' image/.singularity.d/runscript"
    ));
    assert!(said.starts_with("kfarm 0."), "{said}");
}

#[test]
fn the_module_puts_kfarm_into_cmake_builds() {
    let sandbox = Sandbox::with("deploy/modulefiles");
    let load = format!(
        "export SCRATCH=/s; eval \"$({} bash load ./kfarm)\"",
        tool("modulecmd").display()
    );
    assert_eq!(
        sandbox.run(&format!(
            "{load}; echo ${{PATH%%:*}} $CMAKE_CXX_LINKER_LAUNCHER $KFARM_DIR"
        )),
        "/opt/kfarm/bin kfarm /s/kfarm\n"
    );
}

/// There is no PBS to test with, so `pbsdsh` is a stand-in that runs its command once, in an empty
/// environment.
#[test]
fn the_pbs_script_builds_on_its_farm() {
    let site = Site::new();
    site.write(
        "build.ninja",
        format!(
            "rule cc\n  command = {}\nbuild two-kernels.o: cc\n",
            COMPILE.replace('$', "$$")
        ),
    );
    site.write_script(
        "cuda/bin/pbsdsh",
        "#!/bin/sh\nshift; exec env -i AGENT=node SANDBOX=$SANDBOX CUDA=$CUDA TMPDIR=$TMPDIR \"$@\" --clang clang",
    );
    let script = repository("deploy/pbs/build.pbs");
    site.run(&format!(
        "PATH=$PWD/cuda/bin:$PATH PBS_O_WORKDIR=. BUILD_DIR=. FARM_HOST=localhost bash {} >log 2>&1 || ! cat log",
        script.display()
    ));
    assert!(site.read("two-kernels.o") == site.expected && site.runs("node") == 2);
}

#[test]
fn the_action_and_the_conda_recipe_pass_their_checkers() {
    let sandbox = Sandbox::new();
    let [actionlint, rattler] = ["actionlint", "rattler-build"].map(|name| from_conda(name, name));
    let deploy = repository("deploy");
    let rendered = sandbox.run(&format!(
        "{UNCAPPED} mkdir -p .git .github/workflows kfarm; cp -r {deploy:?} kfarm
        cp kfarm/deploy/github/workflow.yml .github/workflows; {actionlint:?}
        sed -i s/read-only:/readonly:/ .github/workflows/*; if {actionlint:?} >/dev/null; then exit 1; fi
        HOME=$PWD {rattler:?} build --recipe kfarm/deploy/conda --render-only"
    ));
    let version = format!(r#""version": "{}""#, env!("CARGO_PKG_VERSION"));
    assert!(rendered.contains(&version), "{rendered}");
}
