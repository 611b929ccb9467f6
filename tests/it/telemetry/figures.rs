//! The figures of a build say what happened in it.

use super::{column, last_build};
use crate::farm::servers::Process;
use crate::sandbox::{Sandbox, wait_until};
use crate::toolchain::repository;
use rustix::process::Signal;
use serde_json::{Value, json};

fn seconds(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn waits_are_on_the_critical_path_and_are_no_saving() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c").without_cache();
    sandbox.write_script("slow-cc", "#!/bin/sh\nsleep 0.4\nexec gcc \"$@\"\n");
    sandbox.write("a.c", "int x = N;\n");
    sandbox.write(
        "build",
        "for n in 1 2 3; do kfarm ./slow-cc -DN=$n -c a.c -o $n.o & done
         kfarm clang $BARE_GPU -c two-kernels.c & wait; sleep 0.1",
    );
    let build = "sleep 0.05; KFARM_SLOTS=1 kfarm run sh build";
    sandbox.run(build);
    let first = last_build(&sandbox);
    let path: f64 = column(&first["path"], "seconds")
        .into_iter()
        .map(seconds)
        .sum();
    assert!(
        (path - seconds(&first["summary"]["seconds"])).abs() < 1e-4,
        "{first}"
    );
    let steps = column(&first["path"], "name");
    assert!(
        steps.contains(&&json!("build tool"))
            && steps
                .iter()
                .any(|step| step.as_str().unwrap().ends_with(" wait")),
        "{steps:?}"
    );
    let waiting = first["waiting"].as_array().unwrap();
    assert!(
        waiting.iter().any(|point| point[1].as_u64() >= Some(2)) && waiting.last().unwrap()[1] == 0
    );
    assert_eq!(first["advice"][0]["kind"], "slots", "{}", first["advice"]);

    sandbox.run(build);
    let jobs = first["jobs"].as_array().unwrap().iter();
    let work = jobs.filter(|job| !job["lane"].is_null());
    let worked: f64 = work
        .map(|job| seconds(&job["end"]) - seconds(&job["start"]))
        .sum();
    let stats = sandbox.stats();
    for saved in [
        &last_build(&sandbox)["summary"]["saved_seconds"],
        &stats["time_saved_seconds"],
    ] {
        assert!(
            (0.5 * worked..=worked).contains(&seconds(saved)),
            "{saved} of {worked}"
        );
    }
    assert_eq!([&stats["file_hits"], &stats["file_misses"]], [4, 4]);
    assert_eq!(stats["cache_files"], sandbox.files("cache/v1").len());
}

#[test]
fn a_first_build_saves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.run("for name in a b; do echo \"int $name;\" >$name.c; kfarm clang $BARE_GPU -O2 -c $name.c; done");
    let stats = sandbox.stats();
    assert_eq!(
        (&stats["piece_hits"], &stats["time_saved_seconds"]),
        (&json!(1), &json!(0.0))
    );
}

#[test]
fn a_kernel_is_compared_only_with_itself() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let compile = "kfarm clang $BARE_GPU -c two-kernels.c";
    let baselines = |command: &str| {
        sandbox.run(command);
        let build = last_build(&sandbox);
        Vec::from_iter(
            column(&build["kernels"], "previous")
                .iter()
                .map(|old| old["registers"].as_f64()),
        )
    };
    let twice = format!("kfarm run sh -c \"{compile} -O0; {compile} -O2\"");
    assert_eq!(baselines(&twice), [None; 4]);
    let registers = Vec::from_iter(
        column(&last_build(&sandbox)["kernels"], "registers")
            .iter()
            .map(|count| count.as_f64()),
    );
    assert_ne!(registers[0], registers[1]);
    assert_eq!(baselines(&twice), registers);
    assert_eq!(
        baselines(&format!(
            "mkdir other; cp two-kernels.c other; cd other; kfarm run {compile} -O0"
        )),
        [None; 2]
    );
}

const SHARED_AND_STACK: &str = "
#pragma omp declare target
__attribute__((noinline)) int pick(int n) { volatile int table[64]; table[n] = n; return table[n / 2]; }
#pragma omp end declare target
int main(int n, char **words) {
#pragma omp target teams distribute parallel for reduction(+ : n)
  for (int i = 0; i < 64; i++) n += pick(i);
  return n;
}";

#[test]
fn a_kernel_of_device_lto_is_listed_once_with_the_programs_figures() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", SHARED_AND_STACK);
    let clang = "kfarm clang $GPU -O2 -foffload-lto";
    for _ in ["cold", "cached"] {
        sandbox.run(&format!(
            "kfarm run sh -c \"{clang} -c a.c && {clang} a.o -o program\""
        ));
        let build = last_build(&sandbox);
        let linked = &sandbox.json("kfarm kernels --json program")["kernels"][0];
        assert_eq!(build["summary"]["kernels"], 1.0);
        for field in ["registers", "stack_bytes", "shared_bytes", "occupancy"] {
            assert_eq!(
                column(&build["kernels"], field),
                [seconds(&linked[field])],
                "{field}"
            );
        }
        assert!(seconds(&linked["stack_bytes"]) >= 256.0, "{linked}");
    }
}

#[test]
fn each_error_and_each_cached_repair_is_in_the_trace() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "undefined.c",
        "int lost(void); int main(void) { return lost(); }\n",
    );
    sandbox.write("wrong.c", "\nint x = ;\n");
    let fence = format!(
        "kfarm clang++ $BARE_GPU -O2 -c {}",
        repository("tests/crashes/omp-fence.cpp").display()
    );
    sandbox.run(&format!("gcc -c undefined.c; {fence}"));
    let cases = [
        ("kfarm gcc -c wrong.c", "wrong.c:2:9: error"),
        ("kfarm gcc wrong.c", "wrong.c:2:9: error"),
        (
            "kfarm gcc undefined.o -o program",
            "undefined reference to `lost'",
        ),
        (
            "kfarm clang $BARE_GPU -foffload-lto=thin -c wrong.c",
            "wrong.c:2:9: error",
        ),
        (&fence, "omp-fence.cpp:8"),
    ];
    for (command, words) in cases {
        let ran = sandbox.try_run(&format!("KFARM_STRICT=0 kfarm run {command}"));
        let file = &last_build(&sandbox)["files"][0];
        let traced = file["diagnostics"].as_str().unwrap_or_default();
        assert!(
            ran.stderr.contains(words) && traced.contains(words),
            "{command}: {file} {ran:?}"
        );
    }
    let file = &last_build(&sandbox)["files"][0];
    assert!(file["cache"] == "hit" && file["repairs"] != "", "{file}");
}

#[test]
fn a_running_build_says_what_runs_and_waits_and_ctrl_c_cancels_it() {
    for start in ["kfarm run sh -c 'trap \"exit 2\" INT; \"$@\"' -", ""] {
        let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
        sandbox.write("before-ptxas", "echo >$SANDBOX/held; exec sleep 30");
        let mut build = Process::start(
            &sandbox,
            &format!("KFARM_SLOTS=1 exec setsid {start} kfarm clang $GPU -O1 -c two-kernels.c"),
        );
        sandbox.wait_for("held");
        wait_until("a piece that runs and one that waits", || {
            if sandbox.json("kfarm trace list --json") == json!([]) {
                return false;
            }
            let now = last_build(&sandbox)["activities"].take();
            let pieces = now
                .as_array()
                .unwrap()
                .iter()
                .filter(|activity| activity["stage"] == "piece");
            let pieces =
                pieces.filter(|piece| piece["file"] == "two-kernels.c" && piece["kernel"] != "");
            pieces.map(|piece| &piece["waits_for"]).eq(["", "a slot"])
        });
        build.signal_group(Signal::INT);
        build.wait();
        let ended = last_build(&sandbox);
        assert_eq!(
            (&ended["summary"]["state"], &ended["activities"]),
            (&json!("cancelled"), &json!([])),
            "{start}"
        );
    }
}

#[test]
fn a_comparison_names_the_cause_of_a_miss_and_the_kernel_that_changed() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.c",
        "#include \"n.h\"\nvoid f(double *a) {\n#pragma omp target map(a[0:99])\n{ double x[N];\n\
         _Pragma(\"unroll\") for (int i = 0; i < N; i++) x[i] = ((volatile double *)a)[i];\n\
         _Pragma(\"unroll\") for (int i = 0; i < N; i++) ((volatile double *)a)[i] = x[N - 1 - i]; }\n}\n",
    );
    let build =
        |size| format!("echo '#define N {size}' >n.h; kfarm run kfarm clang $BARE_GPU -O2 -c a.c");
    sandbox.run(&format!("{}; kfarm kernels a.o --json >old.json", build(2)));
    assert!(
        sandbox
            .try_run("kfarm trace compare")
            .stderr
            .contains("no earlier one in its folder")
    );
    sandbox.run(&build(40));
    let text = sandbox.run("kfarm trace compare");
    for words in [
        "  a.c: miss in ",
        "\n    n.h changed\n",
        "  a.c:3 f on sm_80: registers ",
        "occupancy 64 -> ",
    ] {
        assert!(text.contains(words), "{words}: {text}");
    }
    let ids = sandbox.run("kfarm trace list | tail -2 | cut -c-6 | xargs");
    let backwards = sandbox.json(&format!("kfarm trace compare --json {ids}"));
    assert_eq!(backwards["kernels"][0]["after"]["occupancy"], 64.0);
    let on_path = column(&backwards["stages"], "on_path");
    let before: f64 = on_path.iter().map(|pair| seconds(&pair[0])).sum();
    assert!((before - seconds(&backwards["before"]["seconds"])).abs() < 1e-4);

    let check = sandbox.try_run("kfarm kernels a.o --baseline old.json");
    assert!(
        check.status == 1 && check.stderr.contains("occupancy 64 -> "),
        "{check:?}"
    );
}

#[test]
fn a_piece_names_the_file_that_has_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("kernel.h", SHARED_AND_STACK);
    sandbox.write("a.c", "#include \"kernel.h\"\n");
    for flags in ["-c", "-foffload-lto -o program"] {
        sandbox.run(&format!("kfarm run kfarm clang $GPU -O2 a.c {flags}"));
        let jobs = last_build(&sandbox)["jobs"].take();
        let mut pieces = jobs.as_array().unwrap().clone();
        pieces.retain(|job| job["line"].is_number());
        assert!(!pieces.is_empty(), "{jobs}");
        for piece in pieces {
            let file = piece["file"].as_str().unwrap();
            assert!(file.ends_with("kernel.h"), "{flags}: {piece}");
        }
    }
}
