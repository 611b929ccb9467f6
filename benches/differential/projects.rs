//! The small projects that are built, each by one kind of compiler.

/// Each header that is found adds a word to the mark, so that any change of the search shows.
const WORDS: &str = r#"#define HAS(name) __has_include(<name>)
#define THIRD <sub/c.h>
#define TEXT(word) #word
#define QUOTED(word) TEXT(word)
STORAGE char mark[] = "MARK_"
#if HAS(a.h)
#include <a.h>
#endif
#if __has_include("b.h")
#include "b.h"
#endif
#if __has_include(THIRD)
#include THIRD
#endif
#if __has_include("x/a.h")
#include "x/a.h"
#endif
QUOTED(WORD) QUOTED(SITE);
"#;

/// Only the device pass has the mark.
const OFFLOAD: &str = r#"#ifdef __NVPTX__
#define STORAGE
#pragma omp declare target
#include "words.h"
#pragma omp end declare target
#else
static const char mark[1];
#endif
"#;

const KERNELS: &str = r#"#include "offload.h"
int main(int count, char **words) {
#pragma omp target map(count)
  count += WORD;
#pragma omp target map(count)
  count *= 3;
  return count;
}
"#;

const MODULE: &str = r#"module m
character(*), parameter :: mark = "MARK_" // &
#include "a.h"
#include <sub/c.h>
""
integer, parameter :: word = WORD
end
"#;

/// A string of Fortran has no end of its own in an object, so a space ends the mark.
const PROGRAM: &str = r#"use m
print *, word, mark // &
#include "b.h"
" "
end
"#;

/// The texts of a header in C. They are padded to equal lengths, so that an edit keeps a file's size.
const C_TEXTS: &[&str] = &[
    "\"one\"",
    "\"two\"",
    "#pragma once\n\"once\"",
    "#warning found\n\"warned\"",
    "\"next\"\n#if __has_include_next(<a.h>)\n\"more\"\n#endif",
];

const FORTRAN_TEXTS: &[&str] = &[
    "\"one\" // &",
    "\"two\" // &",
    "#warning found\n\"warned\" // &",
];

pub struct Project {
    pub name: &'static str,
    pub files: &'static [(&'static str, &'static str)],
    pub texts: &'static [&'static str],
    /// `$L` is the launcher and any wrapper, and `$SRC` is the folder of the sources.
    pub build: &'static str,
    /// Flags that only this compiler takes.
    pub own_flags: &'static [&'static str],
    /// Changes that only this project has.
    pub own_changes: &'static [&'static str],
    pub outputs: &'static [&'static str],
    /// kfarm's outputs have the stock compiler's bytes. Otherwise only their marks are compared.
    pub is_exact: bool,
}

pub const GCC: Project = Project {
    name: "gcc",
    files: &[
        ("src/words.h", WORDS),
        ("src/a.c", "#define STORAGE\n#include \"words.h\"\n"),
    ],
    texts: C_TEXTS,
    build: "$L gcc $FLAGS -c $SRC/a.c",
    own_flags: &[
        "@flags.rsp -MMD",
        "-DWORD=0 -specs=site.specs -iquote z -idirafter y -MD",
    ],
    own_changes: &[],
    outputs: &["a.o"],
    is_exact: true,
};

pub const CLANG: Project = Project {
    name: "clang",
    build: "$L $CLANG $FLAGS -c $SRC/a.c",
    own_flags: &[
        "@flags.rsp -MMD",
        "-DWORD=0 -iquote z -I/proc/self/cwd/x -idirafter y -MD",
    ],
    ..GCC
};

pub const GFORTRAN: Project = Project {
    name: "gfortran",
    files: &[
        ("src/a.F90", MODULE),
        ("src/p.F90", PROGRAM),
        ("last/a.h", ""),
        ("last/b.h", ""),
        ("last/sub/c.h", ""),
    ],
    texts: FORTRAN_TEXTS,
    build: "for name in a p; do $L gfortran $FLAGS -Ilast -J$PWD/modules -c $SRC/$name.F90; done",
    own_flags: &["@flags.rsp -MMD"],
    own_changes: &[
        "cp modules/m.mod x",
        "rm x/m.mod",
        "rm modules/m.mod",
        "rm modules/m.mod",
    ],
    outputs: &["a.o", "p.o", "modules/m.mod"],
    is_exact: true,
};

pub const NVCC: Project = Project {
    name: "nvcc",
    files: &[
        ("src/words.h", WORDS),
        (
            "src/a.cu",
            "#ifdef __CUDA_ARCH__\n#define STORAGE __device__\n#include \"words.h\"\n#else\n__device__ char mark[1];\n#endif\n",
        ),
    ],
    build: "$L $NVCC -arch=sm_80 -Xfatbin -compress=false $FLAGS -c $SRC/a.cu",
    own_flags: &["-DWORD=0 --include-path x,y --generate-dependencies-with-compile"],
    is_exact: false,
    ..GCC
};

pub const OFFLOAD_AND_LINK: Project = Project {
    name: "offload and link",
    files: &[
        ("src/words.h", WORDS),
        ("src/offload.h", OFFLOAD),
        ("src/a.c", KERNELS),
    ],
    build: "$L $CLANG $GPU $FLAGS -c $SRC/a.c && $L $CLANG $GPU a.o -o app",
    outputs: &["a.o", "app"],
    is_exact: false,
    ..CLANG
};

/// Stock clang cannot precompile with offload flags. The header is precompiled only when it is missing, and
/// so is often out of date.
pub const PRECOMPILED: Project = Project {
    name: "precompiled header",
    files: &[
        ("src/words.h", WORDS),
        ("src/offload.h", OFFLOAD),
        (
            "src/a.c",
            KERNELS.split_at("#include \"offload.h\"".len()).1,
        ),
        ("src/empty.c", ""),
    ],
    build: r#"set -- $CLANG $GPU $FLAGS -Xclang -include -Xclang $PWD/src/offload.h
        case $L in kfarm*)
            [ -e h.pch ] || $L "$@" -Xclang -emit-pch -x c-header -c src/empty.c -o h.pch 2> /dev/null
            [ ! -e h.pch ] || set -- "$@" -Xclang -include-pch -Xclang h.pch
        esac
        $L "$@" -w -c $SRC/a.c"#,
    own_changes: &[
        "rm h.pch",
        "rm h.pch",
        "rm h.pch",
        "cp h.pch old.pch",
        "cp old.pch h.pch",
    ],
    is_exact: false,
    ..CLANG
};
