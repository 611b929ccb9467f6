//! Links the PTX modules of a cubin, and loads their variables into memory.

use crate::cubin::{self, Kind};
use crate::decode::{self, Function, Names, initialise};
use crate::library::LIBRARY;

use crate::memory::{Memory, Space};
use crate::ptx::{self, Linkage};
use crate::{Result, attachment};
use std::collections::{BTreeMap, HashMap};

/// The address of the first function. Like that of a variable it is not valid on the host, and it
/// cannot be read.
const FUNCTIONS: u64 = 1 << 61;

/// The address of the first function of `LIBRARY`.
const LIBRARY_FUNCTIONS: u64 = 1 << 60;

/// The code of all cubins that are loaded. As on a GPU, one can call a function of another through
/// its address.
pub struct Program {
    pub functions: Vec<Function>,
    /// What every `.extern .shared` array without a size stands for.
    pub dynamic_shared: u64,
}

/// The names in one cubin.
pub struct Image {
    /// The address of each definition that all its modules can see.
    globals: HashMap<String, u64>,
    /// What the linked cubin holds.
    symbols: HashMap<String, cubin::Symbol>,
}

pub enum Callee {
    Function(usize),
    /// An index into `LIBRARY`.
    Library(usize),
}

/// Chooses among the definitions of each name as a linker does: the strong one, or else the first
/// weak one.
#[derive(Default)]
struct Linker {
    strong: HashMap<String, u64>,
    weak: HashMap<String, u64>,
    function_count: u64,
}

/// One module's part in the link.
struct Placement<'a> {
    locals: HashMap<&'a str, u64>,
    /// Every variable that it defines, with its address, even if the linker chose another's.
    variables: Vec<(&'a ptx::Variable<'a>, u64)>,
}

impl Linker {
    fn place<'a>(
        &mut self,
        module: &'a ptx::Module<'a>,
        renamed: &BTreeMap<String, String>,
        dynamic_shared: u64,
        memory: &mut Memory,
    ) -> Result<Placement<'a>> {
        let mut definitions = Vec::new();
        let mut variables = Vec::new();
        for variable in &module.variables {
            if variable.linkage != Linkage::Extern {
                let address = memory.allocate(variable.space, variable.size, 0)?;
                definitions.push((variable.name, variable.linkage, address));
                variables.push((variable, address));
            } else if variable.space == Space::Shared && variable.size == 0 {
                definitions.push((variable.name, Linkage::Local, dynamic_shared));
            }
        }
        for function in &module.functions {
            let address = FUNCTIONS + self.function_count;
            self.function_count += 1;
            definitions.push((function.name, function.linkage, address));
            for (alias, _) in module
                .aliases
                .iter()
                .filter(|(_, target)| *target == function.name)
            {
                definitions.extend([
                    (*alias, Linkage::Local, address),
                    (*alias, Linkage::Weak, address),
                ]);
            }
        }

        let mut locals = HashMap::new();
        for (name, linkage, address) in definitions {
            let linked_name = renamed.get(name).map_or(name, String::as_str).to_owned();
            match linkage {
                Linkage::Visible => {
                    self.strong.insert(linked_name, address);
                }
                Linkage::Weak => {
                    self.weak.entry(linked_name).or_insert(address);
                }
                Linkage::Local | Linkage::Extern => {
                    locals.insert(name, address);
                }
            }
        }
        Ok(Placement { locals, variables })
    }

    fn globals(self) -> HashMap<String, u64> {
        let library = LIBRARY
            .iter()
            .zip(LIBRARY_FUNCTIONS..)
            .map(|((name, _), address)| ((*name).to_owned(), address));
        library.chain(self.weak).chain(self.strong).collect()
    }
}

impl Program {
    pub fn new(memory: &mut Memory) -> Self {
        let dynamic_shared = memory
            .allocate(Space::Shared, 0, 0)
            .expect("there is room for no bytes");
        Self {
            functions: Vec::new(),
            dynamic_shared,
        }
    }

    pub fn load(&mut self, cubin: &[u8], memory: &mut Memory) -> Result<Image> {
        let attached = attachment::modules(cubin)?;
        let modules = attached
            .iter()
            .map(|module| ptx::parse(&module.ptx))
            .collect::<Result<Vec<_>>>()?;

        let mut linker = Linker {
            function_count: self.functions.len() as u64,
            ..Linker::default()
        };
        let mut placements = Vec::new();
        for (module, attached) in modules.iter().zip(&attached) {
            placements.push(linker.place(
                module,
                &attached.renamed,
                self.dynamic_shared,
                memory,
            )?);
        }
        let globals = linker.globals();

        for ((module, attached), placement) in modules.iter().zip(&attached).zip(&placements) {
            let names = Names {
                renamed: &attached.renamed,
                locals: &placement.locals,
                globals: &globals,
            };
            for &(variable, address) in &placement.variables {
                initialise(variable, address, &names, memory)?;
            }
            for function in &module.functions {
                self.functions
                    .push(decode::function(function, &names, memory)?);
            }
        }
        let symbols = cubin::symbols(cubin)?
            .into_iter()
            .map(|symbol| (symbol.name.clone(), symbol))
            .collect();
        Ok(Image { globals, symbols })
    }

    pub fn callee(&self, address: u64) -> Result<Callee> {
        let index = address.wrapping_sub(FUNCTIONS) as usize;
        if self
            .functions
            .get(index)
            .is_some_and(|function| !function.is_kernel)
        {
            return Ok(Callee::Function(index));
        }
        match address.wrapping_sub(LIBRARY_FUNCTIONS) as usize {
            index if index < LIBRARY.len() => Ok(Callee::Library(index)),
            _ => Err(format!(
                "{address:#x} is called, but is not the address of a device function"
            )
            .into()),
        }
    }
}

impl Image {
    /// The address and the size of a symbol, if the cubin has one of this name and kind.
    fn find(&self, name: &str, kind: Kind) -> Result<Option<(u64, usize)>> {
        let Some(symbol) = self.symbols.get(name).filter(|symbol| symbol.kind == kind) else {
            return Ok(None);
        };
        match self.globals.get(name) {
            Some(&address) => Ok(Some((address, symbol.size))),
            None => Err(format!(
                "{name} has no PTX: build all code with --cuda-path=$KFARM_TEST_SIM_CUDA"
            )
            .into()),
        }
    }

    /// An index into the program's functions.
    pub fn kernel(&self, name: &str) -> Result<Option<usize>> {
        Ok(self
            .find(name, Kind::Kernel)?
            .map(|(address, _)| (address - FUNCTIONS) as usize))
    }

    pub fn variable(&self, name: &str) -> Result<Option<(u64, usize)>> {
        self.find(name, Kind::Variable)
    }
}
