//! The stages of a compile, as its flags see them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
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
    /// Goes to the host's frontend and backend and names a file, so that both must run in the
    /// working folder.
    InPlace,
}

/// Which module a backend compiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Host,
    Device,
}
