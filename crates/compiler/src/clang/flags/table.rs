//! The one table of `clang -cc1` flags: how each is spelled, and which stage it belongs to.
//!
//! A flag that is not here makes the compile fall back. So a flag that names a file which the
//! backend reads or writes must be `InPlace`. The backend then runs in the working folder, and is
//! watched.

use super::stage::Stage::{self, *};

/// Flags that are one word.
pub(super) const SWITCHES: &[(Stage, &str)] = &[
    (
        Action,
        "-cc1 -S -emit-obj -emit-llvm-bc -disable-llvm-passes",
    ),
    (Depfile, "-MP"),
    (
        Frontend,
        "-emit-llvm-uselists -sys-header-deps -module-file-deps -nostdsysteminc -nostdinc++ -nobuiltininc",
    ),
    (
        Frontend,
        "-undef -static-define -fcolor-diagnostics -fno-pch-timestamp -debug-info-macro",
    ),
    (
        Backend,
        "-disable-free -clear-ast-before-backend -no-clear-ast-before-backend -disable-llvm-verifier",
    ),
    (
        Backend,
        "-discard-value-names -pic-is-pie -vectorize-loops -vectorize-slp -no-integrated-as -pthread -w",
    ),
    (
        Backend,
        "-pedantic -pedantic-errors -relaxed-aliasing -no-struct-path-tbaa -no-pointer-tbaa -pointer-tbaa",
    ),
    (
        Backend,
        "-nogpulib --mrelax-relocations -dwarf-column-info -no-enable-noundef-analysis -disable-red-zone",
    ),
    (
        Backend,
        "-disable-O0-optnone -no-opaque-pointers -opaque-pointers -no-implicit-float",
    ),
    (
        Backend,
        "-flto -flto-unit -fsplit-lto-unit -funified-lto -fcuda-is-device --no-offloadlib -ggnu-pubnames",
    ),
    (Backend, "--offload-new-driver"),
    (HostBackend, "-pg -fcoverage-mapping -fcoverage-mcdc"),
];

/// Flags whose value is the next word.
pub(super) const SEPARATE: &[(Stage, &str)] = &[
    (
        Action,
        "-o -x -fopenmp-host-ir-file-path -split-dwarf-output",
    ),
    (InPlace, "-split-dwarf-file -stack-usage-file"),
    (Library, "-mlink-builtin-bitcode"),
    (Depfile, "-dependency-file -MT"),
    (
        Frontend,
        "-D -U -I -include -imacros -include-pch -isystem -iquote -idirafter -isysroot -iprefix -ivfsoverlay",
    ),
    (
        Frontend,
        "-iwithprefix -iwithprefixbefore -iwithsysroot -c-isystem -cxx-isystem -objc-isystem -objcxx-isystem",
    ),
    (
        Frontend,
        "-internal-isystem -internal-externc-isystem -resource-dir -main-file-name -dumpdir",
    ),
    (
        Frontend,
        "-dwarf-debug-flags -record-command-line -source-date-epoch -ferror-limit -ftabstop",
    ),
    (
        Frontend,
        "-ftemplate-depth -fconstexpr-depth -fconstexpr-steps -fbracket-depth -foperator-arrow-depth",
    ),
    (
        Frontend,
        "-fmacro-backtrace-limit -ftemplate-backtrace-limit -fconstexpr-backtrace-limit",
    ),
    (
        Frontend,
        "-fspell-checking-limit -fcaret-diagnostics-max-lines",
    ),
    (
        Backend,
        "-triple -aux-triple -target-cpu -tune-cpu -target-feature -target-abi -aux-target-cpu",
    ),
    (
        Backend,
        "-aux-target-feature -mrelocation-model -pic-level -mthread-model -mfloat-abi -mfpmath -fvisibility",
    ),
    (
        Backend,
        "-stack-protector -stack-protector-buffer-size -function-alignment -fdiagnostics-format",
    ),
    (Backend, "-fdiagnostics-show-category -mllvm"),
];

/// Flags whose value follows in the same word.
pub(super) const JOINED: &[(Stage, &str)] = &[
    (Action, "-fembed-offload-object="),
    (
        Frontend,
        "-D -U -I -fdebug-compilation-dir= -fcoverage-compilation-dir= -fdebug-prefix-map= -fmessage-length=",
    ),
    (
        Frontend,
        "-fmacro-prefix-map= -fcoverage-prefix-map= -fdiagnostics-color= -finput-charset= -fdepfile-entry=",
    ),
    (
        Frontend,
        "-ftemplate-depth= -fconstexpr-depth= -fconstexpr-steps= -fbracket-depth= -foperator-arrow-depth=",
    ),
    (
        Frontend,
        "-fmacro-backtrace-limit= -ftemplate-backtrace-limit= -fconstexpr-backtrace-limit= -fshow-overloads=",
    ),
    (
        Frontend,
        "-fspell-checking-limit= -fcaret-diagnostics-max-lines= -fcomment-block-commands= -frandom-seed=",
    ),
    (
        Frontend,
        "-fsanitize-ignorelist= -fsanitize-system-ignorelist= -object-file-name=",
    ),
    (
        Backend,
        "-O -W -std= -debug-info-kind= -dwarf-version= -debugger-tuning= -target-sdk-version= -complex-range=",
    ),
    (
        Backend,
        "-ffp-contract= -ffp-exception-behavior= -ffp-eval-method= -fdenormal-fp-math= -fdenormal-fp-math-f32=",
    ),
    (
        Backend,
        "-ffloat16-excess-precision= -fbfloat16-excess-precision= -fextend-arguments= -fveclib= -mrecip=",
    ),
    (
        Backend,
        "-mframe-pointer= -mcmodel= -mlarge-data-threshold= -mprefer-vector-width= -mstack-alignment= -mabi=",
    ),
    (
        Backend,
        "-mtls-size= -mrelax-relocations= -msign-return-address= -msign-return-address-key= -mvscale-min=",
    ),
    (
        Backend,
        "-mvscale-max= -funwind-tables= -fgnuc-version= -fvisibility= -ftls-model= -fcf-protection=",
    ),
    (
        Backend,
        "-ftype-visibility= -fclang-abi-compat= -ftrivial-auto-var-init= -fstrict-flex-arrays= -fpack-struct=",
    ),
    (
        Backend,
        "-fwarn-stack-size= -fmax-type-align= -fnew-alignment= -falign-loops= -flax-vector-conversions=",
    ),
    (
        Backend,
        "-fwchar-type= -fzero-call-used-regs= -fbinutils-version= -finline-max-stacksize= -exception-model=",
    ),
    (
        Backend,
        "-fopenmp-version= -fopenmp-targets= --offload-targets= -fopenmp-target-debug= -gsimple-template-names=",
    ),
    (
        Backend,
        "-fopenmp-cuda-number-of-sm= -fopenmp-cuda-blocks-per-sm= -fopenmp-cuda-teams-reduction-recs-num=",
    ),
    (
        Backend,
        "-flto= -mcode-object-version= --gpu-max-threads-per-block=",
    ),
    (
        InPlace,
        "-coverage-notes-file= -coverage-data-file= -ftime-trace= -ftime-trace-granularity=",
    ),
    (
        InPlace,
        "-fprofile-instrument-use-path= -fprofile-sample-use= -fprofile-list= -fprofile-remapping-file=",
    ),
    (
        InPlace,
        "-fsanitize-coverage-allowlist= -fsanitize-coverage-ignorelist= -fprofile-instrument-path=",
    ),
    (
        HostBackend,
        "-fprofile-instrument-use= -fprofile-instrument=llvm -fprofile-update=",
    ),
    (
        HostBackend,
        "-fsanitize -fno-sanitize -fprofile-instrument=clang --compress-debug-sections",
    ),
];

/// Any other `-f`, `-m` or `-g` word without a value is a backend flag, unless it holds one of
/// these. They mark the switches that write more files, read more files, or print reports.
pub(super) const RISKY_SWITCH_PARTS: &str = "dump report time-trace debug-pass coverage profil module lto thin fixit \
    syntax-only xray embed stack-usage split-dwarf plugin stats memprof pseudo-probe -jit -hip -cuda-is-device sycl \
    postopt";

/// A value of `-mllvm` is a backend flag, unless it holds one of these.
pub(super) const RISKY_LLVM_PARTS: &str = "file path dir print dump debug stats time remark load plugin output list \
    prof log trace view dot- help version model summary replay import export bisect sample config seed";

/// Of the switches that no table above names, those that are known to act on one function or one variable
/// at a time. Each stands for all that start so.
pub(super) const LOCAL_SWITCHES: &str = "-faddrsig -faligned- -fapprox-func -fcommon -fcoro -fcx- -fcxx-exceptions \
    -fdata-sections -fdeprecated-macro -fdiagnostics- -fdwarf2-cfi-asm -fexceptions -ffast-math -ffinite-math-only \
    -ffunction-sections -fgnu -fhalf-no-semantic-interposition -finline -floop-interchange -fmath-errno \
    -fno-approx-func -fno-builtin -fno-caret- -fno-diagnostics- -fno-file-reproducible -fno-implicit-modules \
    -fno-inline -fno-openmp -fno-plt -fno-rounding-math -fno-rtti -fno-show- -fno-signed- -fno-sized- \
    -fno-unroll-loops -fopenmp -freciprocal-math -frounding-math -fsemantic-interposition -fsized- \
    -fskip-odr-check-in-gmf -fstack-clash-protection -fstack-size-section -funroll-loops -funsafe-math- \
    -fvisibility- -fwrapv -gkey-instructions -gno-column-info -mconstructor-aliases -menable- -mreassociate \
    -mrelax-all";
