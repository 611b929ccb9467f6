//! The cache gives the right bytes or none, and never fails a build.

use crate::sandbox::Sandbox;
use crate::thorough::cases;
use std::fs;

const COMPILE: &str = "kfarm clang $GPU -O2 -c two-kernels.c";

fn built() -> (Sandbox, Vec<u8>) {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.run(COMPILE);
    assert_eq!(sandbox.take_ptx().len(), 2);
    let object = sandbox.read("two-kernels.o");
    (sandbox, object)
}

/// How often a command ran ptxas.
fn misses(sandbox: &Sandbox, command: &str) -> usize {
    sandbox.run(command);
    sandbox.take_ptx().len()
}

#[test]
fn a_damaged_entry_is_a_miss_and_is_mended() {
    let (sandbox, object) = built();
    let damages: [fn(&mut Vec<u8>); 3] = [
        Vec::clear,
        |entry| entry.truncate(entry.len() / 2),
        |entry| {
            let middle = entry.len() / 2;
            // An entry that no compile has needed since is still empty.
            if let Some(byte) = entry.get_mut(middle) {
                *byte ^= 0x55;
            }
        },
    ];
    for (area, damage) in ["blobs", "results", ""]
        .into_iter()
        .flat_map(|area| damages.map(|damage| (area, damage)))
    {
        for path in sandbox.files(&format!("cache/v1/{area}")) {
            let mut entry = fs::read(&path).unwrap();
            damage(&mut entry);
            fs::write(path, entry).unwrap();
        }
        // The manifest needs no result, and would hide their loss.
        let compile = format!("KFARM_MANIFEST={} {COMPILE}", u8::from(area != "results"));
        let hits = sandbox.stats()["source_hits"].take();
        // A small piece is in its result, and needs no blob.
        assert_eq!(
            misses(&sandbox, &compile),
            if area == "blobs" { 0 } else { 2 },
            "{area}"
        );
        assert_eq!(sandbox.stats()["source_hits"], hits, "{area}");
        assert_eq!(misses(&sandbox, &compile), 0, "{area}");
        assert!(sandbox.read("two-kernels.o") == object);
    }
}

#[test]
fn a_sound_entry_under_another_name_is_a_miss() {
    let (sandbox, object) = built();
    for area in ["blobs", "results"] {
        let paths = sandbox.files(&format!("cache/v1/{area}"));
        let entries: Vec<_> = paths.iter().map(|path| fs::read(path).unwrap()).collect();
        for (path, entry) in paths.iter().zip(entries.iter().cycle().skip(1)) {
            fs::write(path, entry).unwrap();
        }
        assert_eq!(
            misses(
                &sandbox,
                &format!("KFARM_MANIFEST={} {COMPILE}", u8::from(area != "results"))
            ),
            if area == "blobs" { 0 } else { 2 }
        );
        assert_eq!(sandbox.stats()["source_hits"], 0);
        assert!(sandbox.read("two-kernels.o") == object);
    }
}

#[test]
fn a_cache_that_cannot_be_written_never_fails_a_build() {
    let (sandbox, object) = built();
    // Root ignores permissions, so these fail in other ways: no folder can be made, and every write
    // finds no space.
    sandbox.run("mkdir -p full/v1; cd full; ln -s /dev/full v1/blobs; ln -s /dev/full stats.lock");
    for settings in [
        "KFARM_DIR=/proc/kfarm",
        "KFARM_DIR=two-kernels.c",
        "KFARM_DIR=full",
        "KFARM_DIR=",
    ] {
        let ran = sandbox.try_run(&format!("rm two-kernels.o; {settings} {COMPILE}"));
        assert_eq!((ran.status, ran.stderr.as_str()), (0, ""), "{settings}");
        assert!(sandbox.read("two-kernels.o") == object);
    }
}

#[test]
fn the_default_folder_is_the_xdg_cache() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    sandbox.run(&format!("KFARM_DIR= XDG_CACHE_HOME=$SANDBOX/xdg {COMPILE}"));
    assert_eq!(sandbox.files("xdg/kfarm/v1/results").len(), 3);
}

#[test]
fn many_launchers_share_one_cache() {
    let (sandbox, object) = built();
    sandbox.run(&format!(
        "rm -r cache; seq 12 | KFARM_SLOTS=6 xargs -P 12 -I @@ {COMPILE} -o @@.o"
    ));
    assert!((1..=12).all(|number| sandbox.read(&format!("{number}.o")) == object));
    assert_eq!(
        (
            sandbox.stats()["compiles"].as_u64(),
            sandbox.files("cache/v1/results").len()
        ),
        (Some(12), 3)
    );
}

#[test]
fn flags_count_only_where_they_can_change_the_code() {
    let (sandbox, _) = built();
    assert_eq!(
        misses(
            &sandbox,
            &format!("{COMPILE} -DUNUSED -Iinclude -MD -fcolor-diagnostics -o other.o")
        ),
        0
    );
    for flags in [
        "-O1",
        "-ffp-contract=fast",
        "-Xcuda-ptxas -maxrregcount=32",
        "-fopenmp-assume-no-thread-state",
    ] {
        assert_eq!(
            misses(&sandbox, &format!("{COMPILE} {flags}")),
            2,
            "{flags}"
        );
    }
}

#[test]
fn tools_count_by_their_contents_and_not_their_paths() {
    let (sandbox, _) = built();
    assert_eq!(
        misses(
            &sandbox,
            &format!("cp ptxas moved; {COMPILE} --ptxas-path=./moved")
        ),
        0
    );
    assert_eq!(
        misses(&sandbox, &format!("echo '# changed' >> ptxas; {COMPILE}")),
        2
    );

    let runtime = "--libomptarget-nvptx-bc-path=runtime.bc";
    assert_eq!(
        misses(
            &sandbox,
            &format!(
                "cp $LIBRARY_PATH/libomptarget-nvptx-sm_80.bc runtime.bc; {COMPILE} {runtime}"
            )
        ),
        0
    );
    assert_eq!(
        misses(
            &sandbox,
            &format!(
                "opt -passes=strip-dead-prototypes runtime.bc -o runtime.bc; {COMPILE} {runtime}"
            )
        ),
        2
    );
}

#[test]
fn a_library_of_clangs_that_is_replaced_in_place_is_noticed() {
    let (sandbox, _) = built();
    let compile = format!("LD_LIBRARY_PATH=$SANDBOX/lib:$LD_LIBRARY_PATH {COMPILE}");
    // The wait lets the copy grow old enough for its digest to be remembered.
    assert_eq!(
        misses(
            &sandbox,
            &format!("mkdir lib; cp -L $LIBRARY_PATH/libclang-cpp.so.* lib; sleep 3.1; {compile}")
        ),
        0
    );
    let change = "for file in lib/*; do touch -r $file time; printf x | dd of=$file bs=1 seek=$(($(stat -c %s $file) - 1)) \
                  conv=notrunc; touch -r time $file; done";
    assert_eq!(misses(&sandbox, &format!("{change}; {compile}")), 2);
}

#[test]
fn an_edit_that_only_the_device_sees_is_noticed() {
    let sandbox = Sandbox::with("tests/inputs/two-kernels.c");
    let head = "#ifdef __NVPTX__\n#include \"gpu.h\"\n#else\n#define VALUE 1\n#endif\n";
    sandbox.write(
        "two-kernels.c",
        head.to_owned() + &sandbox.text("two-kernels.c").replace("a = 1", "a = VALUE"),
    );
    assert_eq!(
        misses(
            &sandbox,
            &format!("echo '#define VALUE 4711' > gpu.h; {COMPILE}")
        ),
        2
    );
    sandbox.run(&format!("echo '#define VALUE 4712' > gpu.h; {COMPILE}"));
    assert!(matches!(&sandbox.take_ptx()[..], [ptx] if ptx.contains("4712")));
}

/// Stock clang's own PTX differs from run to run at `-O0`.
#[test]
fn cold_builds_give_the_same_bytes_at_every_level() {
    let sandbox = Sandbox::with("tests/programs/constant-address");
    for flags in cases(
        ["$GPU -O0 -g", "$GPU -O2 -g", "$CPU -O2"],
        ["$GPU -O0", "$CPU -O0 -g"],
    ) {
        let sums = sandbox.run(&format!(
            "for _ in 1 2 3; do KFARM_DIR= kfarm clang++ {flags} -c main.cpp; md5sum main.o; done | uniq"
        ));
        assert_eq!(sums.lines().count(), 1, "{flags}");
    }
}
