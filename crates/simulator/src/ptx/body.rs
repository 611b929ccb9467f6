//! Parses the statements of a function.

use super::syntax::{Instruction, Linkage, Operand, Statement};
use super::tokens::Tokens;
use super::variables::variable;
use crate::Result;

/// From after a `{` through its `}`.
pub fn block<'a>(tokens: &mut Tokens<'a>) -> Result<Vec<Statement<'a>>> {
    let mut statements = Vec::new();
    while !tokens.accept("}") {
        match tokens.peek() {
            ".loc" => tokens.skip_line(),
            ".pragma" | ".callprototype" | ";" => tokens.skip_through(";")?,
            "{" => {
                tokens.take()?;
                statements.push(Statement::Block(block(tokens)?));
            }
            directive if directive == ".reg" || directive.starts_with(".reg.") => {
                statements.extend(registers(tokens)?)
            }
            directive if directive.starts_with('.') => {
                statements.push(Statement::Variable(variable(tokens, Linkage::Local)?));
                tokens.expect(";")?;
            }
            _ => statements.push(label_or_instruction(tokens)?),
        }
    }
    Ok(statements)
}

fn registers<'a>(tokens: &mut Tokens<'a>) -> Result<Vec<Statement<'a>>> {
    let mut is_128_bits = false;
    while tokens.peek().starts_with('.') {
        is_128_bits = tokens.take()?.ends_with(".b128");
    }
    tokens.list(";", |tokens| {
        let name = tokens.take()?;
        let mut count = None;
        if tokens.accept("<") {
            count = Some(tokens.integer()? as usize);
            tokens.expect(">")?;
        }
        Ok(Statement::Registers {
            name,
            count,
            is_128_bits,
        })
    })
}

fn label_or_instruction<'a>(tokens: &mut Tokens<'a>) -> Result<Statement<'a>> {
    let guard = if tokens.accept("@") {
        Some(operand(tokens)?)
    } else {
        None
    };
    let word = tokens.take()?;
    if tokens.accept(":") {
        if tokens.accept(".branchtargets") {
            return Ok(Statement::Targets(word, tokens.list(";", Tokens::take)?));
        }
        return Ok(Statement::Label(word));
    }
    Ok(Statement::Instruction(Instruction {
        guard,
        opcode: word,
        operands: tokens.list(";", operand)?,
    }))
}

fn operand<'a>(tokens: &mut Tokens<'a>) -> Result<Operand<'a>> {
    if tokens.is_at_number() {
        return Ok(Operand::Number(tokens.number()?));
    }
    Ok(match tokens.take()? {
        "!" => Operand::Negated(tokens.take()?),
        "{" => Operand::Vector(tokens.list("}", operand)?),
        "(" => Operand::List(tokens.list(")", operand)?),
        "[" => {
            let address = Operand::Address(Box::new(operand(tokens)?), tokens.offset()?);
            // A texture has coordinates here. Its instruction is unknown, which counts only if it
            // is reached.
            tokens.skip_through("]")?;
            address
        }
        name if tokens.accept("|") => {
            Operand::Vector(vec![Operand::Name(name), Operand::Name(tokens.take()?)])
        }
        name => Operand::Name(name),
    })
}
