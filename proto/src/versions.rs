//! The one place that says which results of earlier releases still count.

pub const VERSIONS: Versions = Versions {
    protocol: 5,
    store: 1,
    action: 1,
    repairs: 1,
    frontends: 6,
    launcher: 6,
};

/// When a stage gives another result for the same input, raise that stage's number. Its cached
/// results then miss, and so does every finished object, while the other stages still hit.
pub struct Versions {
    /// Clients, coordinators and agents work together only if this is equal. It rises with any change to
    /// a message, and with `action`, `repairs`, `frontends` and the split.
    pub protocol: u32,
    /// The layout of a store and the encoding of its entries. Each version has a folder of its own,
    /// so a new one needs a migration.
    pub store: u32,
    /// How an agent turns an action into command lines.
    pub action: u32,
    /// The repairs of a piece, and the warnings about it.
    pub repairs: u32,
    /// The modules that an offload source's frontends give.
    pub frontends: u32,
    /// Everything else on the way to an object, such as the split, the renaming and the package.
    pub launcher: u32,
}

impl Versions {
    /// The version of a finished object. It rises with that of any stage.
    pub const fn of_objects(&self) -> u32 {
        self.action + self.repairs + self.frontends + self.launcher
    }
}
