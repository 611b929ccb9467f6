//! The cache folder's size limit, `kfarm gc`, and the read-only mode.

use crate::sandbox::Sandbox;

/// Each object is 300 KiB that cannot be compressed.
fn with_large_files(count: u64) -> Sandbox {
    let sandbox = Sandbox::new().without_cache();
    for number in 0..count {
        let mut random = fastrand::Rng::with_seed(number);
        let values: Vec<String> = (0..300 * 128)
            .map(|_| format!("{}u", random.u64(..)))
            .collect();
        sandbox.write(
            &format!("{number}.c"),
            format!("unsigned long data[] = {{{}}};\n", values.join(",")),
        );
    }
    sandbox.run("sleep 0.05");
    sandbox
}

fn held(sandbox: &Sandbox) -> u64 {
    sandbox
        .files("cache/v1")
        .iter()
        .map(|file| file.metadata().unwrap().len())
        .sum()
}

#[test]
fn the_cache_stays_within_its_size_and_keeps_what_is_used() {
    let sandbox = with_large_files(8);
    sandbox
        .run("export KFARM_MAX_SIZE=1500K; for n in 1 2 3 4 5 6 7; do kfarm clang -c 0.c; kfarm clang -c $n.c; done");
    assert!(
        (600 << 10..1500 << 10).contains(&held(&sandbox)),
        "{}",
        held(&sandbox)
    );
    assert_eq!(sandbox.stats()["plain_hits"], 6);
    sandbox.run("kfarm clang -c 1.c");
    assert_eq!(sandbox.stats()["plain_hits"], 6);

    assert!(
        sandbox
            .run("kfarm gc --max-size 500K")
            .starts_with("freed 1.")
            && held(&sandbox) < 500 << 10
    );
    sandbox.run("kfarm gc --all");
    assert!(sandbox.files("cache/v1").is_empty() && sandbox.stats()["plain_hits"] == 6);
}

#[test]
fn launchers_that_evict_each_others_entries_still_give_right_objects() {
    let sandbox = with_large_files(6);
    sandbox.run(
        "export KFARM_MAX_SIZE=1M; for n in 0 1 2 3 4 5; do clang -c $n.c -o $n.theirs; done
        for round in a b c; do for n in 0 1 2 3 4 5; do (kfarm clang -c $n.c -o $n$round.o && cmp $n$round.o $n.theirs) & jobs+=($!); done; done
        for job in ${jobs[@]}; do wait $job; done",
    );
    assert_eq!(
        sandbox
            .files("")
            .iter()
            .filter(|file| file.extension().is_some_and(|end| end == "o"))
            .count(),
        18
    );
}

#[test]
fn a_read_only_cache_gives_hits_and_is_not_touched() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c").without_cache();
    let compile = "kfarm clang $BARE_GPU -c two-kernels.c";
    let listing = "find cache -printf '%p %s %T@\\n' | sort";
    let before = sandbox.run(&format!("sleep 0.05; {compile}; {listing}"));
    let ran = sandbox.try_run(&format!(
        "export KFARM_READ_ONLY=1 KFARM_VERBOSE=1; {compile}; {compile} -O1; {listing}; kfarm gc"
    ));
    assert_eq!(ran.stdout, before);
    assert!(
        [
            "reused the object",
            "compiled 2 of 2 pieces",
            "the cache is read-only"
        ]
        .iter()
        .all(|part| ran.stderr.contains(part)),
        "{ran:?}"
    );
}

#[test]
fn the_cache_stays_within_its_number_of_files() {
    let sandbox = Sandbox::new().without_cache();
    sandbox.write("a.c", "int x = N;\n");
    sandbox.run(
        "sleep 0.05; for n in $(seq 8); do KFARM_MAX_FILES=20 kfarm clang -DN=$n -c a.c; done",
    );
    assert!((10..=20).contains(&sandbox.files("cache/v1").len()));
    assert!(
        sandbox
            .run("kfarm gc --max-files 10")
            .ends_with(" in 9 files\n")
    );
}

#[test]
fn a_hit_sets_no_time_and_takes_one_lock_and_a_piece_is_one_file() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c").without_cache();
    let compile = "kfarm clang $BARE_GPU -O2 -c two-kernels.c";
    let strace = crate::toolchain::tool("strace").display().to_string();
    let hit = || {
        sandbox.run(&format!(
            "{strace} -qq -f -o calls -e utimensat,flock {compile}"
        ));
        ["utimensat(", "flock("].map(|call| sandbox.text("calls").matches(call).count())
    };
    sandbox.run(&format!("sleep 0.05; {compile}; {compile}"));
    assert_eq!(hit(), [0, 1]);
    // The four blobs are the object, its facts, its identity and the driver's jobs.
    let files = ["results", "blobs"].map(|area| sandbox.files(&format!("cache/v1/{area}")).len());
    assert_eq!(files, [3, 4]);

    // Eviction must see a use that comes after its last look, and one after a long time.
    for event in [
        "kfarm gc; sleep 0.05",
        "rm cache/measured; find cache/v1 -type f -exec touch -d -2hours {} +",
    ] {
        sandbox.run(event);
        assert_eq!([hit()[0], hit()[0]], [7, 0], "{event}");
    }
}

#[test]
fn eviction_removes_only_kfarms_own_files() {
    let sandbox = Sandbox::new().without_cache();
    let own = [
        "cache/v1/notes.txt",
        "cache/v1/results/2024/run.csv",
        "cache/v1/results/ab/run-1",
    ];
    for file in own {
        sandbox.write(file, "the user's");
    }
    sandbox.run("echo 'int x;' > a.c; kfarm gcc -c a.c; kfarm gc --all");
    assert_eq!(
        sandbox.files("cache/v1"),
        own.map(|file| sandbox.path(file))
    );
}

#[test]
fn an_entry_that_cannot_be_removed_does_not_stop_eviction() {
    let sandbox = Sandbox::new().without_cache();
    // Not even root can remove a file that is a mount point.
    let ran = sandbox.try_run(
        r##"for n in $(seq 8); do echo "int x$n;" > a.c; kfarm clang -c a.c; done
        export stuck=$(find cache/v1/blobs -type f | sed -n 1p); touch -d 2020-01-01 $stuck
        unshare -rm sh -c 'mount --bind $stuck $stuck; kfarm gc --all'"##,
    );
    assert!(
        ran.stderr.contains("busy") && sandbox.files("cache/v1").len() == 1,
        "{ran:?}"
    );
}

/// Runs a script as another user of the group that may write to the cache.
const AS_USER: &str = r#"
    chmod 755 .; install -d -m 2775 -g 5000 cache; install -m 755 "$(command -v kfarm)" kfarm; install -d -m 1777 work
    as() { (cd work; TMPDIR=$PWD setpriv --reuid $1 --regid $1 --groups 5000 sh -c "PATH=..:/usr/bin; umask $2; $3"); }"#;

#[test]
fn a_users_umask_keeps_nothing_in_a_shared_cache_from_the_others() {
    let sandbox = Sandbox::new().without_cache();
    assert_eq!(
        sandbox.run("id -u"),
        "0\n",
        "this test plays two users: run it as root, or under `unshare --map-auto -r`"
    );
    let printed = sandbox.run(&format!(
        r#"{AS_USER}
        echo 'int x;' > work/a.c; chmod 644 work/a.c
        as 5001 077 'kfarm gcc -c a.c; rm a.o'; as 5002 022 'kfarm gcc -c a.c'
        as 5002 022 'kfarm stats' > /dev/null; as 5002 022 'kfarm gc --all' > /dev/null
        find cache/v1 -type f | wc -l; find cache -mindepth 1 -perm -o+r -user 5001 | wc -l"#
    ));
    assert_eq!(printed, "0\n0\n");
    assert_eq!(
        [
            &sandbox.stats()["plain_misses"],
            &sandbox.stats()["plain_hits"]
        ],
        [1, 1]
    );

    // An earlier release has left such a folder.
    sandbox.run(&format!(
        r#"{AS_USER}
        as 5002 022 'kfarm gcc -c a.c'; install -d -m 700 -o 5001 cache/v1/blobs/private
        as 5002 022 'kfarm stats; kfarm gc --all'"#
    ));
    assert!(sandbox.files("cache/v1").is_empty());
}
