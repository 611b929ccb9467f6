//! The host's own processor as an offload target, as with `-fopenmp-targets=x86_64-pc-linux-gnu`.

use crate::description::Description;

pub(crate) static DESCRIPTION: Description = Description {
    has_triple: is_linux,
    supports_triple: is_linux,
    ..Description::PLAIN
};

fn is_linux(triple: &str) -> bool {
    triple.contains("-linux")
}
