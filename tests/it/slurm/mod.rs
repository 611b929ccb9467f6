//! `kfarm slurm`, with Slurm's own daemons.

mod cluster;

use crate::batch::write_database;
use crate::farm::servers::Process;
use crate::farm::site::{AGENT_TOKEN, COMPILE, Site};
use crate::sandbox::{Sandbox, wait_until};
use crate::toolchain::repository;
use cluster::Cluster;
use rustix::process::Signal;

const RUN: &str = "kfarm slurm run --host 127.0.0.1 --clang clang --cuda $SANDBOX/cuda";

/// Each ptxas notes Slurm's name for its node, or that it is no agent's.
fn site() -> Site {
    let site = Site::new();
    site.write(
        "before-ptxas",
        format!(
            "AGENT=${{SLURM_STEP_ID:+$AGENT}}$AGENT_OF_JOB\n{}",
            site.text("before-ptxas")
        ),
    );
    site
}

fn leftovers(site: &Site) -> String {
    site.run("ls cache/slurm; grep -als \"SANDBOX=$SANDBOX\" /proc/[0-9]*/environ | sed 's/environ/comm/' | xargs -r cat 2>&1 | grep -x kfarm || true")
}

#[test]
fn a_private_farm_builds_keeps_its_cache_and_leaves_nothing() {
    let site = site();
    let cluster = Cluster::start(&site);
    let look = "kfarm status --json >status.json; echo $KFARM_URL | cut -d: -f1; cd $(dirname $KFARM_TLS_CA); stat -c %a . *.token farm.*";
    site.write(
        "build",
        format!("{COMPILE}; {look}; cat *.token >>$SANDBOX/tokens; echo said >&2; exit 7"),
    );
    let run = || {
        site.try_run(&format!(
            "{}AGENT=node KFARM_MANIFEST=0 {RUN} --nodes 2 --cpus 2 --mem 1500 --time 5 -- sh -e build",
            Cluster::USE
        ))
    };
    let ran = run();
    assert_eq!(
        (ran.status, &*ran.stdout),
        (7, "https\n700\n600\n600\n600\n600\n"),
        "{ran:?}"
    );
    assert!(
        ran.stderr
            .ends_with("kfarm: 2 of 2 agents are up, with 4 slots\nsaid\n"),
        "{ran:?}"
    );
    assert!(site.read("two-kernels.o") == site.expected && site.stats()["farm_frontends"] == 1);
    assert_eq!(
        site.json("cat status.json")["agents"][1]["name"],
        "n2:slurm-1"
    );
    site.run("rm -r cache/v1");
    assert_eq!(
        (run().status, site.runs("node"), site.runs("client")),
        (7, 2, 0)
    );
    let tokens = site.text("tokens");
    assert!(tokens.len() == 192 && tokens[..96] != tokens[96..]);
    cluster.wait_until_empty();
    assert_eq!(leftovers(&site) + &site.run("ls tmp"), "");
}

#[test]
fn a_private_farms_agents_offer_the_compilers_on_the_path() {
    let site = site();
    let cluster = Cluster::start(&site);
    site.write("a.c", "int twice(int x) { return 2 * x; }\n");
    site.write("m.f90", "module m\ninteger :: n = 2\nend module\n");
    let build =
        "$K gcc -O2 -c a.c; $K gfortran -O2 -c m.f90; cksum a.o m.o m.mod; rm a.o m.o m.mod";
    site.write("build", build);
    assert_eq!(
        site.run(&format!("{}K=kfarm {RUN} -- sh -e build", Cluster::USE)),
        site.run("sh -e build")
    );
    let stats = site.stats();
    assert_eq!(stats["plain_compiles"], 2, "{stats}");
    cluster.wait_until_empty();
}

/// Several clusters need a database. So these commands show the real cluster only to those who ask
/// for `other`.
const ON_ANOTHER_CLUSTER: &str = r#"#!/bin/bash
real=$(PATH=${PATH#*:} command -v ${0##*/})
[ -z "$SLURM_JOB_ID" ] || exec $real "$@"
if [ ${0##*/} = sbatch ]; then
    echo "$(sed /--clusters=other/d | $real "$@");other"
elif [[ $* = *--clusters=other* ]]; then
    for word; do shift; [ "$word" = --clusters=other ] || set -- "$@" "$word"; done
    exec $real "$@"
fi
"#;

#[test]
fn a_job_is_followed_to_another_cluster_and_over_nfs_and_a_killed_ones_files_are_removed() {
    let site = site();
    let cluster = Cluster::start(&site);
    site.write_script("slurm/other", ON_ANOTHER_CLUSTER);
    site.run("mkdir bin; for name in sbatch squeue scancel; do ln slurm/other bin/$name; done");
    let killed = site.try_run(&format!(
        "{}{RUN} -- sh -c 'kill -KILL $PPID'",
        Cluster::USE
    ));
    assert!(
        killed.status == 1 && leftovers(&site).starts_with("farm-"),
        "{killed:?}"
    );

    // The command outlasts the time that kfarm gives a job that has left the queue.
    let said = site.run(&format!(
        "{}PATH=$PWD/bin:$PATH {} {RUN} --sbatch=--clusters=other -- sh -c 'sleep 6; echo done'",
        Cluster::USE,
        site.with_stale_misses("/slurm/")
    ));
    assert_eq!(said, "done\n");
    cluster.wait_until_empty();
    assert_eq!(leftovers(&site) + &site.run("ls tmp"), "");
}

#[test]
fn it_works_inside_salloc_and_sbatch() {
    let site = site();
    let cluster = Cluster::start(&site);
    write_database(&site, &["clang $GPU -O2 -c two-kernels.c"]);
    let ran = site.try_run(&format!(
        "{}AGENT=node salloc -N2 -n4 {RUN} -- sh -c 'kfarm submit . && srun -n1 -N1 true'",
        Cluster::USE
    ));
    assert!(
        ran.status == 0
            && ran.stderr.contains("2 of 2 agents are up, with 4 slots")
            && site.runs("node") == 2,
        "{ran:?}"
    );
    site.write(
        "build/build.ninja",
        "rule note\n  command = kfarm status >$out\nbuild status: note\n",
    );
    write_database(&site, &["clang $CPU -c two-kernels.c"]);
    site.run("mv compile_commands.json build; mkdir bin; printf '#!/bin/sh\\n[ $1 = slurm ] && shift 2 && set -- slurm run --host 127.0.0.1 \"$@\"; exec %s \"$@\"' $(command -v kfarm) >bin/kfarm; chmod +x bin/kfarm");
    cluster.ask(&format!(
        "PATH=$PWD/bin:$PATH sbatch --nodes=2 {} build",
        repository("deploy/slurm/build.sbatch").display()
    ));
    cluster.wait_until_empty();
    assert!(
        site.text("build/status")
            .contains("agents: 2, with 6 slots")
    );
}

#[test]
fn scancel_in_mid_build_or_a_signal_takes_it_all_down() {
    let site = site();
    let cluster = Cluster::start(&site);
    for by_scancel in [true, false] {
        let mut run = Process::start(
            &site,
            &format!(
                "{}AGENT=slow exec {RUN} --nodes 2 -- {COMPILE}",
                Cluster::USE
            ),
        );
        let job = run.wait_for("submitted Slurm job ");
        site.wait_for("held");
        if by_scancel {
            drop(cluster.ask(&format!("scancel {job}")))
        } else {
            run.signal(Signal::INT)
        }
        assert!(!run.wait().success());
        assert!(
            !by_scancel
                || run
                    .log()
                    .contains("ended before the command did: it was cancelled"),
            "{}",
            run.log()
        );
        cluster.wait_until_empty();
        assert_eq!(leftovers(&site), "");
        site.run("rm held; test ! -e two-kernels.o");
    }
    site.run(&format!("{}{RUN} -- {COMPILE}", Cluster::USE));
    assert!(site.read("two-kernels.o") == site.expected);
}

#[test]
fn values_stay_text_in_the_script_and_slurms_refusal_is_shown() {
    let site = site();
    let _cluster = Cluster::start(&site);
    let text = "a \"b\" \\ #c '$(touch x)' `touch x`; %j é";
    let script = format!(
        "{}{RUN} --sbatch \"--comment=$TEXT\" -- sh -c 'squeue -h -o %k; printf %s \"$0\"' \"$TEXT\n\"",
        Cluster::USE
    );
    let output = site
        .command(&script)
        .env("TEXT", text)
        .env("KFARM_DIR", site.path("c %j 'd'"))
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        format!("{text}\n{text}\n"),
        "{output:?}"
    );
    assert!(!site.path("x").exists());
    let refused = site.try_run(&format!(
        "{}{RUN} --partition nowhere -- true",
        Cluster::USE
    ));
    assert!(
        refused.status == 1 && refused.stderr.contains("invalid partition"),
        "{refused:?}"
    );
}

#[test]
fn a_dry_run_prints_the_script() {
    let sandbox = Sandbox::new();
    let commands = r#"kfarm --base-dir '/a b' slurm run --dry-run -N4 -p 'x "y"' -A '$(id)' -t 1:00:00 --gres gpu:4 -- ninja -j256 'a;b'
        kfarm --dir /c%d slurm agents --dry-run --coordinator https://farm.example:7420 -c 8 --share '/p q'
        kfarm slurm run --dry-run -p $'a\ntouch x' -- true 2>&1 || true"#;
    insta::assert_snapshot!(
        sandbox
            .run(commands)
            .replace(env!("CARGO_BIN_EXE_kfarm"), "kfarm")
    );
}

fn scaler(site: &Site, flags: &str) -> Process {
    let variables = format!(
        "{}{}export KFARM_AGENT_TOKEN={AGENT_TOKEN} AGENT_OF_JOB=slow;",
        Cluster::USE,
        site.as_client()
    );
    Process::start(
        site,
        &format!("{variables} exec kfarm slurm agents --every 200ms --cpus 1 {flags}"),
    )
}

#[test]
fn agents_grow_with_the_queue_hand_jobs_back_and_leave_when_idle() {
    let site = site();
    let cluster = Cluster::start(&site);
    let coordinator = site.coordinator("");
    let mut scaler = scaler(&site, "--max 2 --idle 3s --clang clang --cuda cuda");
    scaler.wait_for("keeping up to 2 jobs");
    assert_eq!(cluster.ask("squeue -h"), "");
    let kernel =
        |number| format!("void f{number}(int *a) {{\n#pragma omp target\n*a = {number};\n}}\n");
    site.write("many.c", (0..8).map(kernel).collect::<String>());
    let mut build = Process::start(
        &site,
        &(site.as_client() + "KFARM_PATIENCE=2m exec kfarm clang $GPU -c many.c"),
    );
    wait_until("two agents", || {
        site.status()["agents"].as_array().unwrap().len() == 2 && site.runs("slow") == 2
    });
    assert_eq!(
        (
            cluster.ask("squeue -h -o %T"),
            &site.status()["agents"][0]["slots"]
        ),
        ("RUNNING\nRUNNING\n".into(), &1.into())
    );

    cluster.ask("srun -p urgent -N2 --exclusive true");
    wait_until("the hand-back", || {
        coordinator
            .log()
            .matches("has handed its work back")
            .count()
            == 2
    });
    site.open_gate();
    build.succeeds();
    assert_eq!(site.runs("client"), 0);
    cluster.wait_until_empty();
    assert!(
        !scaler.has_ended() && coordinator.log().contains("has drained"),
        "{}",
        scaler.log()
    );
}

#[test]
fn the_script_for_one_agent_attaches_it() {
    let site = site();
    let cluster = Cluster::start(&site);
    let mut coordinator = site.coordinator("");
    let script = repository("deploy/slurm/agent.sbatch");
    cluster.ask(&format!(
        "{}KFARM_AGENT_TOKEN={AGENT_TOKEN} sbatch -c2 --mem=300 {} .",
        site.as_client(),
        script.display()
    ));
    assert_eq!(
        coordinator.wait_for(":slurm-1\" attached, "),
        "with 1 slots",
        "300 MiB holds one job"
    );
}

#[test]
fn agents_that_cannot_start_are_not_submitted_for_ever() {
    let site = site();
    let _running = (Cluster::start(&site), site.coordinator(""));
    let mut scaler = scaler(&site, "--clang /no/clang");
    let _build = site.start_build("KFARM_PATIENCE=2m");
    assert!(!scaler.wait().success());
    assert!(
        scaler.log().contains("3 agents in a row have failed")
            && scaler.log().contains("/no/clang could not be run"),
        "{}",
        scaler.log()
    );
}
