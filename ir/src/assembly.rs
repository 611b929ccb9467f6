//! Finds assembly that makes the backend read a file, which the module's text then does not cover.

/// Whether the module's assembly has an `.incbin` or `.include` directive.
pub fn assembly_reads_files(module: &str) -> bool {
    memchr::memmem::find_iter(module.as_bytes(), " asm ").any(|at| {
        let line = module[at..].lines().next().unwrap_or_default().to_ascii_lowercase();
        line.contains(".incbin") || line.contains(".include")
    })
}
