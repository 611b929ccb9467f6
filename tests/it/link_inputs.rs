//! However a link is given its objects, their kernels reach the program.

use crate::sandbox::Sandbox;

pub const MAIN: &str = "int work(int);
int main(void) {
  int x = 1;
#pragma omp target map(x)
  x++;
  __builtin_printf(\"%d\\n\", work(x));
}
";

/// `work(2)` is 30, if the two kernels count with one `n`.
pub const WORK: &str = "#pragma omp declare target
GLOBAL
static int next(void) { LOCAL return n++; }
#pragma omp end declare target
int work(int x) {
#pragma omp target map(x)
  x += next();
#pragma omp target map(x)
  x *= next();
  return x;
}
";

/// With `main.c` and `work.c`.
pub fn two_files() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", MAIN);
    sandbox.write(
        "work.c",
        WORK.replace("GLOBAL", "int n = 4;").replace("LOCAL", ""),
    );
    sandbox
}

#[test]
fn device_lto_follows_every_way_to_name_an_input() {
    let sandbox = two_files();
    sandbox.run(
        "kfarm clang $CPU -O1 -foffload-lto -c main.c work.c; mkdir -p 'a b' root/lib
        cp work.o 'a b/#work.o'; cp work.o work.so.o; ar rc root/lib/libwork.a work.o; ar rcT thin.a work.o
        echo work.o >plain.rsp; echo @plain.rsp >'a b/outer.rsp'; echo '-L root/lib -l work' >library.rsp
        printf '\\xef\\xbb\\xbf\"a b/#work.o\"\\r\\n' >windows.rsp; iconv -t UTF-16 plain.rsp >wide.rsp
        echo 'work.o -o a.out' >output.rsp",
    );
    let ways = [
        "-Wl,@plain.rsp",
        "'-Wl,@a b/outer.rsp'",
        "-Wl,@library.rsp",
        "-Wl,@windows.rsp",
        "-Wl,@wide.rsp",
        "-o unused -Wl,@output.rsp",
        "-Wl,work.o",
        "work.so.o",
        "thin.a",
        "-Wl,--library-path=root/lib -l:libwork.a",
        "-Wl,--library-path,root/lib -lwork",
        "-Wl,--whole-archive root/lib/libwork.a -Wl,--no-whole-archive",
    ];
    for way in ways {
        let link = format!("rm -f a.out; kfarm clang $CPU -O1 -foffload-lto main.o {way}; ./a.out");
        assert_eq!(sandbox.run(&link), "30\n", "{way}");
    }
    assert_eq!(sandbox.stats()["lto_links"], ways.len());

    let build = "kfarm clang $SIM -O1 -foffload-lto";
    assert_eq!(
        sandbox.run(&format!(
            "{build} -c main.c work.c; {build} main.o -Wl,@plain.rsp; simulate ./a.out"
        )),
        "30\n"
    );
}

#[test]
fn an_archive_may_be_named_twice() {
    let sandbox = two_files();
    // A visible global is defined twice by the stock compiler's object too.
    let statics = [("static int n = 4;", ""), ("", "static int n = 4;")];
    let hidden = [
        ("static int n = 4; HIDDEN int other(void) { return n; }", ""),
        ("", "static int n = 4;"),
    ];
    for (flags, variables) in [
        ("$CPU", statics),
        ("$SIM", statics),
        (
            r#"$CPU '-DHIDDEN=__attribute__((visibility("hidden")))'"#,
            hidden,
        ),
    ] {
        sandbox.run(&format!("kfarm clang {flags} -O1 -c main.c"));
        for (global, local) in variables {
            sandbox.write(
                "work.c",
                WORK.replace("GLOBAL", global).replace("LOCAL", local),
            );
            let printed = sandbox.run(&format!(
                "kfarm clang {flags} -O1 -c work.c; rm -f libwork.a; ar rc libwork.a work.o
                clang {flags} main.o libwork.a libwork.a; simulate ./a.out"
            ));
            assert_eq!(printed, "30\n", "{flags}: {global}{local}");
        }
    }
}

/// The linker takes an image once for each time that it defines what an earlier one needed.
#[test]
fn an_image_that_is_taken_twice_has_its_statics_once() {
    let sandbox = Sandbox::new();
    let declared = "#pragma omp declare target\nint seven(void);\n#pragma omp end declare target\n";
    sandbox.write(
        "main.c",
        declared.to_owned() + &MAIN.replace("x++;", "x = seven() - 5;"),
    );
    let global = "static int n = 4; __attribute__((weak)) int seven(void) { return 7; }";
    sandbox.write(
        "work.c",
        WORK.replace("GLOBAL", global).replace("LOCAL", ""),
    );
    for flags in ["$CPU", "$SIM"] {
        let printed = sandbox.run(&format!(
            "kfarm clang {flags} -O1 -c main.c work.c; rm -f libwork.a; ar rc libwork.a work.o
            clang {flags} main.o libwork.a libwork.a; simulate ./a.out"
        ));
        assert_eq!(printed, "30\n", "{flags}");
    }
}
