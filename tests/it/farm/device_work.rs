//! Repairs, errors, `kfarm codegen` and device LTO on confined agents, with nothing compiled on the
//! client.

use super::site::Site;
use crate::toolchain::repository;

#[test]
fn they_give_what_they_give_without_a_farm() {
    let site = Site::new();
    let _farm = (
        site.coordinator(""),
        site.agent_with("one", "", "--cuda $CUDA --share ."),
    );
    site.run(&format!(
        "cp {}/{{omp-fence.cpp,fence-scopes.ll}} .; sleep 0.05",
        repository("tests/crashes").display()
    ));
    let commands = [
        "kfarm clang++ $BARE_GPU -O2 -c omp-fence.cpp -o out",
        "KFARM_REPAIR=0 kfarm clang++ $BARE_GPU -O2 -c omp-fence.cpp -o out",
        "kfarm codegen fence-scopes.ll --arch sm_70 --cuda $CUDA -o out",
        "kfarm clang++ $BARE_GPU -O2 -foffload-lto -c omp-fence.cpp; kfarm clang++ $BARE_GPU -O2 -foffload-lto omp-fence.o
        kfarm kernels a.out | awk '{ $7 = 0; print }' >out",
    ];
    for command in commands {
        let [alone, on_farm] =
            ["export KFARM_DIR=alone".to_owned(), site.as_client()].map(|before| {
                let ran = site.try_run(&format!(
                    "{before}\nrm -f out; kfarm stats --reset >/dev/null; {command}"
                ));
                (ran.status, ran.stderr, std::fs::read(site.path("out")).ok())
            });
        assert!(
            alone == on_farm && alone.1.contains("the kernel"),
            "{command}: {}\n{}",
            alone.1,
            on_farm.1
        );
        assert!(site.stats()["farm_jobs"].as_u64() > Some(0), "{command}");
    }
    assert_eq!(site.stats()["lto_links"], 1);

    let amd = "kfarm clang $AMD -O2 -c two-kernels.c; kfarm stats --reset; kfarm clang $AMD -O2 two-kernels.o -o";
    site.run(&format!(
        "(export KFARM_DIR=alone; {amd} local); {}{amd} remote; cmp local remote",
        site.as_client()
    ));
    assert_eq!(site.stats()["farm_jobs"], 2);
}
