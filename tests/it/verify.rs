//! `kfarm verify`

use crate::sandbox::Sandbox;

#[test]
fn it_passes_where_the_two_agree_and_writes_nothing() {
    let sandbox = Sandbox::with("tests/inputs/floating-point.cpp");
    let report =
        sandbox.run("kfarm verify -- clang++ $GPU -O2 -DMODE=parallel -MD -c floating-point.cpp");
    assert!(
        !sandbox.path("floating-point.o").exists() && !sandbox.path("floating-point.d").exists()
    );
    insta::assert_snapshot!(report);
}

#[test]
fn it_fails_where_they_differ() {
    let sandbox = Sandbox::with("tests/inputs/floating-point.cpp");
    // The known difference: beside kernels of another mode, stock hoists less out of a loop.
    let fast =
        sandbox.try_run("kfarm verify clang++ $GPU -O2 -DMODE= -ffast-math -c floating-point.cpp");
    assert!(
        fast.status == 1 && fast.stdout.contains("only kfarm has rcp."),
        "{fast:?}"
    );

    sandbox.write(
        "before-ptxas",
        "! grep -q __kfarm_ $word || echo '.visible .global .u32 stray;' >>$word",
    );
    let stray = sandbox.try_run("kfarm verify clang++ $GPU -O1 -DMODE= -c floating-point.cpp");
    assert!(
        stray.status == 1 && stray.stdout.contains("only kfarm has sm_80 stray"),
        "{stray:?}"
    );
    assert!(
        sandbox
            .try_run("kfarm verify clang++ -c floating-point.cpp")
            .stderr
            .contains("nothing to compare")
    );
}
