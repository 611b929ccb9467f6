//! The agent's check through the CUDA driver. The driver here is a stand-in, which is compiled
//! against the real `cuda.h`. It shows that the calls are made as that header declares them, and
//! not that a GPU accepts them.

use super::site::Site;
use crate::toolchain::repository;

/// The first kernel's piece needs nothing from the link, and the second's does.
const SOURCE: &str = "int other(void);\nvoid f(int *a) {\n\
    #pragma omp target teams distribute parallel for map(a[0 : 9])\n  for (int i = 0; i < 9; ++i) a[i] = i;\n\
    #pragma omp target map(a[0 : 1])\n  *a = other();\n}\n";

fn compile(site: &Site, flags: &str) -> crate::sandbox::Ran {
    site.write("a.c", SOURCE);
    site.try_run(&format!(
        "{}kfarm clang $GPU {flags} -c a.c",
        site.as_client()
    ))
}

fn with_driver(site: &Site, settings: &str) -> super::servers::Process {
    site.run(&format!(
        "mkdir -p driver; clang -shared -fPIC -Wall -Werror -I$CUDA/include {} -o driver/libcuda.so.1",
        repository("tests/inputs/cuda-driver.c").display()
    ));
    site.agent_with(
        "one",
        &format!("env LD_LIBRARY_PATH=$SANDBOX/driver:$LD_LIBRARY_PATH {settings}"),
        "--cuda cuda --slots 1",
    )
}

#[test]
fn a_piece_that_fits_the_gpu_and_needs_no_link_is_loaded() {
    let site = Site::new();
    let _farm = (site.coordinator(""), with_driver(&site, ""));
    assert_eq!(site.status()["agents"][0]["gpu"], "sm_90");
    assert_eq!(compile(&site, "-O2 --offload-arch=sm_90").status, 0);
    assert_eq!(
        [
            &site.stats()["pieces_checked_on_gpu"],
            &site.stats()["pieces"]
        ],
        [1, 4]
    );
    // Under a name such as the launcher will give it, and with a context for no longer than that
    // takes.
    assert_eq!(
        site.text("driver.log"),
        "retain link load __omp_offloading_00000000_00000000_trial_l0_ unload release\n"
    );
}

#[test]
fn a_driver_that_cannot_load_does_not_fail_the_job_and_a_missing_kernel_does() {
    let site = Site::new();
    let _coordinator = site.coordinator("");
    let agent = with_driver(&site, "FAIL=load");
    assert_eq!(compile(&site, "-O2 --offload-arch=sm_90").status, 0);
    assert!(
        site.stats()["pieces_checked_on_gpu"] == 0
            && agent.log().contains("cuModuleLoadData returned 2")
    );
    assert_eq!(site.text("driver.log"), "retain link load  release\n");
    drop(agent);
    let _agent = with_driver(&site, "FAIL=lookup");
    let ran = compile(&site, "-O3 --offload-arch=sm_90");
    assert!(
        ran.status == 1
            && ran
                .stderr
                .contains("the CUDA driver does not find a kernel"),
        "{ran:?}"
    );
}
