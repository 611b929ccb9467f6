//! Reads PTX, and puts its variables in a fixed order.

use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Shared memory keeps LLVM's order, which is fixed, and decides its padding.
fn is_shared(line: &str) -> bool {
    line.starts_with("// ") && line.trim_end().ends_with("has been demoted") || space(line) == Some(".shared")
}

fn space(line: &str) -> Option<&str> {
    let is_linkage = |word: &&str| [".visible", ".weak", ".extern", ".common"].contains(word);
    let is_space = |word: &&str| [".global", ".const", ".shared"].contains(word);
    line.split(' ').find(|word| !is_linkage(word)).filter(is_space).filter(|_| line.trim_end().ends_with(';'))
}

fn names(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    let words = text.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == '$'));
    words.filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()))
}

/// Whether an atomic instruction has no ordering at all. With `swaps_only`, only a compare-and-swap counts.
pub fn has_unordered_atomic(ptx: &str, swaps_only: bool) -> bool {
    let is_ordering = |part: &str| ["relaxed", "acquire", "release", "acq_rel"].contains(&part);
    let mut atomics = ptx.split_whitespace().filter(|word| word.starts_with("atom.") || word.starts_with("red."));
    atomics.any(|atomic| (!swaps_only || atomic.contains(".cas.")) && !atomic.split('.').any(is_ordering))
}

/// For each kernel, the kinds of instruction that round a floating-point value in it or in what it calls. Their counts
/// say nothing, since the optimiser may copy a loop in one module and not in another.
pub fn float_instructions<'a>(ptx: &'a str) -> BTreeMap<&'a str, BTreeSet<String>> {
    const ROUNDING: [&str; 14] =
        ["add", "sub", "mul", "fma", "mad", "div", "rcp", "sqrt", "rsqrt", "sin", "cos", "lg2", "ex2", "cvt"];
    let function = |text| {
        let (head, body) = str::split_once(text, "\n{")?;
        let start = head.rfind(".entry ").max(head.rfind(".func "))?;
        let line = head[start..].lines().next()?;
        Some((
            names(line.rsplit_once('(').map_or(line, |(before, _)| before)).next_back()?,
            (line.starts_with(".entry"), body),
        ))
    };
    let functions: HashMap<&str, (bool, &str)> = ptx.split("\n}").filter_map(function).collect();
    let of_kernel = |kernel: &'a str| {
        let (mut seen, mut pending, mut kinds) = (BTreeSet::from([kernel]), vec![kernel], BTreeSet::new());
        while let Some((_, body)) = pending.pop().and_then(|name| functions.get(name)) {
            pending.extend(names(body).filter(|name| functions.contains_key(name) && seen.insert(*name)));
            let rounds = |word: &&str| {
                word.split_once('.').is_some_and(|(name, rest)| {
                    ROUNDING.contains(&name) && rest.split('.').any(|part| ["f16", "f32", "f64"].contains(&part))
                })
            };
            // Which of the two it is depends only on where a sign went.
            kinds.extend(body.split_whitespace().filter(rounds).map(|word| word.replacen("sub.", "add.", 1)));
        }
        (kernel, kinds)
    };
    functions.iter().filter(|(_, (is_kernel, _))| *is_kernel).map(|(&name, _)| of_kernel(name)).collect()
}

/// Sorts each run of declarations. A variable stays after those that its value names.
///
/// LLVM orders some by their address in its own memory, so two runs on one input would give different cubins.
pub fn order_variables(ptx: &str) -> String {
    let is_variable = |line: &str| space(line).is_some() || is_shared(line);
    let mut lines: Vec<&str> = ptx.split_inclusive('\n').collect();
    for run in lines.chunk_by_mut(|a, b| is_variable(a) && is_variable(b)).filter(|run| run.len() > 1) {
        let mut depths: HashMap<&str, usize> = HashMap::new();
        let mut place = |line| {
            let (head, value) = str::split_once(line, " = ").unwrap_or((line, ""));
            let depth = names(value).filter_map(|name| depths.get(name)).max().map_or(0, |deepest| deepest + 1);
            depths.extend(names(head).next_back().map(|name| (name, depth)));
            ((!is_shared(line)).then_some((depth, head)), line)
        };
        let mut placed: Vec<_> = run.iter().map(|&line| place(line)).collect();
        placed.sort_by_key(|(place, _)| *place);
        run.iter_mut().zip(placed).for_each(|(line, (_, sorted))| *line = sorted);
    }
    lines.concat()
}

/// The kernels through which the runtime calls a program's global constructors and destructors.
const STRUCTOR_KERNELS: [&str; 2] = ["nvptx$device$init", "nvptx$device$fini"];

/// Makes sure that they are kernels, and spells them as LLVM does when it gets that right.
///
/// LLVM caches each function's annotations by its address, and makes these two late. One that lands where a deleted
/// function was is taken for a plain function, which nvlink drops, and then no constructor runs.
pub fn restore_structor_kernels(mut ptx: String) -> String {
    for name in STRUCTOR_KERNELS {
        let Some(start) = ptx.find(&format!(".func {name}()")) else { continue };
        let Some(body) = ptx[start..].find("\n{") else { continue };
        let has_clusters = ptx.lines().filter_map(|line| line.strip_prefix(".target sm_")).any(|number| {
            number.trim_end_matches(|sign: char| !sign.is_ascii_digit()).parse::<u32>().is_ok_and(|sm| sm >= 90)
        });
        let clusters = if has_clusters { "\n.maxclusterrank 1" } else { "" };
        ptx.replace_range(start..start + body, &format!(".entry {name}()\n.maxntid 1, 1, 1{clusters}"));
    }
    ptx
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_function_that_calls_the_destructors_becomes_a_kernel() {
        let module =
            |target, header| format!(".target {target}\n.weak {header}\n{{\n\tret;\n}}\n.func other()\n{{\n}}\n");
        for (target, limits) in
            [("sm_80", ""), ("sm_90a", "\n.maxclusterrank 1"), ("sm_100, debug", "\n.maxclusterrank 1")]
        {
            let kernel = module(target, format!(".entry nvptx$device$fini()\n.maxntid 1, 1, 1{limits}"));
            assert_eq!(restore_structor_kernels(module(target, ".func nvptx$device$fini() // x".into())), kernel);
            assert_eq!(restore_structor_kernels(kernel.clone()), kernel);
        }
    }

    #[test]
    fn any_order_that_llvm_may_choose_gives_one_that_ptxas_accepts() {
        let lines = [
            ".shared .align 8 .b8 second[4];\n",
            ".shared .align 4 .u32 first;\n",
            ".global .align 4 .u32 z = 40;\n",
            ".weak .const .align 8 .b8 y[48];\n",
            ".global .align 8 .u64 b[2] = {1, generic(z)};\n",
            ".global .align 8 .u64 a$ref = generic(b);\n",
        ];
        let module = |order: [usize; 6]| format!(".func f;\n{}\n.entry k\n", order.map(|at| lines[at]).concat());
        for order in [[2, 4, 5, 0, 3, 1], [3, 0, 1, 2, 4, 5], [0, 2, 1, 4, 3, 5]] {
            assert_eq!(order_variables(&module(order)), module([0, 1, 2, 3, 4, 5]));
        }
    }
}
