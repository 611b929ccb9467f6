//! The one HTML page, with its styles and scripts inside it.

use crate::view::Viewer;
use kfarm_telemetry::Build;

/// The page's scripts, each after those that it imports. They end up in one scope, so their names
/// must differ.
const MODULES: [&str; 15] = [
    include_str!("../web/dom.js"),
    include_str!("../web/format.js"),
    include_str!("../web/route.js"),
    include_str!("../web/table.js"),
    include_str!("../web/lanes.js"),
    include_str!("../web/progress.js"),
    include_str!("../web/path.js"),
    include_str!("../web/timeline.js"),
    include_str!("../web/kernels.js"),
    include_str!("../web/files.js"),
    include_str!("../web/advice.js"),
    include_str!("../web/comparison.js"),
    include_str!("../web/builds.js"),
    include_str!("../web/farm.js"),
    include_str!("../web/main.js"),
];

/// With `data`, the page shows that build and asks for nothing.
pub(crate) fn page(data: Option<&serde_json::Value>) -> String {
    let lines = MODULES
        .iter()
        .flat_map(|module| module.lines())
        .filter(|line| !line.starts_with("import "));
    let script: String = lines
        .flat_map(|line| [line.strip_prefix("export ").unwrap_or(line), "\n"])
        .collect();
    // Without a `<`, no text in it can end its element.
    let data = data
        .map(|data| data.to_string().replace('<', "\\u003c"))
        .unwrap_or("null".to_owned());
    let frame = include_str!("../web/index.html").replace(
        "NONCE",
        &(kfarm_telemetry::new_id() + &kfarm_telemetry::new_id()),
    );
    let frame = frame
        .replace("/* style */", include_str!("../web/style.css"))
        .replace("/* script */", &script);
    frame.replacen("\"data\">null", &format!("\"data\">{data}"), 1)
}

/// A page that holds one of the viewer's builds.
pub fn standalone_page(viewer: &mut Viewer, build: &Build) -> String {
    page(Some(&viewer.page_of(build)))
}
