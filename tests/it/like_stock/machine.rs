//! Machines with full disks, noisy loaders and other people's files.

use super::{check, check_with};
use crate::sandbox::Sandbox;

/// A library that loses writes below a folder named `full`, and says so at `write` or only at
/// `close`.
const QUOTA: &str = r##"
    put quota.c '#define _GNU_SOURCE' '#include <dlfcn.h>' '#include <errno.h>' '#include <stdio.h>' '#include <string.h>' '#include <unistd.h>' \
        'static char lost[4096];' \
        'static int full(int fd) { char l[64], p[4096] = ""; sprintf(l, "/proc/self/fd/%d", fd); readlink(l, p, 4095); return !!strstr(p, "/full/"); }' \
        'ssize_t write(int fd, const void *b, size_t n) {' \
        '  if (fd < 4096 && full(fd)) return AT_CLOSE ? (lost[fd] = 1, (ssize_t)n) : (errno = ENOSPC, -1);' \
        '  return ((ssize_t (*)(int, const void *, size_t))dlsym(RTLD_NEXT, "write"))(fd, b, n); }' \
        'int close(int fd) { int r = ((int (*)(int))dlsym(RTLD_NEXT, "close"))(fd);' \
        '  if (fd >= 0 && fd < 4096 && lost[fd]) return lost[fd] = 0, errno = EDQUOT, -1; return r; }'
    gcc -w -shared -fPIC -DAT_CLOSE=$AT_CLOSE quota.c -o quota.so; mkdir full; put a.c 'char a[] = "MARK_1";'
    export LLVM_DISABLE_SYMBOLIZATION=1 LD_PRELOAD=$PWD/quota.so"##;

#[test]
fn a_write_that_fails_only_at_close_fails_the_compile() {
    let script = format!(
        "{QUOTA}\ncc -c a.c; cc -fno-crash-diagnostics -c a.c -o full/a.o || echo failed; find full -name a.o"
    );
    check_with("CC=clang AT_CLOSE=1", &script, "failed", 0);
}

#[test]
fn a_full_or_missing_temporary_folder_fails_no_compile_that_needs_none() {
    let script = format!(
        "{QUOTA}\nTMPDIR=$PWD/full go full -c a.c; TMPDIR=$PWD/none KFARM_STRICT=0 go missing -c a.c"
    );
    for at_close in [0, 1] {
        check_with(
            &format!("CC=clang AT_CLOSE={at_close}"),
            &script,
            "full 0 MARK_1; missing 0 MARK_1",
            0,
        );
    }
}

#[test]
fn a_warning_of_the_loader_stops_nothing() {
    let script = r##"
        put a.c 'char a[] = "MARK_1";' 'int f(int x) {' '#pragma omp target map(x)' 'x++;' 'return x; }'
        for round in 1 2; do LD_PRELOAD=/no/such/library.so go $round -O2 -c a.c; done"##;
    check(script, "1 0 MARK_1; 2 0 MARK_1", 1);
    let stats = check_with(
        "CC=\"clang $BARE_GPU\"",
        script,
        "1 0 MARK_1; 2 0 MARK_1",
        1,
    );
    assert_eq!(stats["pieces_compiled"], 1);

    let chatty = format!(
        r##"put site.c '#include <stdio.h>' '__attribute__((constructor)) void f(void) {{ fputs("site: tracking\n", stderr); }}'
        gcc -shared -fPIC site.c -o site.so
        {}"##,
        script.replace("/no/such/library.so", "$PWD/site.so")
    );
    check_with(
        "CC=\"clang $BARE_GPU\"",
        &chatty,
        "1 0 MARK_1; 2 0 MARK_1",
        1,
    );
}

#[test]
fn eviction_removes_only_kfarms_own_files() {
    let sandbox = Sandbox::new();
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
    let sandbox = Sandbox::new();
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

const TWICE: &str = r##"put a.c 'char a[] = "MARK_1";'; go first -c a.c; go again -c a.c"##;

#[test]
fn a_parent_that_ignores_its_children_stops_nothing() {
    let script = format!("cc() {{ env --ignore-signal=CHLD $L $CC \"$@\"; }}; {TWICE}");
    check(&script, "first 0 MARK_1; again 0 MARK_1", 1);
}

#[test]
fn compilers_are_watched_in_a_container_that_has_no_capabilities() {
    let container = "unshare -Urpf --mount-proc setpriv --bounding-set=-all --inh-caps=-all";
    let script = format!("cc() {{ {container} $L $CC \"$@\"; }}; {TWICE}");
    for method in ["notify", "ptrace"] {
        check_with(
            &format!("CC=gcc KFARM_WATCH={method}"),
            &script,
            "first 0 MARK_1; again 0 MARK_1",
            1,
        );
    }
}

#[test]
fn a_container_that_forbids_watching_gets_right_objects() {
    let forbid = r##"
        put forbid.c '#include <linux/filter.h>' '#include <linux/seccomp.h>' '#include <sys/prctl.h>' '#include <sys/syscall.h>' '#include <unistd.h>' \
            'struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, CALL, 0, 1),' \
            '  BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};' \
            'int main(int count, char **words) { struct sock_fprog program = {4, code}; prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);' \
            '  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program); return execvp(words[1], words + 1); }'
        gcc -DCALL=SYS_$CALL forbid.c -o forbid; cc() { ./forbid $L $CC "$@"; }"##;
    for call in ["seccomp", "process_vm_readv"] {
        let stats = check_with(
            &format!("CC=clang CALL={call}"),
            &format!("{forbid}; {TWICE}"),
            "first 0 MARK_1; again 0 MARK_1",
            0,
        );
        assert_eq!(
            [&stats["uncached"]["cannot-watch"], &stats["host_hits"]],
            [2, 1]
        );
    }
}
