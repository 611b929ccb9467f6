//! Puts the user's names and source positions back into a compiled file.

use kfarm_image::Error;
use kfarm_proto::StandIns;

pub(crate) fn file(compiled: &[u8], stand_ins: &StandIns) -> Result<Vec<u8>, Error> {
    // A string table lets one name end another, so only data is overwritten in place.
    let mut file = kfarm_image::rename(compiled, |name| stand_ins.restore_name(name))?;
    if !stand_ins.texts.is_empty() {
        kfarm_image::edit_contents(&mut file, |bytes| stand_ins.restore_texts(bytes))?;
    }
    if !stand_ins.lines.is_empty() {
        kfarm_image::change_lines(&mut file, |line| stand_ins.line(line))?;
    }
    Ok(file)
}
