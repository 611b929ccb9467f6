//! The reasons for which a linked program can lack device code, each with its advice.

/// Why an image lacks something. Each string names the object that registers it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    NoDeviceLink,
    Dropped(String),
    NotCompiledFor(String),
    UnknownObject,
    LostStructor,
    /// The link did not ask for this architecture, and other objects brought it in.
    UnwantedArchitecture(String),
    NeverMade(String),
    NeverMadeInSource,
}

impl Cause {
    /// Whether the stock compiler could not do better. The link then stands, as stock's does.
    pub fn is_warning(&self) -> bool {
        matches!(
            self,
            Self::UnwantedArchitecture(_) | Self::NeverMade(_) | Self::NeverMadeInSource
        )
    }

    pub fn explanation(&self, architecture: &str) -> String {
        const SAME_NAME: &str = "a function with a kernel needs the same name and line in the host and the device pass, \
            so look for a macro that differs between them";
        match self {
            Self::NoDeviceLink => "link with the offload flags of the compiles. If all device code is in archives, \
                also compile one other object with those flags, or put -Wl,--whole-archive before an archive"
                .to_owned(),
            Self::Dropped(object) => {
                format!("the link did not take it from {object}: compile that again, and link with its offload flags")
            }
            Self::NotCompiledFor(object) | Self::UnwantedArchitecture(object) => {
                format!("{object} was not compiled for {architecture}: give all compiles the same offload targets")
            }
            Self::UnknownObject => "no object that the device link reads has it. That link follows neither linker \
                scripts nor -Bstatic, so name the object or its archive by its path"
                .to_owned(),
            Self::LostStructor => "LLVM sometimes fails to make that kernel: compile and link all device code \
                through kfarm, which repairs it"
                .to_owned(),
            Self::NeverMade(object) => format!("the compiler never made it for {object}: {SAME_NAME}"),
            Self::NeverMadeInSource => format!("the compiler seems never to have made it: {SAME_NAME}"),
        }
    }
}
