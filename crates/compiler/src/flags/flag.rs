//! What the table says of a flag.

pub(super) struct Flags {
    pub names: &'static [&'static str],
    pub form: Form,
    pub stage: Stage,
    pub meanings: &'static [Meaning],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Switch,
    /// Stands for every word that starts so. The rest of the word is its value.
    Start,
    /// The value is the next word.
    Separate,
    /// The value is in the same word or in the next.
    Either,
    /// As `Either` for a driver, and as `Separate` for `clang -cc1`.
    DriverJoins,
}

/// The stage of a split compile that needs a flag of `clang -cc1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The table does not say.
    Other,
    /// Says what to do, from what and to where. kfarm writes its own.
    Action,
    /// A bitcode library for device code.
    Library,
    Depfile,
    /// All of the flag's effect is in the IR.
    Frontend,
    /// Goes to both frontend and backend, and is part of the cache key.
    Backend,
    /// As `Backend`, but the flag does not survive the renaming of a device module.
    HostBackend,
    /// Names a file, so that the host's frontend and backend must both run in the working folder.
    InPlace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    /// The compiler writes code, and does not link it.
    Compiles,
    WritesNoCode,
    Verbose,
    Offloads,
    /// Names a file of more flags.
    Configures,
    /// After it, a file of any name is a source.
    Language,
    /// Asks nvcc for debug info.
    DebugInfo,
    /// The driver acts on it itself, so its jobs do not show it.
    ForTheDriver,
    /// Makes a compiler load or start code that is no part of it.
    LoadsCode,
    /// Names the file into which the driver writes its jobs.
    Database,
    SavesTemps,
    /// The value is a flag for the compiler proper.
    PassesOn,
    /// The value is for another tool, or for make.
    Foreign,

    Source,
    /// A header that is included before the source.
    Forced,
    Folder,
    SystemFolder,
    /// Clang's own folder.
    Resources,
    /// An input that is no source text.
    Data,
    /// The folder into which Fortran modules are written, and in which they are looked for.
    Modules,
    Object,
    AsksForDepfile,
    DepfilePath,
    /// The target of the depfile's rule.
    Target,
    WorkingFolder,
    PrefixMap,
    /// The spelling of a path then has a meaning. A profile names static functions by it, an ignore list or a
    /// plugin matches it, a precompiled header holds it, and a recorded command shows it.
    BySpelling,

    /// Makes clang read files that its list of includes leaves out, so that no agent can run the frontend.
    StaysHere,
    /// Sets a language option, which a backend that reads IR would ignore.
    NeedsFrontend,
    /// Marks a job as one step of a longer pipeline, such as CUDA's.
    Pipeline,
    /// Known to act on one function or one variable at a time. So is each flag that has the stage `Backend`.
    Local,
    /// Asks for a report on the whole module, which pieces would not give.
    Report,
    /// Makes the host backend write a file beside the object.
    WritesFile,
    /// The value is the driver's own command line.
    RecordsCommand,
}
