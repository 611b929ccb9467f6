//! Two users with nothing in common but their tools: each has a checkout, a home, a cache and variables of their own.

use crate::sandbox::{Ran, Sandbox};
use crate::toolchain::from_conda;
use serde_json::Value;

pub const FILES: u64 = 7;
pub const ONE_FILE: &str = "make -s c.o";

pub fn mixed_project() -> Sandbox {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.run("id -u"),
        "0\n",
        "this test plays two users: run it as root, or under `unshare --map-auto -r`"
    );
    let project = crate::toolchain::repository("tests/inputs/mixed");
    sandbox.run(&format!(r#"chmod 755 .; cp -r {project:?} project; install -D -m 755 "$(command -v kfarm)" bin/kfarm"#));
    sandbox
}

/// Runs a script in the checkout of `ci`, whose home is closed to others, or of another user.
pub fn try_as(sandbox: &Sandbox, user: &str, variables: &str, script: &str) -> Ran {
    let (id, checkout, locale) = if user == "ci" {
        (0, "work", "C.UTF-8")
    } else {
        (5001, "src/code", "C")
    };
    let nvcc = from_conda("nvcc", "cuda-nvcc-impl");
    sandbox.write("script.sh", script);
    sandbox.try_run(&format!(
        r#"export HOME=$PWD/home-of-{user}
        if [ ! -e $HOME ]; then
            mkdir -p $HOME/{{{checkout},bin,lib,tmp}}; cp project/* $HOME/{checkout}; chown -R {id} $HOME; chmod 700 $HOME
        fi
        export PATH=$HOME/bin:$PWD/bin:$PATH LD_LIBRARY_PATH=$HOME/lib:$LD_LIBRARY_PATH TMPDIR=$HOME/tmp USER={user} LANG={locale}
        cd $HOME/{checkout}; unset KFARM_DIR
        export L=kfarm NVCC={nvcc:?} KFARM_BASE_DIR=$PWD {variables}
        setpriv --reuid {id} --regid {id} --clear-groups bash -e $SANDBOX/script.sh"#
    ))
}

/// Returns the statistics of a script that must succeed without a word.
#[track_caller]
pub fn run_as(sandbox: &Sandbox, user: &str, variables: &str, script: &str) -> Value {
    let ran = try_as(
        sandbox,
        user,
        variables,
        &format!("kfarm stats --reset >/dev/null\n{script}\nkfarm stats --json"),
    );
    assert!(ran.status == 0 && ran.stderr.is_empty(), "{ran:?}");
    serde_json::from_str(&ran.stdout).unwrap()
}

/// `ci` builds with the first variables, and a new user must then hit with the second.
#[track_caller]
pub fn check_sharing(
    sandbox: &Sandbox,
    of_ci: &str,
    of_user: &str,
    make: &str,
    files: u64,
) -> Value {
    let filled = run_as(sandbox, "ci", of_ci, make);
    assert_eq!(filled["file_misses"], files, "{filled}");
    let taken = run_as(sandbox, "dev", of_user, make);
    assert!(
        taken["remote_hits"] == files && taken["file_misses"] == 0 && taken["remote_writes"] == 0,
        "{taken}"
    );
    sandbox.run("cd home-of-ci/work; for object in *.o; do cmp $object ../../home-of-dev/src/code/$object; done");
    taken
}
