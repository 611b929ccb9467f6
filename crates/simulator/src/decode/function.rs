//! Decodes one function, statement by statement.

use super::opcode;
use super::scope::{Meaning, Scope};
use super::values::{Names, initialise};
use crate::Result;
use crate::instruction::{Instruction, Operation, Signature, Source};
use crate::memory::Memory;
use crate::ptx::{self, Operand, Statement};
use std::collections::HashMap;

pub struct Function {
    /// As the cubin has it.
    pub name: String,
    pub is_kernel: bool,
    pub max_threads: Option<u32>,
    pub signature: Signature,
    pub register_count: usize,
    pub frame_size: usize,
    pub frame_alignment: usize,
    pub code: Vec<Instruction>,
}

pub fn function(syntax: &ptx::Function, names: &Names, memory: &mut Memory) -> Result<Function> {
    let mut decoder = Decoder {
        scope: Scope::new(names),
        names,
        memory,
        code: Vec::new(),
        targets: HashMap::new(),
    };
    // The parameters come first, so that a kernel's lie in its frame as they do in the launch's
    // buffer.
    let parameters = syntax
        .parameters
        .iter()
        .map(|parameter| decoder.scope.add_to_frame(parameter))
        .collect();
    let results = syntax
        .results
        .iter()
        .map(|result| decoder.scope.add_to_frame(result))
        .collect();
    decoder.block(&syntax.body)?;
    let Decoder {
        scope, mut code, ..
    } = decoder;
    code.push(without_operands(Operation::Return));
    Ok(Function {
        name: names.in_cubin(syntax.name).to_owned(),
        is_kernel: syntax.is_kernel,
        max_threads: syntax.max_threads,
        signature: Signature {
            results,
            parameters,
        },
        register_count: scope.register_count,
        frame_size: scope.frame_size,
        frame_alignment: scope.frame_alignment,
        code,
    })
}

fn without_operands(operation: Operation) -> Instruction {
    Instruction {
        guard: None,
        operation,
        results: Vec::new(),
        sources: Vec::new(),
    }
}

fn count_instructions(statement: &Statement) -> usize {
    match statement {
        Statement::Instruction(_) => 1,
        Statement::Block(inner) => inner.iter().map(count_instructions).sum(),
        _ => 0,
    }
}

struct Decoder<'a> {
    scope: Scope<'a>,
    names: &'a Names<'a>,
    memory: &'a mut Memory,
    code: Vec<Instruction>,
    /// The labels of each list of branch targets.
    targets: HashMap<&'a str, &'a [&'a str]>,
}

impl<'a> Decoder<'a> {
    fn block(&mut self, statements: &'a [Statement<'a>]) -> Result<()> {
        self.scope.open();
        let mut index = self.code.len();
        for statement in statements {
            if let Statement::Label(name) = statement {
                self.scope.declare(name, Meaning::Label(index));
            }
            index += count_instructions(statement);
        }
        for statement in statements {
            match statement {
                Statement::Label(_) => {}
                Statement::Targets(name, labels) => {
                    self.targets.insert(name, labels);
                }
                Statement::Block(inner) => self.block(inner)?,
                &Statement::Registers {
                    name,
                    count,
                    is_128_bits,
                } => self.scope.add_registers(name, count, is_128_bits),
                Statement::Variable(variable) => self.variable(variable)?,
                Statement::Instruction(syntax) => self.code.push(self.instruction(syntax)),
            }
        }
        self.scope.close();
        Ok(())
    }

    fn variable(&mut self, variable: &ptx::Variable<'a>) -> Result<()> {
        if variable.space == crate::memory::Space::Local {
            self.scope.add_to_frame(variable);
            return Ok(());
        }
        let address = self.memory.allocate(variable.space, variable.size, 0)?;
        self.scope.declare(variable.name, Meaning::Address(address));
        initialise(variable, address, self.names, self.memory)
    }

    /// What cannot be decoded fails a launch only if a thread reaches it.
    fn instruction(&self, syntax: &ptx::Instruction) -> Instruction {
        let fail =
            |error| Operation::Fail(format!("unknown instruction `{}`: {error}", syntax.opcode));
        let mut instruction = self
            .unguarded(syntax)
            .unwrap_or_else(|error| without_operands(fail(error)));
        match syntax
            .guard
            .as_ref()
            .map(|guard| self.scope.source(guard, None))
            .transpose()
        {
            Ok(guard) => instruction.guard = guard,
            Err(error) => instruction.operation = fail(error),
        }
        instruction
    }

    fn unguarded(&self, syntax: &ptx::Instruction) -> Result<Instruction> {
        match (syntax.opcode.trim_end_matches(".uni"), &syntax.operands[..]) {
            ("bra", [Operand::Name(label)]) => {
                return Ok(without_operands(Operation::Branch(
                    self.scope.label(label)?,
                )));
            }
            ("brx.idx", [index, Operand::Name(list)]) => {
                let labels = self
                    .targets
                    .get(list)
                    .ok_or("it names no list of targets")?;
                let targets = labels
                    .iter()
                    .map(|label| self.scope.label(label))
                    .collect::<Result<_>>()?;
                return Ok(Instruction {
                    sources: vec![self.scope.source(index, None)?],
                    ..without_operands(Operation::BranchByIndex(targets))
                });
            }
            ("call", operands) => return self.call(operands),
            _ => {}
        }
        let opcode::Decoded {
            mut operation,
            has_result,
            source_type,
        } = opcode::decode(syntax.opcode)?;
        let mut results = Vec::new();
        let mut sources = Vec::new();
        for (position, operand) in syntax.operands.iter().enumerate() {
            if position == 0 && has_result {
                self.scope.push_results(operand, &mut results)?;
            } else {
                self.scope
                    .push_sources(operand, source_type, &mut sources)?;
            }
        }
        // `mov.b64 d, {a, b}` joins two values, and `mov.b64 {a, b}, d` parts one.
        if let (Operation::Move, Some(whole)) = (&operation, source_type) {
            match (results.len() as u32, sources.len() as u32) {
                (1, parts @ 2..) => operation = Operation::Pack(whole.bits() / parts),
                (parts @ 2.., 1) => operation = Operation::Unpack(whole.bits() / parts),
                _ => {}
            }
        }
        Ok(Instruction {
            guard: None,
            operation,
            results,
            sources,
        })
    }

    /// `call (results), function, (parameters), prototype`, where all but the function may be
    /// absent.
    fn call(&self, mut operands: &[Operand]) -> Result<Instruction> {
        let mut signature = Signature::default();
        if let [Operand::List(results), rest @ ..] = operands {
            signature.results = results
                .iter()
                .map(|result| self.scope.parameter(result))
                .collect::<Result<_>>()?;
            operands = rest;
        }
        if let Some(Operand::List(parameters)) = operands.get(1) {
            signature.parameters = parameters
                .iter()
                .map(|at| self.scope.parameter(at))
                .collect::<Result<_>>()?;
        }
        let callee: Source = self
            .scope
            .source(operands.first().ok_or("it names no function")?, None)?;
        Ok(Instruction {
            sources: vec![callee],
            ..without_operands(Operation::Call(Box::new(signature)))
        })
    }
}
