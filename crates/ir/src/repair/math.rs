//! Sends the maths intrinsics that PTX has no instruction for to libdevice.
//!
//! Each gets a function of its own signature, which takes vectors lane by lane and computes 16-bit
//! types in `float`.

use super::edits::Edits;
use crate::inspect::Program;
use crate::inspect::math::{Returns, is_missing, libdevice};
use crate::symbol::Symbol;
use crate::{code, lex, types};

pub(super) fn repair(program: &Program, edits: &mut Edits) {
    let module = &program.module;
    for (id, symbol) in program.symbols() {
        for (callee, _) in code::instructions(symbol).filter_map(|at| at.call()) {
            if !is_missing(module, callee) {
                continue;
            }
            let Some(stand_in) = StandIn::new(&module.symbols[module.by_name[callee]]) else {
                continue;
            };
            if !module.by_name.contains_key(stand_in.name.as_str()) {
                edits.add(stand_in.definition());
            }
            if !module.by_name.contains_key(stand_in.function.as_str()) {
                edits.add(stand_in.declaration());
            }
            edits.replace(callee, &stand_in.name);
            edits.note(id, format!("called libdevice's {}", stand_in.function));
        }
    }
}

struct StandIn<'a> {
    name: String,
    function: String,
    returns: Returns,
    result: &'a str,
    parameters: Vec<&'a str>,
    /// The type that libdevice computes in.
    real: &'static str,
}

fn lane_type(name: &str) -> &str {
    types::elements(name).map_or(name, |(_, element)| element)
}

/// Writes a body, one value at a time.
#[derive(Default)]
struct Body(Vec<String>);

impl Body {
    fn value(&mut self, instruction: String) -> String {
        let name = format!("%v{}", self.0.len());
        self.0.push(format!("  {name} = {instruction}\n"));
        name
    }

    fn convert(&mut self, value: String, from: &str, to: &str) -> String {
        let cast = match (types::integer_bits(from), types::integer_bits(to)) {
            _ if from == to => return value,
            (Some(from), Some(to)) if from < to => "sext",
            (Some(_), _) => "trunc",
            _ if to == "float" => "fpext",
            _ => "fptrunc",
        };
        self.value(format!("{cast} {from} {value} to {to}"))
    }
}

impl<'a> StandIn<'a> {
    /// Returns `None` for a type that libdevice cannot compute in.
    fn new(declared: &Symbol<'a>) -> Option<Self> {
        let (stem, returns) = libdevice(declared.name)?;
        let words: Vec<&str> = code::words(declared.rest()).collect();
        let at = words.iter().position(|word| word.starts_with('@'))?;
        let list = words[at].split_once('(')?.1.strip_suffix(')')?;
        let parameters: Vec<&str> = lex::split_outside(list, b',')
            .map(|parameter| code::typed(parameter).0)
            .collect();
        let (real, suffix) = match lane_type(parameters.first()?) {
            "double" => ("double", ""),
            "float" | "half" | "bfloat" => ("float", "f"),
            _ => return None,
        };
        if parameters.iter().any(|parameter| {
            types::integer_bits(lane_type(parameter)).is_some_and(|bits| bits > 32)
        }) {
            return None;
        }
        let name = format!("kfarm_{}", declared.name.replace('.', "_"));
        let function = format!("__nv_{stem}{suffix}");
        let result = words[at.checked_sub(1)?];
        Some(Self {
            name,
            function,
            returns,
            result,
            parameters,
            real,
        })
    }

    fn argument_type(&self, parameter: &str) -> &'static str {
        if types::integer_bits(lane_type(parameter)).is_some() {
            "i32"
        } else {
            self.real
        }
    }

    /// What libdevice's function returns, and how many pointers it takes for more.
    fn outputs(&self) -> (&'static str, usize) {
        match self.returns {
            Returns::Real => (self.real, 0),
            Returns::LongLong => ("i64", 0),
            Returns::RealAndMore => (self.real, 1),
            Returns::Pair => ("void", 2),
        }
    }

    fn declaration(&self) -> String {
        let (result, pointers) = self.outputs();
        let arguments = self
            .parameters
            .iter()
            .map(|parameter| self.argument_type(parameter));
        let arguments: Vec<&str> = arguments.chain(vec!["ptr"; pointers]).collect();
        format!(
            "declare {result} @{}({})\n",
            self.function,
            arguments.join(", ")
        )
    }

    /// One lane's results, each with its type.
    fn call(&self, body: &mut Body, lane: u64, fields: &[&str]) -> Vec<(String, &'static str)> {
        let mut arguments = Vec::new();
        for (number, &parameter) in self.parameters.iter().enumerate() {
            let value = match types::elements(parameter) {
                Some(_) => body.value(format!("extractelement {parameter} %p{number}, i64 {lane}")),
                None => format!("%p{number}"),
            };
            let wanted = self.argument_type(parameter);
            arguments.push(format!(
                "{wanted} {}",
                body.convert(value, lane_type(parameter), wanted)
            ));
        }
        let (result, pointers) = self.outputs();
        let mut slots = Vec::new();
        for field in &fields[fields.len().saturating_sub(pointers)..] {
            let held = self.argument_type(field);
            slots.push((body.value(format!("alloca {held}")), held));
        }
        arguments.extend(slots.iter().map(|(slot, _)| format!("ptr {slot}")));
        let call = format!("call {result} @{}({})", self.function, arguments.join(", "));
        let mut results = Vec::new();
        match self.returns {
            Returns::Pair => body.0.push(format!("  {call}\n")),
            _ => results.push((body.value(call), result)),
        }
        results.extend(
            slots
                .into_iter()
                .map(|(slot, held)| (body.value(format!("load {held}, ptr {slot}")), held)),
        );
        results
    }

    fn definition(&self) -> String {
        let Self {
            name,
            result,
            parameters,
            ..
        } = self;
        let fields: Vec<&str> = lex::split_outside(result.trim_matches(['{', '}']), b',').collect();
        let mut body = Body::default();
        let mut values = vec!["undef".to_owned(); fields.len()];
        for lane in 0..types::elements(parameters[0]).map_or(1, |(lanes, _)| lanes) {
            for (((value, of), field), all) in self
                .call(&mut body, lane, &fields)
                .into_iter()
                .zip(&fields)
                .zip(&mut values)
            {
                let value = body.convert(value, of, lane_type(field));
                *all = match types::elements(field) {
                    Some((_, element)) => body.value(format!(
                        "insertelement {field} {all}, {element} {value}, i64 {lane}"
                    )),
                    None => value,
                };
            }
        }
        let mut whole = "undef".to_owned();
        for (number, (value, field)) in values.into_iter().zip(&fields).enumerate() {
            whole = match fields.len() {
                1 => value,
                _ => body.value(format!(
                    "insertvalue {result} {whole}, {field} {value}, {number}"
                )),
            };
        }
        let list: Vec<String> = parameters
            .iter()
            .enumerate()
            .map(|(number, of)| format!("{of} %p{number}"))
            .collect();
        let list = list.join(", ");
        let body = body.0.concat();
        format!(
            "define internal {result} @{name}({list}) alwaysinline nounwind {{\n{body}  ret {result} {whole}\n}}\n"
        )
    }
}
