//! Each flag that kfarm knows, of the drivers and of `clang -cc1`: its form, its stage and its meanings.
//! A word has the meanings of all rows that fit it, and the form and the stage of the longest.
//!
//! A flag of `clang -cc1` that has no stage here makes the compile fall back, unless it is a harmless switch.
//! Agents accept whatever has a stage, so a flag that loads code must have none.

use super::flag::{Flags, Form, Meaning, Stage};

macro_rules! table {
    ($($form:ident $stage:ident $($meaning:ident)*: $($name:literal)+;)+) => {
        &[$(Flags {
            names: &[$($name),+],
            form: Form::$form,
            stage: Stage::$stage,
            meanings: &[$(Meaning::$meaning),*],
        }),+]
    };
}

pub(super) static TABLE: &[Flags] = table! {
    // What a driver is to do.
    Switch Other Compiles: "-c" "--compile" "-dc" "--device-c" "-ptx" "-cubin" "-fatbin";
    Switch Other Compiles BySpelling: "--precompile";
    Switch Action Compiles: "-S";
    Switch Other WritesNoCode: "-###" "--version" "--help" "-E" "-M" "-MM" "-fsyntax-only" "--dryrun" "-dryrun";
    Switch Other Verbose: "-v" "--verbose";
    Switch Other DebugInfo: "-G" "-lineinfo" "--generate-line-info" "--device-debug" "--debug";
    Start Other Offloads: "--offload-arch" "--offload-link";
    Start Backend Offloads: "-fopenmp-targets=" "--offload-targets=";
    Start Other ForTheDriver: "-gen-cdb-fragment-path" "-fproc-stat-report" "-gen-reproducer" "-time";
    Start Other LoadsCode: "-B" "--prefix=" "-specs" "--specs" "-wrapper" "-fmodule-mapper";
    Start Other LoadsCode BySpelling: "-fplugin" "-fpass-plugin" "-load";
    Start Other SavesTemps: "-save-temps" "--save-temps";
    Either Other Configures: "--config";
    Either Other Database Report BySpelling: "-MJ";
    DriverJoins Action Language: "-x";
    Separate Other PassesOn: "-Xclang" "-Xcompiler" "--compiler-options" "-Xpreprocessor";
    Separate Other Foreign: "-Xlinker" "-Xoffload-linker" "-Xassembler" "-Xptxas" "-Xcuda-ptxas";
    Separate Other: "-dumpbase" "-dumpbase-ext" "-aux-info" "--options-file" "-ccbin";

    // Outputs.
    DriverJoins Action Object: "-o";
    Either Other DepfilePath Foreign: "-MF";
    Either Other Target Foreign: "-MQ";
    DriverJoins Depfile Target Foreign: "-MT";
    Separate Depfile: "-dependency-file";
    Switch Depfile AsksForDepfile: "-MP";
    Switch Other AsksForDepfile: "-MD" "-MMD";
    Start Other AsksForDepfile: "-Wp,-M";
    Either Other Modules: "-J" "-module-dir";
    Switch Action: "-cc1" "-emit-obj" "-emit-llvm-bc";
    Switch Action Pipeline: "-disable-llvm-passes";
    Separate Action: "-fopenmp-host-ir-file-path" "-split-dwarf-output" "-fcuda-include-gpubinary";
    Start Action: "-fembed-offload-object=";
    Separate InPlace: "-split-dwarf-file";
    Separate InPlace Report WritesFile: "-stack-usage-file";
    Start InPlace WritesFile: "-coverage-notes-file=" "-ftime-trace=" "-ftime-trace-granularity=";
    Start InPlace: "-coverage-data-file=" "-fprofile-instrument-path=";
    Start Other Report: "-R" "-ftime-trace" "-fstack-usage" "-opt-record" "-coverage-" "-fprofile-arcs";

    // Inputs.
    Either Frontend Folder: "-I";
    DriverJoins Frontend Folder: "-isystem" "-iquote" "-idirafter";
    Start Other Folder: "-isystem=";
    Separate Frontend Folder: "-c-isystem" "-cxx-isystem" "-objc-isystem" "-objcxx-isystem";
    Separate Frontend SystemFolder: "-internal-isystem" "-internal-externc-isystem";
    Separate Frontend Resources: "-resource-dir";
    Separate Frontend Forced: "-include" "-imacros";
    Separate Frontend StaysHere: "-isysroot" "-iprefix" "-iwithprefix" "-iwithprefixbefore" "-iwithsysroot";
    Separate Frontend StaysHere BySpelling: "-ivfsoverlay";
    Separate Frontend StaysHere BySpelling Data: "-include-pch";
    Start Frontend StaysHere BySpelling Data: "-fsanitize-ignorelist=";
    Start Frontend StaysHere Data: "-fsanitize-system-ignorelist=";
    Start Frontend Data: "-fdepfile-entry=";
    Start InPlace Data: "-fprofile-instrument-use-path=" "-fprofile-sample-use=" "-fprofile-list="
        "-fprofile-remapping-file=";
    Start InPlace Data BySpelling: "-fsanitize-coverage-allowlist=" "-fsanitize-coverage-ignorelist=";
    Separate Library Data Pipeline: "-mlink-builtin-bitcode";

    // The spelling of paths.
    Start Frontend WorkingFolder: "-fdebug-compilation-dir=" "-fcoverage-compilation-dir=";
    Start Frontend PrefixMap: "-fdebug-prefix-map=" "-fmacro-prefix-map=" "-fcoverage-prefix-map=";
    Start Other PrefixMap: "-ffile-prefix-map=";
    Separate Frontend BySpelling RecordsCommand: "-dwarf-debug-flags" "-record-command-line";
    Switch HostBackend BySpelling: "-fcoverage-mapping";
    Start Other BySpelling Report: "-ftest-coverage";
    Start Other BySpelling: "-fprofile" "-fcs-profile" "-fauto-profile" "-fbranch-probabilities" "--coverage"
        "-coverage" "-fmemory-profile" "-fsanitize-blacklist" "-fsanitize-undefined-strip-path"
        "-finstrument-functions-exclude-file" "-fxray" "-fmodule" "-fprebuilt-module"
        "--warning-suppression-mappings" "-funique-internal-linkage-names" "-grecord-gcc-switches"
        "-grecord-command-line" "-frecord-gcc-switches" "-frecord-command-line";

    // The frontend's other flags.
    Either Frontend: "-D" "-U";
    Switch Frontend: "-emit-llvm-uselists" "-sys-header-deps" "-module-file-deps" "-nostdsysteminc" "-nostdinc++"
        "-nobuiltininc" "-undef" "-static-define" "-fcolor-diagnostics" "-fno-pch-timestamp" "-debug-info-macro";
    Separate Frontend: "-main-file-name" "-dumpdir" "-source-date-epoch" "-ferror-limit" "-ftabstop"
        "-ftemplate-depth" "-fconstexpr-depth" "-fconstexpr-steps" "-fbracket-depth" "-foperator-arrow-depth"
        "-fmacro-backtrace-limit" "-ftemplate-backtrace-limit" "-fconstexpr-backtrace-limit"
        "-fspell-checking-limit" "-fcaret-diagnostics-max-lines";
    Start Frontend: "-fmessage-length=" "-fdiagnostics-color=" "-finput-charset=" "-ftemplate-depth="
        "-fconstexpr-depth=" "-fconstexpr-steps=" "-fbracket-depth=" "-foperator-arrow-depth="
        "-fmacro-backtrace-limit=" "-ftemplate-backtrace-limit=" "-fconstexpr-backtrace-limit="
        "-fshow-overloads=" "-fspell-checking-limit=" "-fcaret-diagnostics-max-lines="
        "-fcomment-block-commands=" "-frandom-seed=" "-object-file-name=" "-cuid="
        "-fgpu-default-stream=" "-mprintf-kind=";
    Switch Frontend: "-fhip-new-launch-api" "-fhip-kernel-arg-name" "-fhip-fp32-correctly-rounded-divide-sqrt";

    // The backend's flags.
    Switch Backend: "-disable-free" "-clear-ast-before-backend" "-no-clear-ast-before-backend"
        "-disable-llvm-verifier" "-discard-value-names" "-pic-is-pie" "-vectorize-loops" "-vectorize-slp"
        "-no-integrated-as" "-pthread" "-w" "-pedantic" "-pedantic-errors" "-relaxed-aliasing"
        "-no-struct-path-tbaa" "-no-pointer-tbaa" "-pointer-tbaa" "-nogpulib" "--mrelax-relocations"
        "-dwarf-column-info" "-no-enable-noundef-analysis" "-disable-red-zone" "-disable-O0-optnone"
        "-no-opaque-pointers" "-opaque-pointers" "-no-implicit-float" "-flto" "-flto-unit" "-fsplit-lto-unit"
        "-funified-lto" "--no-offloadlib" "-ggnu-pubnames" "--offload-new-driver";
    Switch Backend Pipeline: "-fcuda-is-device";
    Separate Backend Pipeline: "-aux-triple";
    Separate Backend NeedsFrontend: "-mthread-model";
    Separate Backend: "-triple" "-target-cpu" "-tune-cpu" "-target-feature" "-target-abi" "-aux-target-cpu"
        "-aux-target-feature" "-mrelocation-model" "-pic-level" "-mfloat-abi" "-mfpmath" "-fvisibility"
        "-stack-protector" "-stack-protector-buffer-size" "-function-alignment" "-fdiagnostics-format"
        "-fdiagnostics-show-category" "-mllvm";
    Start Backend NeedsFrontend: "-ffp-contract=fast" "-exception-model=";
    Start Backend: "-O" "-W" "-std=" "-debug-info-kind=" "-dwarf-version=" "-debugger-tuning="
        "-target-sdk-version=" "-complex-range=" "-ffp-contract=" "-ffp-exception-behavior=" "-ffp-eval-method="
        "-fdenormal-fp-math=" "-fdenormal-fp-math-f32=" "-ffloat16-excess-precision="
        "-fbfloat16-excess-precision=" "-fextend-arguments=" "-fveclib=" "-mrecip=" "-mframe-pointer="
        "-mcmodel=" "-mlarge-data-threshold=" "-mprefer-vector-width=" "-mstack-alignment=" "-mabi="
        "-mtls-size=" "-mrelax-relocations=" "-msign-return-address=" "-msign-return-address-key="
        "-mvscale-min=" "-mvscale-max=" "-funwind-tables=" "-fgnuc-version=" "-fvisibility=" "-ftls-model="
        "-fcf-protection=" "-ftype-visibility=" "-fclang-abi-compat=" "-ftrivial-auto-var-init="
        "-fstrict-flex-arrays=" "-fpack-struct=" "-fwarn-stack-size=" "-fmax-type-align=" "-fnew-alignment="
        "-falign-loops=" "-flax-vector-conversions=" "-fwchar-type=" "-fzero-call-used-regs="
        "-fbinutils-version=" "-finline-max-stacksize=" "-fopenmp-version=" "-fopenmp-target-debug="
        "-gsimple-template-names=" "-fopenmp-cuda-number-of-sm=" "-fopenmp-cuda-blocks-per-sm="
        "-fopenmp-cuda-teams-reduction-recs-num=" "-flto=" "-mcode-object-version=" "--gpu-max-threads-per-block="
        "-gheterogeneous-dwarf=";
    Switch HostBackend: "-pg" "-fcoverage-mcdc";
    Start HostBackend: "-fprofile-instrument-use=" "-fprofile-instrument=llvm" "-fprofile-instrument=clang"
        "-fprofile-update=" "-fsanitize" "-fno-sanitize" "--compress-debug-sections";
    Start Other Local NeedsFrontend: "-ffast-math" "-ffinite-math-only" "-funsafe-math-" "-fapprox-func"
        "-fno-signed-zeros" "-menable-";
    Start Other Local: "-faddrsig" "-faligned-" "-fcommon" "-fcoro" "-fcx-" "-fcxx-exceptions" "-fdata-sections"
        "-fdeprecated-macro" "-fdiagnostics-" "-fdwarf2-cfi-asm" "-fexceptions" "-ffunction-sections" "-fgnu"
        "-fhalf-no-semantic-interposition" "-finline" "-floop-interchange" "-fmath-errno" "-fno-approx-func"
        "-fno-builtin" "-fno-caret-" "-fno-diagnostics-" "-fno-file-reproducible" "-fno-implicit-modules"
        "-fno-inline" "-fno-openmp" "-fno-plt" "-fno-rounding-math" "-fno-rtti" "-fno-show-" "-fno-signed-"
        "-fno-sized-" "-fno-unroll-loops" "-fopenmp" "-freciprocal-math" "-frounding-math"
        "-fsemantic-interposition" "-fsized-" "-fskip-odr-check-in-gmf" "-fstack-clash-protection"
        "-fstack-size-section" "-funroll-loops" "-fvisibility-" "-fwrapv" "-gkey-instructions" "-gno-column-info"
        "-mconstructor-aliases" "-mreassociate" "-mrelax-all";
};

#[cfg(test)]
mod tests {
    #[test]
    fn no_flag_is_declared_twice() {
        let mut seen = std::collections::HashSet::new();
        for name in super::TABLE.iter().flat_map(|flags| flags.names) {
            assert!(seen.insert(name), "{name}");
        }
    }
}
