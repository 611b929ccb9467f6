//! Slots, limits and signals.

use crate::sandbox::{Sandbox, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use std::os::unix::process::ExitStatusExt;

/// Makes ptxas start a child and hang, after both wrote down their ids.
const HANG: &str = "sleep 300 & echo $$ $! >> $SANDBOX/pids; wait";

/// Logs how many ptxas are running, and lingers so that they can overlap.
const COUNT: &str = "touch $SANDBOX/running/$$; sleep 0.3; ls $SANDBOX/running | wc -l >> $SANDBOX/counts; rm $SANDBOX/running/$$";

fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z"))
}

fn with_kernels(count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    let kernels: String = (0..count)
        .map(|n| format!("#pragma omp target map(a)\n  a = a * {n} + SALT;\n"))
        .collect();
    sandbox.write(
        "a.c",
        format!("int f(int a) {{\n{kernels}  return a;\n}}\n"),
    );
    sandbox
}

fn most_at_once(sandbox: &Sandbox, script: &str) -> usize {
    sandbox.write("before-ptxas", COUNT);
    sandbox.run(&format!(
        "rm -rf running counts cache; mkdir running; {script}"
    ));
    sandbox
        .text("counts")
        .lines()
        .map(|count| count.parse().unwrap())
        .max()
        .unwrap()
}

#[test]
fn tools_get_heap_settings_unless_the_user_has_some() {
    let sandbox = with_kernels(1);
    sandbox.write("before-ptxas", "echo \"$GLIBC_TUNABLES\" >> $SANDBOX/seen");
    let compile = "kfarm clang $GPU -O1 -c a.c";
    sandbox.run(&format!(
        "{compile} -DSALT=1; GLIBC_TUNABLES=glibc.malloc.perturb=0 {compile} -DSALT=2"
    ));
    let seen = sandbox.text("seen");
    assert!(
        seen.starts_with("glibc.malloc.hugetlb=1:") && seen.ends_with("\nglibc.malloc.perturb=0\n"),
        "{seen}"
    );
}

#[test]
fn pieces_run_at_the_same_time() {
    let sandbox = with_kernels(3);
    let meet =
        "touch $SANDBOX/met.$$; until [ $(ls $SANDBOX/met.* | wc -l) = 3 ]; do sleep 0.01; done";
    sandbox.write("before-ptxas", meet);
    sandbox.run("KFARM_SLOTS=200 KFARM_TIME_LIMIT=60 kfarm clang $GPU -O1 -DSALT=1 -c a.c");
    assert_eq!(sandbox.take_ptx().len(), 3);
}

#[test]
fn launchers_share_the_slots() {
    let sandbox = with_kernels(3);
    let four = "seq 4 | xargs -P 4 -I @@ kfarm clang $GPU -O1 -DSALT=@@ -c a.c -o @@.o";
    assert!(most_at_once(&sandbox, &format!("export KFARM_SLOTS=2; {four}")) <= 2);
    let core = "$(grep Cpus_allowed_list /proc/self/status | grep -o '[0-9]*$')";
    assert_eq!(
        most_at_once(&sandbox, &format!("taskset -cp {core} $$; {four}")),
        1
    );
}

#[test]
fn makes_jobserver_bounds_the_tools_and_gets_its_tokens_back() {
    let sandbox = with_kernels(6);
    sandbox.write(
        "Makefile",
        "a.o:\n\t+kfarm clang $(GPU) -O1 -DSALT=1 -c a.c\n",
    );
    assert_eq!(
        most_at_once(&sandbox, "KFARM_SLOTS=200 make -j2 2> errors"),
        2
    );
    // Make complains here if a token is missing at the end.
    assert_eq!(sandbox.text("errors"), "");
    sandbox.run("MAKEFLAGS='-j4 --jobserver-auth=3,4' kfarm clang $GPU -DSALT=2 -c a.c");
}

#[test]
fn a_signal_leaves_no_process_and_no_file() {
    let cases = [
        (Signal::INT, ""),
        (Signal::TERM, ""),
        (Signal::HUP, ""),
        (Signal::INT, "-fstack-size-section -Rpass=none"),
    ];
    for (signal, falls_back) in cases {
        let sandbox = with_kernels(2);
        sandbox.write("before-ptxas", HANG);
        let script = format!(
            "mkdir out; KFARM_STRICT=0 exec kfarm clang $GPU -DSALT=1 {falls_back} -MD -c a.c -o out/a.o"
        );
        let mut launcher = sandbox.command(&script).spawn().unwrap();
        sandbox.wait_for("pids");
        kill_process(Pid::from_child(&launcher), signal).unwrap();
        assert_eq!(launcher.wait().unwrap().signal(), Some(signal.as_raw()));
        assert!(!sandbox.text("pids").split_whitespace().any(is_alive));
        assert_eq!(std::fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
        assert!(
            sandbox
                .files("out")
                .iter()
                .all(|file| !falls_back.is_empty() && file.ends_with("a.d"))
        );
    }
}

#[test]
fn tools_die_with_a_launcher_that_is_killed_outright() {
    let sandbox = with_kernels(1);
    sandbox.write("before-ptxas", "echo $$ > $SANDBOX/pids; exec sleep 600");
    let mut launcher = sandbox
        .command("exec kfarm clang $GPU -DSALT=1 -c a.c")
        .spawn()
        .unwrap();
    sandbox.wait_for("pids");
    launcher.kill().unwrap();
    launcher.wait().unwrap();
    wait_until("ptxas to die", || !is_alive(sandbox.text("pids").trim()));
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let sandbox = with_kernels(1);
    sandbox.write("before-ptxas", "kill -HUP $PPID; sleep 0.2");
    sandbox.run("nohup kfarm clang $GPU -DSALT=1 -c a.c");
    assert!(sandbox.path("a.o").exists());
}

#[test]
fn a_tool_that_hangs_is_stopped_at_the_time_limit() {
    let sandbox = with_kernels(1);
    sandbox.write("before-ptxas", HANG);
    let ran =
        sandbox.try_run("KFARM_STRICT=0 KFARM_TIME_LIMIT=5s kfarm clang $GPU -DSALT=1 -c a.c");
    assert!(ran.status == 1 && !sandbox.text("pids").split_whitespace().any(is_alive));
    insta::assert_snapshot!(ran.stderr, @r"
    a.c:2:1: error: ptxas ran past the time limit of 5s
        2 | #pragma omp target map(a)
          | ^
    a.c:2:1: note: in the kernel in 'f'
    a.c:2:1: note: raise KFARM_TIME_LIMIT, or make the kernel smaller, as with less unrolling and inlining
    ");
}

#[test]
fn a_compiler_that_eats_memory_is_stopped_at_the_limit() {
    let sandbox = Sandbox::with("tests/crashes/omp-self-referential-global.cpp");
    let ran =
        sandbox.try_run("KFARM_STRICT=0 KFARM_MEMORY_LIMIT=600M kfarm clang++ $GPU -c omp-self-referential-global.cpp");
    assert_eq!(ran.status, 1);
    insta::assert_snapshot!(ran.stderr, @r"
    omp-self-referential-global.cpp: error: the host frontend ran out of memory under a limit of 600 MiB
    omp-self-referential-global.cpp: note: raise KFARM_MEMORY_LIMIT to allow more
    ");
}

#[test]
fn a_bad_setting_stops_the_compile() {
    let sandbox = with_kernels(1);
    let ran = sandbox.try_run("KFARM_SLOTS=many kfarm clang $GPU -DSALT=1 -c a.c");
    assert_eq!(
        (ran.status, ran.stderr.as_str()),
        (
            2,
            "kfarm: error: KFARM_SLOTS is \"many\", which is not a number from 1 to 4096\n"
        )
    );
}

#[test]
fn other_users_cannot_read_the_temporary_files() {
    let sandbox = with_kernels(1);
    sandbox.write(
        "before-ptxas",
        "stat -c %a $SANDBOX/tmp/kfarm-* > $SANDBOX/mode",
    );
    assert_eq!(
        sandbox.run("kfarm clang $GPU -DSALT=1 -c a.c; cat mode"),
        "700\n"
    );
}

#[test]
fn a_killed_launchers_folder_is_swept_and_a_running_ones_is_not() {
    let sandbox = with_kernels(1);
    sandbox.write("before-ptxas", "echo $$ > $SANDBOX/pids; exec sleep 300");
    sandbox.write("plain.c", "int a = N;\n");
    sandbox.write("tmp/kfarm-notes/mine", "a folder of the user's");
    for sweeper in ["kfarm gc", "kfarm clang -DN=$RANDOM -c plain.c"] {
        sandbox.write("pids", "");
        let mut launcher = sandbox
            .command("exec kfarm clang $GPU -O1 -DSALT=1 -c a.c")
            .spawn()
            .unwrap();
        sandbox.wait_for("pids");
        let count = format!("{sweeper} > /dev/null; ls tmp | wc -l");
        assert_eq!(sandbox.run(&count), "2\n");

        launcher.kill().unwrap();
        launcher.wait().unwrap();
        assert_eq!(sandbox.run("ls tmp | wc -l"), "2\n");
        assert_eq!(sandbox.run(&count), "1\n", "{sweeper}");
        assert!(sandbox.path("tmp/kfarm-notes/mine").exists());
    }
}

#[test]
fn a_program_that_is_no_compiler_runs_once_whatever_its_flags() {
    let sandbox = Sandbox::new();
    sandbox.write_script("tool", "#!/bin/sh\necho \"$*\" >> runs\n");
    for flags in [
        "--config x",
        "--config=x",
        "-o a.out --config x",
        "x.o --config x",
        "a.c --config=runs",
        "a.c @missing",
    ] {
        sandbox.run(&format!("rm -f runs; kfarm ./tool {flags}"));
        assert_eq!(sandbox.text("runs"), format!("{flags}\n"));
    }
}

#[test]
fn a_wrapper_of_any_name_may_take_its_offload_flags_from_a_configuration_file() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.write_script("tool", "#!/bin/sh\nexec clang \"$@\"\n");
    sandbox.run("echo $BARE_GPU > gpu.cfg; kfarm ./tool --config ./gpu.cfg -c two-kernels.c");
    assert_eq!(sandbox.stats()["kernels"], 2);
}

#[test]
fn a_stopped_launcher_holds_up_no_other_and_the_doctor_names_it() {
    let sandbox = with_kernels(1);
    sandbox.write("before-ptxas", HANG);
    let compile = "export KFARM_SLOTS=1; exec kfarm clang -O1 -DSALT=1 -c a.c";
    // Other tests' launchers would use the spare slot too, so these have their own `/dev/shm`.
    let script = format!(
        "mount -t tmpfs none /dev/shm; ({compile} $GPU) & stopped=$!
         trap 'kill $stopped; kill -CONT $stopped' EXIT
         until [ -s pids ]; do sleep 0.01; done; kill -STOP $stopped
         timeout 60 bash -c '{compile} $BARE_GPU'
         test -s a.o; echo $stopped; kfarm doctor no-compiler || true"
    );
    sandbox.write("script", script);
    let said = sandbox.run("unshare -rm bash -e script");
    let stopped = said.lines().next().unwrap();
    assert!(
        said.contains(&format!("spare ones: process {stopped}\n")),
        "{said}"
    );
}
