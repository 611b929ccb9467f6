//! Runs a device link with the stock linker and with kfarm.

use super::compare::{Code, compare};
use super::disassembly;
use super::report::Report;
use kfarm_image::Image;
use kfarm_launcher::link::inspect::Link;
use kfarm_launcher::{CompileError, Session};

/// How the instructions start with which a kernel calls a function.
const CALL: &str = "s_swap";

/// Returns `None` if the link has no device LTO.
pub(super) async fn check(
    session: &Session<'_>,
    link: &Link<'_>,
) -> Result<Option<Report>, CompileError> {
    let Some(own_images) = link.own_images().await? else {
        return Ok(None);
    };
    let ours = read(session, &link.clang(), &own_images).await?;
    let stock = read(session, &link.clang(), &link.stock_images().await?).await?;
    Ok(Some(Report(compare(&stock, &ours))))
}

/// `clang` is any program in the folder of LLVM's tools.
pub(super) async fn read(
    session: &Session<'_>,
    clang: &std::path::Path,
    images: &[Image],
) -> Result<Code, CompileError> {
    let mut code = Code {
        is_linked: true,
        ..Code::default()
    };
    for image in images {
        code.add_image(image)?;
        let Some(rounding_kind) = image.target().and_then(|target| target.rounding_kind) else {
            continue;
        };
        let architecture = image.architecture();
        for (name, instructions) in disassembly::of_image(session, clang, image).await? {
            let kinds = instructions.iter().filter_map(|name| rounding_kind(name));
            let all = code.rounding.entry(format!("all {architecture} code"));
            all.or_default().extend(kinds.clone());
            let title = code.title(architecture, &name);
            if let Some(kernel) = code.kernels.get_mut(&title) {
                kernel.makes_calls = instructions.iter().any(|name| name.starts_with(CALL));
                if !kernel.makes_calls {
                    code.rounding.insert(title, kinds.collect());
                }
                kernel.instructions = instructions;
            }
        }
    }
    Ok(code)
}
