//! Merges the objects of a host module's pieces into one, as a partial link would.

mod merged;
mod read;
mod write;

use crate::Error;
use std::collections::HashSet;

/// The first object names the result. The symbols in `private` serve only between the objects, and
/// become local.
pub fn merge_objects(objects: &[Vec<u8>], private: &HashSet<&str>) -> Result<Vec<u8>, Error> {
    let mut reading = read::Reading::default();
    for object in objects {
        reading.add(object)?;
    }
    let mut merged = reading.merged;
    for symbol in &mut merged.symbols {
        if str::from_utf8(symbol.name).is_ok_and(|name| private.contains(name)) {
            symbol.make_local()?;
        }
    }
    write::object(&merged).map_err(|error| Error::Unmergeable(error.to_string()))
}
