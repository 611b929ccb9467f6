//! `kfarm verify`: compiles a command both ways and compares the results, so that a site can check its own compiler.

use crate::assemble::{restorer, result_of};
use crate::blame::kernel_title;
use crate::command_line::CommandLine;
use crate::farm::Farm;
use crate::session::Session;
use crate::settings::Settings;
use crate::stop::Stop;
use crate::unit::UnitCompile;
use kfarm_image::KernelResources;
use kfarm_ir::{kernel_origin, without_file_id};
use kfarm_proto::{ModuleRequest, Output};
use kfarm_toolchain::{Invocation, Listing, Plan, Unit, ptx};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

/// A kernel that needs this many tenths of stock's resources is pointed out.
const WORSE: u32 = 11;

/// What one way of compiling gave. Each device's entries start with its architecture.
#[derive(Default)]
struct Outputs {
    host_symbols: BTreeSet<String>,
    device_symbols: BTreeSet<String>,
    kernels: BTreeSet<String>,
    resources: BTreeMap<String, KernelResources>,
    instructions: BTreeMap<String, BTreeSet<String>>,
}

fn label(architecture: &str, kernel: &str) -> String {
    let (_, line) = kernel_origin(kernel).unwrap_or_default();
    // Kernels that share a line have a count after it.
    let turn = kernel.rsplit_once(&format!("_l{line}_")).map(|(_, count)| format!(" ({count})")).unwrap_or_default();
    format!("{architecture} {} at line {line}{turn}", kernel_title(kernel)).trim_start().to_owned()
}

impl Outputs {
    fn of(object: &[u8], ptx: &[(String, String)]) -> Result<Self, kfarm_image::Error> {
        let host = kfarm_image::symbols(object)?;
        let host_symbols = host.defined.iter().chain(&host.undefined).map(|name| without_file_id(name)).collect();
        let mut outputs = Self { host_symbols, ..Self::default() };
        for image in kfarm_image::unpack(kfarm_image::embedded(object)?)? {
            let architecture = image.property("arch").unwrap_or_default();
            let symbols = kfarm_image::symbols(&image.bytes)?;
            // Each piece has its own of the weak ones, and may inline what stock calls.
            let must_match = |name: &&String| {
                !name.contains("_kfarm") && (!symbols.weak.contains(name) || name.starts_with("__omp_offloading_"))
            };
            outputs.device_symbols.extend(
                symbols
                    .defined
                    .iter()
                    .filter(must_match)
                    .map(|name| format!("{architecture} {}", without_file_id(name))),
            );
            outputs.kernels.extend(
                symbols
                    .defined
                    .iter()
                    .filter(|name| name.starts_with("__omp_offloading_") && kernel_origin(name).is_some())
                    .map(|name| label(architecture, name)),
            );
            outputs.resources.extend(
                kfarm_image::resources(&image.bytes)?
                    .kernels
                    .into_iter()
                    .map(|kernel| (label(architecture, &kernel.name), kernel)),
            );
        }
        for (architecture, text) in ptx {
            outputs.instructions.extend(
                ptx::float_instructions(text).into_iter().map(|(kernel, kinds)| (label(architecture, kernel), kinds)),
            );
        }
        Ok(outputs)
    }
}

fn differences<'a>(stock: &'a BTreeSet<String>, ours: &'a BTreeSet<String>) -> impl Iterator<Item = String> + 'a {
    let only = |who: &'static str| move |item: &String| format!("only {who} has {item}");
    stock.difference(ours).map(only("stock")).chain(ours.difference(stock).map(only("kfarm")))
}

/// The report, and whether the two agree.
fn compare(stock: &Outputs, ours: &Outputs) -> (String, bool) {
    let floats = stock.instructions.iter().flat_map(|(kernel, kinds)| {
        let found: Vec<String> = differences(kinds, ours.instructions.get(kernel).unwrap_or(kinds)).collect();
        (!found.is_empty()).then(|| format!("{kernel}: {}", found.join(", ")))
    });
    let grown = stock.resources.iter().filter_map(|(kernel, theirs)| {
        let figures = |at: &KernelResources| [at.registers, at.stack_bytes, at.shared_bytes];
        let pairs = ["registers", "stack", "shared"]
            .into_iter()
            .zip(figures(theirs).into_iter().zip(figures(ours.resources.get(kernel)?)));
        let worse: Vec<String> = pairs
            .filter(|(_, (old, new))| new * 10 > old * WORSE)
            .map(|(name, (old, new))| format!("{name} {old} -> {new}"))
            .collect();
        (!worse.is_empty()).then(|| format!("{kernel}: {}", worse.join(", ")))
    });
    let checks: [(&str, usize, &str, Vec<String>); 5] = [
        ("kernels", stock.kernels.len(), "FAIL", differences(&stock.kernels, &ours.kernels).collect()),
        (
            "host symbols",
            stock.host_symbols.len(),
            "FAIL",
            differences(&stock.host_symbols, &ours.host_symbols).collect(),
        ),
        (
            "device symbols",
            stock.device_symbols.len(),
            "FAIL",
            differences(&stock.device_symbols, &ours.device_symbols).collect(),
        ),
        ("kernels' floating-point instructions", stock.instructions.len(), "FAIL", floats.collect()),
        ("kernels' resources", stock.resources.len(), "warn", grown.collect()),
    ];
    let mut report = String::new();
    for (subject, count, mark, found) in &checks {
        // Writing to a `String` cannot fail.
        let _ = writeln!(report, "{:<6}{count} {subject}", if found.is_empty() { "ok" } else { mark });
        found.iter().for_each(|line| _ = writeln!(report, "        {}", line.replace(char::is_control, "?")));
    }
    (report, checks.iter().all(|(_, _, mark, found)| found.is_empty() || *mark == "warn"))
}

/// Runs the driver's jobs, with their outputs in the scratch folder.
async fn stock(session: &Session<'_>, listing: &Listing, unit: &Unit) -> Result<Outputs, Stop> {
    let folder = session.folder()?;
    let (mut ptx, object) = (Vec::new(), folder.path().join("stock.o"));
    for job in listing.jobs.iter().filter(|job| !job.is_named("clang-linker-wrapper")) {
        let mut job: Invocation = job.clone();
        for at in 1..job.args.len() {
            match job.args[at - 1].to_str() {
                Some("-o") if job.args[at] == unit.object => job.args[at] = object.clone().into(),
                Some("-dependency-file" | "-split-dwarf-output") => job.args[at] = folder.path().join("other").into(),
                _ => {}
            }
        }
        let finished =
            session.capture("the stock compiler", job.command().env("LLVM_DISABLE_SYMBOLIZATION", "1")).await?;
        if !finished.status.success() {
            let said = kfarm_toolchain::complaint::first(&String::from_utf8_lossy(&finished.stderr));
            return Err(Stop::refused(format!("the stock compiler fails: {said}"), "there is nothing to compare with"));
        }
        if let Some((cpu, file)) = job.value_of("-target-cpu").zip(job.value_of("-o")).filter(|_| job.has("-S")) {
            ptx.push((
                cpu.display().to_string(),
                std::fs::read_to_string(file).map_err(Stop::environment("read stock's PTX"))?,
            ));
        }
    }
    Outputs::of(&std::fs::read(object).map_err(Stop::environment("read stock's object"))?, &ptx)
        .map_err(Stop::unreadable)
}

async fn ours(compile: &UnitCompile<'_>) -> Result<Outputs, Stop> {
    let (object, store) = (compile.compile().await?.object, compile.farm.store());
    let mut ptx = Vec::new();
    for (device, module) in
        compile.unit.devices.iter().zip(compile.device_modules().await?).filter(|(device, _)| device.ptxas.is_some())
    {
        let request = compile.request(device, &store.put_blob(module.into()).await?, 0).await?;
        for piece in
            compile.farm.compile_module(&ModuleRequest { output: Output::Ptx.into(), ..request }).await??.pieces
        {
            let text = store.blob(result_of(piece.outcome.as_ref())?.output.as_ref()).await?;
            ptx.push((device.architecture().to_owned(), restorer(&piece)(&String::from_utf8_lossy(&text))));
        }
    }
    Outputs::of(&object, &ptx).map_err(Stop::unreadable)
}

/// Writes none of the command's outputs. Returns the exit status, and gives the report to `print`.
pub fn run(settings: &Settings, command: Invocation, print: impl FnOnce(&str)) -> u8 {
    Session::command(settings, async |session| {
        let hint = "give it a command that compiles one source with offload code, without -flto or -foffload-lto";
        let refused = || Stop::refused("there is nothing to compare in this command", hint);
        let listing = CommandLine::new(command).list(session).await?.ok_or_else(refused)?;
        let plan = Plan::new(&listing.jobs)?.ok_or_else(refused)?;
        let is_machine_code =
            |unit: &&Unit| !unit.emits_bitcode && unit.devices.iter().all(|device| !device.emits_bitcode);
        let unit = plan.units.first().filter(is_machine_code).filter(|_| plan.units.len() == 1).ok_or_else(refused)?;
        let farm = &Farm::for_units(session, &plan.units)?;
        let compile = UnitCompile { unit, farm, session };
        let (theirs, ours) = futures::try_join!(stock(session, &listing, unit), session.on_farm(farm, ours(&compile)))?;
        let (report, agrees) = compare(&theirs, &ours);
        print(&report);
        Ok(u8::from(!agrees))
    })
}
