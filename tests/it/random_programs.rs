//! Random programs print the same through kfarm as through stock clang.

use crate::generator;
use crate::sandbox::{Sandbox, short_kernel_name};
use crate::thorough::is_thorough;
use object::{Object, ObjectSection, ObjectSymbol};
use std::collections::BTreeMap;

/// `KFARM_TEST_SEEDS=100..400` searches further.
fn seeds() -> std::ops::Range<u64> {
    let usual = if is_thorough() { "0..16" } else { "0..8" };
    let range = std::env::var("KFARM_TEST_SEEDS").unwrap_or_else(|_| usual.into());
    let (first, end) = range
        .split_once("..")
        .expect("KFARM_TEST_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

fn write(sandbox: &Sandbox, seed: u64) {
    for (name, text) in generator::program(seed).iter() {
        sandbox.write(&format!("{seed}/{name}"), text);
    }
}

/// Every second seed. All programs share a cache, so a key that leaves something out shows too.
#[test]
fn results_match_on_the_cpu_target() {
    let sandbox = Sandbox::new();
    for seed in seeds().step_by(2) {
        write(&sandbox, seed);
        let flags = [
            "-O0",
            "-O2",
            "-O1 -g",
            "-O3 -ffunction-sections -fdata-sections",
        ][seed as usize / 2 % 4];
        let [ours, theirs] = ["kfarm", ""].map(|launcher| {
            sandbox.run(&format!(
                "cd {seed}; {launcher} clang++ $CPU {flags} *.cpp; ./a.out"
            ))
        });
        assert!(theirs.lines().count() >= 6);
        assert_eq!(ours, theirs, "seed {seed}");
    }
    let stats = sandbox.stats();
    assert_eq!(stats["whole_modules"], serde_json::json!({}));
    assert!(
        stats["pieces"].as_u64() > stats["compiles"].as_u64().map(|compiles| 2 * compiles),
        "{stats}"
    );
}

/// Every fourth seed, since a build for the GPU is slow. The right output is that of stock's build
/// for the CPU.
#[test]
fn results_match_on_the_simulator() {
    let sandbox = Sandbox::new();
    for seed in seeds().step_by(4) {
        write(&sandbox, seed);
        let flags = ["-O0", "-O2 -foffload-lto", "-O0 -foffload-lto", "-O2"][seed as usize / 4 % 4];
        let expected = sandbox.run(&format!("cd {seed}; clang++ $CPU *.cpp; ./a.out"));
        let ours = sandbox.run(&format!(
            "cd {seed}; kfarm clang++ $SIM {flags} *.cpp; simulate ./a.out"
        ));
        assert!(expected.lines().count() >= 6);
        assert_eq!(ours, expected, "seed {seed}");
    }
    let stats = sandbox.stats();
    assert!(
        stats["pieces"].as_u64() > stats["compiles"].as_u64().map(|compiles| 2 * compiles),
        "{stats}"
    );
}

/// The execution mode of each kernel in `a.o`, which is the third byte of the kernel's environment.
fn modes(sandbox: &Sandbox) -> BTreeMap<String, u8> {
    let mut modes = BTreeMap::new();
    for image in sandbox.images("a.o") {
        let file = object::File::parse(&image.bytes[..]).unwrap();
        for symbol in file.symbols() {
            if let Some(kernel) = symbol.name().unwrap().strip_suffix("_kernel_environment") {
                let section = file
                    .section_by_index(symbol.section_index().unwrap())
                    .unwrap();
                let mode = section.data().unwrap()[symbol.address() as usize + 2];
                modes.insert(short_kernel_name(kernel).unwrap(), mode);
            }
        }
    }
    modes
}

/// LLVM 19 has a race in the kernels that it turns into SPMD ones, so a piece must not be turned where
/// stock clang's module is not.
#[test]
fn each_kernel_has_the_mode_that_stock_gives_it() {
    let sandbox = Sandbox::new();
    let mut seen = Vec::new();
    for seed in seeds() {
        write(&sandbox, seed);
        let [ours, theirs] = ["kfarm", ""].map(|launcher| {
            sandbox.run(&format!(
                "{launcher} clang++ $BARE_GPU -O2 -c {seed}/part1.cpp -o a.o"
            ));
            modes(&sandbox)
        });
        assert_eq!(ours, theirs, "seed {seed}");
        seen.extend(theirs.into_values());
    }
    assert!([1, 2, 3].iter().all(|mode| seen.contains(mode)), "{seen:?}");
}
