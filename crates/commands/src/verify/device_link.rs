//! Runs a device link with the stock linker and with kfarm, and compares each kernel.

use super::compare::{differences, label, much_worse};
use super::disassembly::{self, Functions};
use super::report::{Check, Report};
use kfarm_image::Image;
use kfarm_launcher::link::inspect::Link;
use kfarm_launcher::{CompileError, Session};
use kfarm_target::{KernelResources, Target};
use std::collections::{BTreeMap, BTreeSet};

/// How the instructions start with which a kernel calls a function.
const CALL: &str = "s_swap";

/// What one of the two links gave.
#[derive(Default)]
struct Linked {
    /// By architecture and name.
    kernels: BTreeMap<(String, String), Kernel>,
    symbols: BTreeSet<String>,
    /// For each architecture, the kinds of floating-point instruction in all its functions.
    rounding: BTreeMap<String, BTreeSet<String>>,
}

struct Kernel {
    resources: KernelResources,
    occupancy: u32,
    /// Empty if the target's code cannot be disassembled.
    instructions: Vec<String>,
    /// The kinds of its floating-point instructions. A kernel that makes calls has no such list.
    rounding: Option<BTreeSet<String>>,
}

/// Returns `None` if the link has no device LTO.
pub(super) async fn check(
    session: &Session<'_>,
    link: &Link<'_>,
) -> Result<Option<Report>, CompileError> {
    let Some(own_images) = link.own_images().await? else {
        return Ok(None);
    };
    let ours = Linked::read(session, link, &own_images).await?;
    let stock = Linked::read(session, link, &link.stock_images().await?).await?;
    let names = |linked: &Linked| {
        linked
            .kernels
            .keys()
            .map(|(gpu, name)| format!("{gpu} {name}"))
            .collect()
    };
    let lost = stock.symbols.difference(&ours.symbols);
    let pairs = pair_up(&stock, &ours);

    let mut checks = vec![
        Check::new(
            "kernels",
            stock.kernels.len(),
            differences(&names(&stock), &names(&ours)),
        ),
        Check::new(
            "device symbols",
            stock.symbols.len(),
            lost.map(|name| format!("only stock has {name}")).collect(),
        ),
    ];
    if !stock.rounding.is_empty() {
        checks.push(same_rounding(&stock, &ours, &pairs));
        checks.push(count_equal(&pairs));
    }
    checks.push(warn("kernels' resources", &pairs, |old, new| {
        much_worse(&old.resources, &new.resources)
    }));
    checks.push(warn("kernels' occupancy and stack", &pairs, heavier_loads));
    Ok(Some(Report(checks)))
}

impl Linked {
    async fn read(
        session: &Session<'_>,
        link: &Link<'_>,
        images: &[Image],
    ) -> Result<Self, CompileError> {
        let mut linked = Self::default();
        for image in images {
            let target = image.target().unwrap_or(Target::Cpu);
            let mut functions = Functions::new();
            if target.rounding_kind.is_some() {
                functions = disassembly::of_image(session, &link.clang(), image).await?;
            }
            linked.add(target, image, functions)?;
        }
        Ok(linked)
    }

    fn add(
        &mut self,
        target: Target,
        image: &Image,
        mut functions: Functions,
    ) -> Result<(), CompileError> {
        let architecture = image.architecture();
        let symbols = kfarm_image::symbols(&image.bytes)?;
        // A weak function may be left in one link, and inlined everywhere in the other.
        let lasting = symbols
            .defined
            .iter()
            .filter(|name| !symbols.weak.contains(name) || name.starts_with("__omp_"));
        self.symbols
            .extend(lasting.map(|name| format!("{architecture} {name}")));
        if !functions.is_empty() {
            self.rounding.insert(
                architecture.to_owned(),
                rounding(target, functions.values().flatten()),
            );
        }
        for resources in kfarm_image::resources(&image.bytes)?.kernels {
            let instructions = functions.remove(&resources.name).unwrap_or_default();
            let makes_calls = instructions.iter().any(|name| name.starts_with(CALL));
            let key = (architecture.to_owned(), resources.name.clone());
            let kernel = Kernel {
                occupancy: (target.occupancy)(architecture, &resources),
                rounding: Some(rounding(target, &instructions)).filter(|_| !makes_calls),
                instructions,
                resources,
            };
            self.kernels.insert(key, kernel);
        }
        Ok(())
    }
}

fn rounding<'a>(
    target: Target,
    instructions: impl IntoIterator<Item = &'a String>,
) -> BTreeSet<String> {
    instructions
        .into_iter()
        .filter_map(|name| target.rounding_kind?(name))
        .collect()
}

/// A kernel's title, stock's form of it and kfarm's.
type Pair<'a> = (String, &'a Kernel, &'a Kernel);

fn pair_up<'a>(stock: &'a Linked, ours: &'a Linked) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    for (key @ (architecture, name), old) in &stock.kernels {
        pairs.extend(
            ours.kernels
                .get(key)
                .map(|new| (label(architecture, name), old, new)),
        );
    }
    pairs
}

fn same_rounding(stock: &Linked, ours: &Linked, pairs: &[Pair<'_>]) -> Check {
    let mut sets = Vec::new();
    for (title, old, new) in pairs {
        sets.push((
            title.clone(),
            old.rounding.as_ref().zip(new.rounding.as_ref()),
        ));
    }
    for (architecture, kinds) in &stock.rounding {
        sets.push((
            format!("all {architecture} code"),
            Some(kinds).zip(ours.rounding.get(architecture)),
        ));
    }
    let mut faults = Vec::new();
    for (title, both) in sets {
        if let Some((old, new)) = both.filter(|(old, new)| old != new) {
            faults.push(format!("{title}: {}", differences(old, new).join(", ")));
        }
    }
    Check::new(
        "kernels' floating-point instructions",
        listed(pairs).count(),
        faults,
    )
}

fn listed<'a>(pairs: &'a [Pair<'a>]) -> impl Iterator<Item = &'a Pair<'a>> {
    pairs
        .iter()
        .filter(|(_, old, _)| !old.instructions.is_empty())
}

/// A kernel whose code differs is worth a line only if it has grown by a tenth.
fn count_equal(pairs: &[Pair<'_>]) -> Check {
    let equal = listed(pairs)
        .filter(|(_, old, new)| old.instructions == new.instructions)
        .count();
    let subject = format!("kernels' instructions, of which {equal} have stock's sequence");
    Check {
        count: listed(pairs).count(),
        ..warn(&subject, pairs, much_longer)
    }
}

/// A kernel that makes calls in only one of the links has had them inlined in the other.
fn much_longer(old: &Kernel, new: &Kernel) -> Vec<String> {
    let [before, after] = [old, new].map(|kernel| kernel.instructions.len());
    if old.rounding.is_some() == new.rounding.is_some() && after * 10 > before * 11 {
        return vec![format!("instructions {before} -> {after}")];
    }
    Vec::new()
}

fn heavier_loads(old: &Kernel, new: &Kernel) -> Vec<String> {
    let mut faults = Vec::new();
    if new.occupancy < old.occupancy {
        faults.push(format!("occupancy {} -> {}", old.occupancy, new.occupancy));
    }
    if new.resources.stack_bytes > old.resources.stack_bytes {
        faults.push(format!(
            "stack {} -> {} bytes",
            old.resources.stack_bytes, new.resources.stack_bytes
        ));
    }
    faults
}

/// A check that only warns, of each kernel for which `find` has something to say.
fn warn(
    subject: &str,
    pairs: &[Pair<'_>],
    find: impl Fn(&Kernel, &Kernel) -> Vec<String>,
) -> Check {
    let mut faults = Vec::new();
    for (title, old, new) in pairs {
        let found = find(old, new);
        if !found.is_empty() {
            faults.push(format!("{title}: {}", found.join(", ")));
        }
    }
    Check {
        only_warns: true,
        ..Check::new(subject, pairs.len(), faults)
    }
}
