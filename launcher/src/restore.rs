//! Puts the user's names and source positions back into the file that a piece was compiled to.

use kfarm_image::Error;
use kfarm_ir::Renames;

pub(crate) fn file(compiled: &[u8], renames: &Renames) -> Result<Vec<u8>, Error> {
    let mut file = kfarm_image::rename(compiled, |name| renames.restore_names(name))?;
    for (stand_in, real) in &renames.debug_ids {
        kfarm_image::replace_in_debug_info(&mut file, stand_in, real)?;
    }
    let positions = &renames.positions;
    if !positions.texts.is_empty() {
        kfarm_image::edit_contents(&mut file, |bytes| positions.restore_texts(bytes))?;
    }
    if !positions.lines.is_empty() {
        kfarm_image::change_lines(&mut file, |line| positions.line(line))?;
    }
    Ok(file)
}
