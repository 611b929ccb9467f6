//! A folder with a cache of its own, and shell commands that run in it.
//!
//! Commands find `kfarm`, `clang` and `clang++` on `PATH`. `$CPU` and `$GPU` hold the flags for the
//! two targets. `$GPU` names a ptxas that keeps a copy of its input, runs the script `before-ptxas`
//! if there is one, and then becomes the real one. `$BARE_GPU` has the real one alone. A program
//! that is built with `$SIM` runs on the PTX simulator under `simulate`, as in `simulate ./a.out`.
//! `$AMD` holds the flags for gfx90a.

use crate::toolchain::{cuda, llvm_bin, repository, tool, unpacked};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

const PTXAS: &str = r#"#!/bin/sh
for word; do
    case $word in *.s)
        cp "$word" "$(mktemp "$SANDBOX/ptx/XXXXXX")"
        [ ! -e "$SANDBOX/before-ptxas" ] || . "$SANDBOX/before-ptxas"
    esac
done
exec "$CUDA/bin/ptxas" "$@"
"#;

/// The simulator's ptxas, for stock compiles whose programs are the reference.
///
/// Stock clang now and then emits the kernel that calls the constructors as a plain function, and
/// its program then gives a wrong result. This makes it a kernel again.
pub const STOCK_PTXAS: &str = r#"#!/bin/sh
for word; do
    case $word in *.s) sed -i -E 's/\.func (nvptx.device.(init|fini))/.entry \1/' "$word" ;; esac
done
exec "$SIM_CUDA/bin/ptxas" "$@"
"#;

/// Spares the host linker a search of libLLVM for what libomptarget needs, which is most of a small
/// link's time.
pub const QUICK_LINK: &str =
    "--start-no-unused-arguments -Wl,--allow-shlib-undefined --end-no-unused-arguments";

const SIMULATE: &str = r#"simulate() { LD_LIBRARY_PATH=$SIM_LIB:$LD_LIBRARY_PATH "$@"; }"#;

pub struct Sandbox(TempDir);

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(TempDir::with_prefix("kfarm-test-").unwrap());
        for folder in ["tmp", "ptx"] {
            fs::create_dir(sandbox.path(folder)).unwrap();
        }
        sandbox.write_script("ptxas", PTXAS);
        sandbox.share_tool_digests("cache");
        sandbox
    }

    /// Hashing the compilers anew in each test would take a tenth of the suite's time.
    pub fn share_tool_digests(&self, cache: &str) {
        let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join("tool-digests");
        let entries = self.path(cache).join("v1");
        fs::create_dir_all(&shared).unwrap();
        fs::create_dir_all(&entries).unwrap();
        std::os::unix::fs::symlink(shared, entries.join("tools")).unwrap();
    }

    /// For a test that looks at all that a cache holds.
    pub fn without_cache(self) -> Self {
        fs::remove_dir_all(self.path("cache")).unwrap();
        self
    }

    /// With a copy of a file, or of a folder's contents, from the repository.
    pub fn with(path: &str) -> Self {
        let mut sandbox = Self::new();
        let source = repository(path);
        if source.join("cache").exists() {
            sandbox = sandbox.without_cache();
        }
        let source = if source.is_dir() {
            source.join(".")
        } else {
            source
        };
        assert!(
            Command::new("cp")
                .arg("-r")
                .arg(source)
                .arg(sandbox.path(""))
                .status()
                .unwrap()
                .success()
        );
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// Another process writes it: a file that this one has open while another test forks cannot be
    /// run.
    pub fn write_script(&self, name: &str, contents: &str) {
        self.write("script.txt", contents);
        assert!(
            Command::new("cp")
                .arg(self.path("script.txt"))
                .arg(self.path(name))
                .status()
                .unwrap()
                .success()
        );
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// Every file below a folder.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        fn walk(path: PathBuf) -> Vec<PathBuf> {
            match fs::read_dir(&path) {
                Ok(entries) => entries
                    .flat_map(|entry| walk(entry.unwrap().path()))
                    .collect(),
                Err(_) => vec![path],
            }
        }
        let mut files = walk(self.path(folder));
        files.sort();
        files
    }

    /// `bash -c script`, with a cap on memory and CPU time, since a runaway clang can take a
    /// machine down.
    pub fn command(&self, script: &str) -> Command {
        let kfarm = Path::new(env!("CARGO_BIN_EXE_kfarm")).parent().unwrap();
        let libraries = llvm_bin().join("../lib");
        let root = self.0.path().display();
        let cuda = cuda();
        // Under `nohup` or `&` some signals are ignored, and kfarm would leave them so.
        let mut command = Command::new(tool("env"));
        command.arg("--default-signal").arg(tool("bash"));
        command.args([
            "-c",
            &format!("set -e -o pipefail; ulimit -S -v 4194304 -t 600; {SIMULATE}\n{script}"),
        ]);
        command
            .env_clear()
            .current_dir(self.0.path())
            .stdin(Stdio::null());
        let path = format!(
            "{}:{}:{}",
            kfarm.display(),
            llvm_bin().display(),
            std::env::var("PATH").unwrap()
        );
        command
            .env("PATH", path)
            .env("LIBRARY_PATH", &libraries)
            .env("LD_LIBRARY_PATH", &libraries);
        command
            .env("SANDBOX", self.0.path())
            .env("CUDA", &cuda)
            .env("TMPDIR", self.path("tmp"));
        command
            .env("KFARM_DIR", self.path("cache"))
            .env("KFARM_STRICT", "1")
            .env("OMP_TARGET_OFFLOAD", "MANDATORY");
        command.env(
            "CPU",
            format!("-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu {QUICK_LINK}"),
        );
        let gpu = format!(
            "-fopenmp --offload-arch=sm_80 --cuda-path={} --ptxas-path={root}/ptxas {QUICK_LINK}",
            cuda.display()
        );
        command.env("GPU", gpu).env(
            "BARE_GPU",
            format!(
                "-fopenmp --offload-arch=sm_80 --cuda-path={}",
                cuda.display()
            ),
        );
        let rocm = repository(".toolchain/rocm/lib/amdgcn/bitcode");
        command.env(
            "AMD",
            format!(
                "-fopenmp --offload-arch=gfx90a --rocm-device-lib-path={} {QUICK_LINK}",
                rocm.display()
            ),
        );
        let simulator = unpacked("simulator");
        command
            .env("SIM_CUDA", simulator.join("cuda"))
            .env("SIM_LIB", simulator.join("lib"));
        command.env(
            "SIM",
            format!(
                "-fopenmp --offload-arch=sm_80 --cuda-path={}/cuda {QUICK_LINK}",
                simulator.display()
            ),
        );
        command
    }

    pub fn try_run(&self, script: &str) -> Ran {
        let output = self.command(script).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// The standard output of a script that must succeed.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let ran = self.try_run(script);
        assert_eq!(ran.status, 0, "{script}\n{}{}", ran.stdout, ran.stderr);
        ran.stdout
    }

    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.run(script)).unwrap()
    }

    pub fn stats(&self) -> Value {
        self.json("kfarm stats --json")
    }

    /// Variables under which a program remembers, as on NFS, that a path with `part` in it was
    /// missing.
    pub fn with_stale_misses(&self, part: &str) -> String {
        let source = repository("tests/inputs/stale-misses.c");
        self.run(&format!(
            "clang -shared -fPIC {} -o stale.so",
            source.display()
        ));
        format!("LD_PRELOAD=$SANDBOX/stale.so STALE_MISSES={part}")
    }

    /// What ptxas has read since the last call.
    pub fn take_ptx(&self) -> Vec<String> {
        let take = |path: PathBuf| {
            let ptx = fs::read_to_string(&path).unwrap();
            fs::remove_file(path).unwrap();
            ptx
        };
        self.files("ptx").into_iter().map(take).collect()
    }

    pub fn images(&self, object: &str) -> Vec<kfarm_image::Image> {
        kfarm_image::unpack(kfarm_image::embedded(&self.read(object)).unwrap()).unwrap()
    }

    /// Makes a fault of renaming: in the object's images, the symbols that have `part` in their
    /// name get another name.
    pub fn misname(&self, object: &str, part: &str) {
        let mut images = self.images(object);
        for image in &mut images {
            image.bytes =
                kfarm_image::rename(&image.bytes, |name| name.replace(part, "misnamed_l1"))
                    .unwrap();
        }
        self.write("package", kfarm_image::pack(&images));
        self.run(&format!(
            "objcopy --update-section .llvm.offloading=package {object}"
        ));
    }

    /// For each image, the symbols that it defines.
    pub fn definitions(&self, object: &str) -> Vec<BTreeSet<String>> {
        let defined =
            |image: kfarm_image::Image| kfarm_image::symbols(&image.bytes).unwrap().defined;
        self.images(object)
            .into_iter()
            .map(|image| defined(image).into_iter().collect())
            .collect()
    }

    /// For each image that has kernels, their names without the file's id.
    pub fn kernels(&self, object: &str) -> Vec<Vec<String>> {
        let kernels = |symbols: BTreeSet<String>| {
            symbols
                .iter()
                .filter_map(|name| short_kernel_name(name))
                .collect()
        };
        self.definitions(object)
            .into_iter()
            .map(kernels)
            .filter(|kernels: &Vec<_>| !kernels.is_empty())
            .collect()
    }

    #[track_caller]
    pub fn wait_for(&self, name: &str) {
        wait_until(name, || {
            fs::metadata(self.path(name)).is_ok_and(|file| file.len() > 0)
        });
    }
}

/// `main_l4` for `__omp_offloading_1_2_main_l4`.
pub fn short_kernel_name(symbol: &str) -> Option<String> {
    let name = symbol
        .strip_prefix("__omp_offloading_")?
        .splitn(3, '_')
        .nth(2)?;
    if name.ends_with(|last: char| last.is_ascii_digit()) {
        Some(name.to_owned())
    } else {
        None
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "gave up waiting for {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}
