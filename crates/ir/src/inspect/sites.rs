//! Finds each place where a module has a construct, a large variable, or a use of a symbol.

use super::atomics::Atomic;
use super::frame::{Frame, SAVE};
use super::program::Program;
use super::site::Site;
use super::symbols::has_bad_name;
use crate::code::{self, Instruction};
use kfarm_proto::Finding;

use super::{division, math};
use crate::module::SymbolId;
use crate::naming::demangle;
use crate::symbol::{Shape, Symbol};
use crate::{BackendLimitation, types};

/// A kind of memory of which a GPU has little.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Shared,
    Constant,
}

const MOVES: [&str; 8] = [
    "load",
    "store",
    "alloca",
    "phi",
    "ret",
    "bitcast",
    "getelementptr",
    "select",
];

fn type_words<'a>(instruction: &Instruction<'a>) -> impl Iterator<Item = &'a str> {
    instruction.operands.split([' ', ',', '(', ')', '<', '>'])
}

impl<'a> Program<'a> {
    fn in_code(&self, describe: impl Fn(&Instruction<'a>) -> Option<String>) -> Vec<Site<'a>> {
        let instructions = self
            .symbols()
            .flat_map(|(id, symbol)| code::instructions(symbol).map(move |at| (id, at)));
        instructions
            .filter_map(|(id, at)| Some(Site::in_function(id, at, describe(&at)?)))
            .collect()
    }

    fn atomics(&self, wanted: impl Fn(&Atomic) -> bool) -> Vec<Site<'a>> {
        self.in_code(|at| {
            Atomic::parse(at)
                .filter(&wanted)
                .map(|atomic| atomic.describe(&self.module))
        })
    }

    pub(super) fn at_symbol(&self, symbol: SymbolId, noun: &str) -> Site<'a> {
        Site {
            symbol,
            instruction: None,
            what: format!("{noun} '{}'", demangle(&self.name(symbol))),
            is_doubtful: false,
        }
    }

    fn at_symbols(&self, noun: &str, wanted: impl Fn(&Symbol) -> bool) -> Vec<Site<'a>> {
        self.symbols()
            .filter(|(_, symbol)| wanted(symbol))
            .map(|(id, _)| self.at_symbol(id, noun))
            .collect()
    }

    pub fn sites(&self, limitation: BackendLimitation) -> Vec<Site<'a>> {
        let module = &self.module;
        match limitation {
            BackendLimitation::Stack | BackendLimitation::ReusedAlloca => self
                .symbols()
                .flat_map(|(id, symbol)| stack_sites(id, symbol, limitation))
                .collect(),
            BackendLimitation::Fence => self.atomics(|atomic| atomic.opcode == "fence"),
            BackendLimitation::OrderedAccess => {
                self.atomics(|atomic| atomic.is_access() && atomic.is_ordered())
            }
            BackendLimitation::WideAtomic => {
                self.atomics(|atomic| atomic.is_wide(module) || atomic.is_misaligned(module))
            }
            BackendLimitation::DroppedOrdering => {
                let mut sites = self.atomics(|atomic| atomic.is_update() && atomic.is_ordered());
                for site in sites.iter_mut() {
                    site.is_doubtful = self.ordering_is_an_argument(site);
                }
                sites
            }
            BackendLimitation::WideFloat => self.in_code(|at| {
                let wide = type_words(at)
                    .find(|word| matches!(*word, "fp128" | "ppc_fp128" | "x86_fp80"))?;
                let computes = at.result.is_some() && !MOVES.contains(&at.opcode);
                if !computes || at.opcode == "call" && !at.calls("llvm.") {
                    return None;
                }
                Some(format!("arithmetic on {wide}"))
            }),
            BackendLimitation::Math => self.in_code(|at| {
                let (callee, _) = at
                    .call()
                    .filter(|(callee, _)| math::is_missing(module, callee))?;
                Some(format!("a call to {callee}"))
            }),
            BackendLimitation::Division => self.in_code(|at| {
                Some(format!(
                    "a division of i{}",
                    division::Division::parse(at)?.bits
                ))
            }),
            BackendLimitation::WideConversion => self.in_code(|at| {
                let wide = type_words(at)
                    .filter_map(types::integer_bits)
                    .find(|&bits| bits > 64)?;
                let converts = matches!(at.opcode, "fptosi" | "fptoui" | "sitofp" | "uitofp");
                if converts {
                    Some(format!("a conversion between i{wide} and floating point"))
                } else {
                    None
                }
            }),
            BackendLimitation::Alias => {
                self.at_symbols("the alias", |symbol| symbol.shape == Shape::Alias)
            }
            BackendLimitation::LocalName => {
                self.at_symbols("the symbol", |at| at.linkage.is_local() && has_bad_name(at))
            }
            BackendLimitation::ExternalName => self.at_symbols("the symbol", |at| {
                !at.linkage.is_local() && has_bad_name(at)
            }),
            BackendLimitation::LineTables => {
                let kernels = self
                    .kernels
                    .iter()
                    .filter(|_| self.text.contains("emissionKind: LineTablesOnly"));
                kernels
                    .map(|&id| self.at_symbol(id, "line tables for the optimised kernel"))
                    .collect()
            }
            BackendLimitation::Constructor => self
                .structors()
                .map(|id| self.at_symbol(id, "the global constructor or destructor"))
                .collect(),
            BackendLimitation::CircularGlobals => self
                .cycles()
                .into_iter()
                .map(|cycle| self.at_cycle(&cycle))
                .collect(),
        }
    }

    fn at_cycle(&self, cycle: &[SymbolId]) -> Site<'a> {
        let names: Vec<String> = cycle
            .iter()
            .map(|&id| format!("'{}'", demangle(&self.name(id))))
            .collect();
        let what = match &names[..] {
            [one] => format!("the variable {one}, whose value holds its own address"),
            _ => format!(
                "the variables {}, whose values hold each other's addresses",
                names.join(" and ")
            ),
        };
        Site {
            what,
            ..self.at_symbol(cycle[0], "")
        }
    }

    /// For an ordering that is not a constant, clang makes a switch with a case for each, the
    /// relaxed one too.
    fn ordering_is_an_argument(&self, site: &Site) -> bool {
        let all: Vec<Instruction> = code::instructions(&self.module.symbols[site.symbol]).collect();
        let own_target = site.instruction.and_then(|own| own.clauses().next());
        let has_relaxed_twin = all.iter().any(|at| {
            Atomic::parse(at).is_some_and(|atomic| !atomic.is_ordered())
                && at.clauses().next() == own_target
        });
        has_relaxed_twin && all.iter().any(|at| at.opcode == "switch")
    }

    /// The sites that are sure, with one finding for each description.
    pub fn findings(&self, limitation: BackendLimitation) -> Vec<Finding> {
        let sure = self
            .sites(limitation)
            .into_iter()
            .filter(|site| !site.is_doubtful);
        self.summarise(limitation, sure.map(|site| (site.what, site.symbol)))
    }

    pub(crate) fn summarise(
        &self,
        limitation: BackendLimitation,
        found: impl Iterator<Item = (String, SymbolId)>,
    ) -> Vec<Finding> {
        let mut by_detail = std::collections::BTreeMap::<String, Vec<SymbolId>>::new();
        for (detail, symbol) in found {
            by_detail.entry(detail).or_default().push(symbol);
        }
        let mut findings = Vec::new();
        for (detail, symbols) in by_detail {
            findings.push(Finding {
                code: limitation.code().to_owned(),
                detail,
                kernels: self.kernels_of(symbols),
            });
        }
        findings
    }

    /// The first use of the symbol in each function or variable. `what` is the user's name.
    pub fn uses(&self, name: &str) -> Vec<Site<'a>> {
        let Some(used) = self.find(name) else {
            return Vec::new();
        };
        let spelled = self.module.symbols[used].name;
        let mut sites = Vec::new();
        for &user in &self.users[used] {
            let instruction =
                code::instructions(&self.module.symbols[user]).find(|at| at.mentions(spelled));
            sites.push(Site {
                symbol: user,
                instruction,
                what: self.name(user),
                is_doubtful: false,
            });
        }
        sites
    }

    /// The instructions from this line and column of a source. `what` is their function's name.
    pub fn sites_at(&self, file: &str, line: u32, column: u32) -> Vec<Site<'a>> {
        let wanted = format!("line: {line},");
        let mut sites = self.in_code(|at| {
            self.module
                .metadata
                .get(at.location()?)?
                .contains(&wanted)
                .then(String::new)
        });
        sites.retain(|site| {
            let place = self.place(site);
            place.column == column
                && place
                    .file
                    .is_some_and(|own| own.ends_with(file.trim_start_matches("./")))
        });
        sites.dedup_by_key(|site| site.symbol);
        sites
            .into_iter()
            .map(|site| Site {
                what: self.name(site.symbol),
                ..site
            })
            .collect()
    }

    /// The variables that the module defines in the space, with their sizes in bytes. `what` is the
    /// variable's name.
    pub fn variables(&self, space: Space) -> Vec<(Site<'a>, u64)> {
        let number = match space {
            Space::Shared => self.target.shared_memory,
            Space::Constant => self.target.constant_memory,
        };
        let mut variables = Vec::new();
        for (id, symbol) in self.symbols() {
            if symbol.defined
                && symbol.shape == Shape::Variable
                && Some(symbol.address_space) == number
                && let Some(size) = self.module.size_of(symbol.value_type())
            {
                variables.push((
                    Site {
                        what: self.name(id),
                        ..self.at_symbol(id, "")
                    },
                    size,
                ));
            }
        }
        variables
    }
}

fn stack_sites<'a>(
    id: SymbolId,
    symbol: &Symbol<'a>,
    limitation: BackendLimitation,
) -> Vec<Site<'a>> {
    let frame = Frame::of(symbol);
    let mut sites = Vec::new();
    for alloca in frame.allocas() {
        let what = match limitation {
            BackendLimitation::Stack if alloca.has_fixed_size() => {
                "a stack allocation in the middle of a function"
            }
            BackendLimitation::Stack => "a stack allocation whose size is known only at run time",
            _ if frame.is_reused(&alloca) => "a stack allocation",
            _ => continue,
        };
        sites.push(Site::in_function(id, alloca.instruction, what.to_owned()));
    }
    if limitation == BackendLimitation::Stack && sites.is_empty() {
        let saves = frame.instructions().filter(|at| at.calls(SAVE));
        sites
            .extend(saves.map(|&at| {
                Site::in_function(id, at, "a save and restore of the stack".to_owned())
            }));
    }
    sites
}
