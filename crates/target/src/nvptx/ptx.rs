//! Reads PTX, and puts its variables in a fixed order.

use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Shared memory keeps LLVM's order, which is fixed, and decides its padding.
fn is_shared(line: &str) -> bool {
    line.starts_with("// ") && line.trim_end().ends_with("has been demoted")
        || space(line) == Some(".shared")
}

fn space(line: &str) -> Option<&str> {
    let space = line
        .split(' ')
        .find(|word| !matches!(*word, ".visible" | ".weak" | ".extern" | ".common"))?;
    if matches!(space, ".global" | ".const" | ".shared") && line.trim_end().ends_with(';') {
        Some(space)
    } else {
        None
    }
}

fn names(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    let words = text.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == '$'));
    words.filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()))
}

/// Gives each source file a time of 1 and an unknown size. For a time of 0, ptxas would look at the
/// file, and put what it finds into the line table.
pub(super) fn fix_file_times(ptx: &str) -> String {
    let mut fixed = String::with_capacity(ptx.len());
    for line in ptx.lines() {
        fixed.push_str(line);
        if line.trim_start().starts_with(".file") && line.ends_with('"') {
            fixed.push_str(", 1, 0");
        }
        fixed.push('\n');
    }
    fixed
}

/// Whether an atomic instruction has no ordering at all. With `swaps_only`, only a compare-and-swap
/// counts.
pub fn has_unordered_atomic(ptx: &str, swaps_only: bool) -> bool {
    const ORDERINGS: [&str; 4] = ["relaxed", "acquire", "release", "acq_rel"];
    let mut atomics = ptx
        .split_whitespace()
        .filter(|word| word.starts_with("atom.") || word.starts_with("red."));
    atomics.any(|atomic| {
        (!swaps_only || atomic.contains(".cas."))
            && !atomic.split('.').any(|part| ORDERINGS.contains(&part))
    })
}

/// A function in PTX text.
struct Function<'a> {
    is_kernel: bool,
    body: &'a str,
}

/// Reads the function that ends a stretch of PTX, and returns it with its name.
fn read_function(text: &str) -> Option<(&str, Function<'_>)> {
    let (head, body) = text.split_once("\n{")?;
    let start = head.rfind(".entry ").max(head.rfind(".func "))?;
    let line = head[start..].lines().next()?;
    let before_parameters = line.rsplit_once('(').map_or(line, |(before, _)| before);
    let name = names(before_parameters).next_back()?;
    Some((
        name,
        Function {
            is_kernel: line.starts_with(".entry"),
            body,
        },
    ))
}

/// Whether an instruction, such as `fma.rn.f64`, rounds a floating-point value.
fn rounds(instruction: &str) -> bool {
    const ROUNDING: [&str; 14] = [
        "add", "sub", "mul", "fma", "mad", "div", "rcp", "sqrt", "rsqrt", "sin", "cos", "lg2",
        "ex2", "cvt",
    ];
    let Some((name, modifiers)) = instruction.split_once('.') else {
        return false;
    };
    ROUNDING.contains(&name)
        && modifiers
            .split('.')
            .any(|part| matches!(part, "f16" | "f32" | "f64"))
}

/// For each kernel, the kinds of instruction that round a floating-point value in it or in what it
/// calls. Counts would say nothing, since the optimiser may copy a loop in one module and not in
/// another.
pub fn float_instructions(ptx: &str) -> BTreeMap<&str, BTreeSet<String>> {
    let functions: HashMap<&str, Function> = ptx.split("\n}").filter_map(read_function).collect();
    let mut by_kernel = BTreeMap::new();
    for (&kernel, _) in functions.iter().filter(|(_, function)| function.is_kernel) {
        let mut seen = BTreeSet::from([kernel]);
        let mut pending = vec![kernel];
        let mut kinds = BTreeSet::new();
        while let Some(name) = pending.pop() {
            let body = functions[name].body;
            pending.extend(
                names(body).filter(|name| functions.contains_key(name) && seen.insert(*name)),
            );
            for instruction in body.split_whitespace().filter(|word| rounds(word)) {
                // Whether a sum is an `add` or a `sub` depends only on where a sign went.
                kinds.insert(instruction.replacen("sub.", "add.", 1));
            }
        }
        by_kernel.insert(kernel, kinds);
    }
    by_kernel
}

fn is_variable(line: &str) -> bool {
    space(line).is_some() || is_shared(line)
}

/// Sorts each run of declarations. A variable stays after those that its value names.
///
/// LLVM orders some by their address in its own memory, so two runs on one input would give
/// different cubins.
pub fn order_variables(ptx: &str) -> String {
    let mut lines: Vec<&str> = ptx.split_inclusive('\n').collect();
    for run in lines
        .chunk_by_mut(|a, b| is_variable(a) && is_variable(b))
        .filter(|run| run.len() > 1)
    {
        let mut depths: HashMap<&str, usize> = HashMap::new();
        let mut placed = Vec::new();
        for &line in run.iter() {
            let (head, value) = line.split_once(" = ").unwrap_or((line, ""));
            let depth = names(value)
                .filter_map(|name| depths.get(name))
                .max()
                .map_or(0, |deepest| deepest + 1);
            if let Some(name) = names(head).next_back() {
                depths.insert(name, depth);
            }
            let place = if is_shared(line) {
                None
            } else {
                Some((depth, head))
            };
            placed.push((place, line));
        }
        placed.sort_by_key(|(place, _)| *place);
        for (line, (_, sorted)) in run.iter_mut().zip(placed) {
            *line = sorted;
        }
    }
    lines.concat()
}

/// The runtime lists a cubin's constructors by the start of their names, and has one kernel call
/// them. Destructors work in the same way.
pub(super) const STRUCTOR_KERNELS: [(&str, &str); 2] = [
    ("__init_array_object_", "nvptx$device$init"),
    ("__fini_array_object_", "nvptx$device$fini"),
];

/// Makes sure that the functions which call constructors and destructors are kernels,
/// and spells them as LLVM does when it gets that right.
///
/// LLVM caches each function's annotations by its address, and makes these two late. One that lands
/// where a deleted function was is taken for a plain function, which nvlink drops, and then no
/// constructor runs.
pub fn restore_structor_kernels(mut ptx: String) -> String {
    for (_, name) in STRUCTOR_KERNELS {
        let Some(start) = ptx.find(&format!(".func {name}()")) else {
            continue;
        };
        let Some(body) = ptx[start..].find("\n{") else {
            continue;
        };
        let has_clusters = ptx
            .lines()
            .filter_map(|line| line.strip_prefix(".target sm_"))
            .any(|number| {
                number
                    .trim_end_matches(|sign: char| !sign.is_ascii_digit())
                    .parse::<u32>()
                    .is_ok_and(|sm| sm >= 90)
            });
        let clusters = if has_clusters {
            "\n.maxclusterrank 1"
        } else {
            ""
        };
        ptx.replace_range(
            start..start + body,
            &format!(".entry {name}()\n.maxntid 1, 1, 1{clusters}"),
        );
    }
    ptx
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_function_that_calls_the_destructors_becomes_a_kernel() {
        let module = |target, header| {
            format!(".target {target}\n.weak {header}\n{{\n\tret;\n}}\n.func other()\n{{\n}}\n")
        };
        for (target, limits) in [
            ("sm_80", ""),
            ("sm_90a", "\n.maxclusterrank 1"),
            ("sm_100, debug", "\n.maxclusterrank 1"),
        ] {
            let kernel = module(
                target,
                format!(".entry nvptx$device$fini()\n.maxntid 1, 1, 1{limits}"),
            );
            assert_eq!(
                restore_structor_kernels(module(target, ".func nvptx$device$fini() // x".into())),
                kernel
            );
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
        let module = |order: [usize; 6]| {
            format!(
                ".func f;\n{}\n.entry k\n",
                order.map(|at| lines[at]).concat()
            )
        };
        for order in [[2, 4, 5, 0, 3, 1], [3, 0, 1, 2, 4, 5], [0, 2, 1, 4, 3, 5]] {
            assert_eq!(order_variables(&module(order)), module([0, 1, 2, 3, 4, 5]));
        }
    }
}
