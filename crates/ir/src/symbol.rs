//! One global variable, function or alias: its header, and its text under another linkage.

use crate::lex::{self, Kind};
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Linkage {
    External,
    ExternWeak,
    Private,
    Internal,
    AvailableExternally,
    LinkOnce,
    LinkOnceOdr,
    Weak,
    WeakOdr,
    Common,
    Appending,
}

impl Linkage {
    fn parse(word: &str) -> Option<Self> {
        Some(match word {
            "external" => Self::External,
            "extern_weak" => Self::ExternWeak,
            "private" => Self::Private,
            "internal" => Self::Internal,
            "available_externally" => Self::AvailableExternally,
            "linkonce" => Self::LinkOnce,
            "linkonce_odr" => Self::LinkOnceOdr,
            "weak" => Self::Weak,
            "weak_odr" => Self::WeakOdr,
            "common" => Self::Common,
            "appending" => Self::Appending,
            _ => return None,
        })
    }

    pub fn is_local(self) -> bool {
        matches!(self, Self::Private | Self::Internal)
    }

    /// Whether another file may count on finding the definition here.
    pub fn is_exported(self) -> bool {
        matches!(
            self,
            Self::External | Self::Weak | Self::WeakOdr | Self::Common
        )
    }

    /// Whether the linker may choose a different definition.
    pub fn is_interposable(self) -> bool {
        matches!(self, Self::Weak | Self::LinkOnce | Self::Common)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Function,
    Variable,
    Alias,
    IFunc,
}

#[derive(Debug)]
pub(crate) struct Symbol<'a> {
    pub name: &'a str,
    pub shape: Shape,
    pub linkage: Linkage,
    pub defined: bool,
    /// It is a kernel of HIP or CUDA. Only a closed module knows that.
    pub is_launched: bool,
    pub constant: bool,
    pub unnamed_addr: bool,
    pub address_space: u32,
    pub comdat: Option<&'a str>,
    pub section: Option<&'a str>,
    pub text: &'a str,
    /// `dso_local` and the visibility, as spelled, with a trailing blank.
    pub visibility: &'a str,
    /// All that follows the visibility.
    rest: &'a str,
    /// The `comdat` clause within `rest`.
    comdat_clause: Option<&'a str>,
}

impl<'a> Symbol<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let name = lex::tokens(text).find(|token| token.kind == Kind::Global)?;
        let is_function = !text.starts_with('@');
        let mut rest = if is_function {
            text.split_once(' ')?.1
        } else {
            text[name.span.end..].strip_prefix(" = ")?
        };
        if text.starts_with("declare") {
            // A declaration's metadata attachments come first.
            while rest.starts_with('!') {
                rest = rest.split_once(' ')?.1;
            }
        }
        let (first, after) = rest.split_once(' ')?;
        let spelled_linkage = Linkage::parse(first);
        if spelled_linkage.is_some() {
            rest = after;
        }
        let visibility_start = rest;
        while let Some((
            "dso_local" | "dso_preemptable" | "default" | "hidden" | "protected",
            after,
        )) = rest.split_once(' ')
        {
            rest = after;
        }
        let mut symbol = Self {
            name: name.name,
            shape: Shape::Function,
            linkage: spelled_linkage.unwrap_or(Linkage::External),
            defined: text.starts_with("define"),
            is_launched: false,
            constant: false,
            unnamed_addr: false,
            address_space: 0,
            comdat: None,
            section: None,
            text,
            visibility: &visibility_start[..visibility_start.len() - rest.len()],
            rest,
            comdat_clause: None,
        };
        if is_function {
            for clause in lex::split_outside(rest.lines().next()?, b' ') {
                symbol.read_clause(clause);
            }
        } else {
            symbol.defined = !matches!(
                spelled_linkage,
                Some(Linkage::External | Linkage::ExternWeak)
            );
            symbol.read_data_header()?;
            for clause in lex::split_outside(rest, b',').skip(1) {
                symbol.read_clause(clause);
            }
        }
        Some(symbol)
    }

    fn read_data_header(&mut self) -> Option<()> {
        for word in lex::split_outside(self.rest, b' ') {
            // No other module can see the address of a local symbol.
            self.unnamed_addr |=
                word == "unnamed_addr" || word == "local_unnamed_addr" && self.linkage.is_local();
            if let Some(space) = word.strip_prefix("addrspace(") {
                self.address_space = space.trim_end_matches(')').parse().ok()?;
            }
            self.shape = match word {
                "global" | "constant" => Shape::Variable,
                "alias" => Shape::Alias,
                "ifunc" => Shape::IFunc,
                _ => continue,
            };
            let header = &self.rest[..lex::span_in(self.rest, word).start];
            self.constant = word == "constant" && !header.contains("externally_initialized");
            return Some(());
        }
        None
    }

    fn read_clause(&mut self, clause: &'a str) {
        if clause == "comdat" {
            self.comdat = Some(self.name);
            self.comdat_clause = Some(clause);
        } else if clause.starts_with("comdat($") {
            self.comdat = Some(lex::name_at(clause, "comdat($".len()).0);
            self.comdat_clause = Some(clause);
        } else if clause.starts_with("section \"") {
            self.section = Some(lex::name_at(clause, "section ".len()).0);
        }
    }

    pub fn is_code(&self) -> bool {
        self.shape != Shape::Variable
    }

    /// The text after the linkage and visibility: a function's signature and body, or a variable's
    /// type and value.
    pub fn rest(&self) -> &'a str {
        self.rest
    }

    /// A variable's address as a constant of the type `ptr`.
    pub fn generic_address(&self) -> String {
        let name = &self.text[..lex::name_at(self.text, 1).1];
        match self.address_space {
            0 => format!("ptr {name}"),
            space => format!("ptr addrspacecast (ptr addrspace({space}) {name} to ptr)"),
        }
    }

    /// A variable's type.
    pub fn value_type(&self) -> &'a str {
        let header = lex::split_outside(self.rest, b',')
            .next()
            .unwrap_or_default();
        let keyword =
            lex::split_outside(header, b' ').find(|word| matches!(*word, "global" | "constant"));
        header[keyword.map_or(0, |keyword| lex::span_in(header, keyword).end)..type_end(header)]
            .trim()
    }

    fn assemble(&self, linkage: &str, rest: &str) -> String {
        match self.shape {
            Shape::Function => format!("define {linkage}{rest}"),
            _ => format!(
                "{} = {linkage}{rest}",
                &self.text[..lex::name_at(self.text, 1).1]
            ),
        }
    }

    /// The definition under another linkage and visibility, given with a trailing blank.
    pub fn relinked(&self, linkage: &str) -> String {
        self.assemble(linkage, self.rest)
    }

    /// The definition as a copy that no other piece sees.
    pub fn internal_copy(&self) -> Cow<'a, str> {
        if self.linkage.is_local() && self.comdat.is_none() {
            return self.text.into();
        }
        self.outside_its_comdat("internal ").into()
    }

    /// As `relinked`, but in no comdat.
    pub fn outside_its_comdat(&self, linkage: &str) -> String {
        let Some(clause) = self.comdat_clause else {
            return self.relinked(linkage);
        };
        let span = lex::span_in(self.rest, clause);
        let before = self.rest[..span.start].trim_end_matches([' ', ',']);
        self.assemble(linkage, &[before, &self.rest[span.end..]].concat())
    }

    /// The definition as it is, but in no comdat.
    pub fn without_comdat(&self) -> String {
        let Some(clause) = self.comdat_clause else {
            return self.text.to_owned();
        };
        let span = lex::span_in(self.text, clause);
        [
            self.text[..span.start].trim_end_matches([' ', ',']),
            &self.text[span.end..],
        ]
        .concat()
    }

    /// A function's declaration, with its parameters and attributes.
    pub fn declaration(&self, visibility: &str) -> String {
        let header = self.rest.lines().next().unwrap_or_default();
        let words = lex::split_outside(header, b' ')
            .take_while(|word| !matches!(*word, "personality" | "{") && !word.starts_with('!'));
        format!(
            "declare {visibility}{}",
            words.collect::<Vec<_>>().join(" ")
        )
    }

    /// A variable that another piece defines. With `value`, the optimiser still sees what it holds.
    pub fn foreign_variable(&self, visibility: &str, value: bool) -> String {
        let mut clauses = lex::split_outside(self.rest, b',');
        let first = clauses.next().unwrap_or_default();
        let mut rest = if value {
            first
        } else {
            &first[..type_end(first)]
        }
        .to_owned();
        for alignment in clauses.filter(|clause| clause.starts_with("align ")) {
            rest.extend([", ", alignment]);
        }
        let linkage = if value {
            "available_externally"
        } else {
            "external"
        };
        self.assemble(&format!("{linkage} {visibility}"), &rest)
    }

    /// A declaration that is good for taking the function's address, and nothing else.
    pub fn foreign_function(&self) -> String {
        format!("declare {}void @\"{}\"()", self.visibility, self.name)
    }
}

/// Where the type ends in `... global TYPE VALUE`.
fn type_end(header: &str) -> usize {
    let mut words = lex::split_outside(header, b' ')
        .skip_while(|word| !matches!(*word, "global" | "constant"))
        .skip(1);
    let Some(first) = words.next() else {
        return header.len();
    };
    let last = words
        .next()
        .filter(|word| word.starts_with("addrspace("))
        .unwrap_or(first);
    lex::span_in(header, last).end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_becomes_a_declaration() {
        let text = r#"@"a b" = linkonce_odr hidden thread_local global ptr addrspace(3) null, comdat, align 8, !dbg !1"#;
        let symbol = Symbol::parse(text).unwrap();
        assert_eq!(symbol.comdat, Some("a b"));
        assert_eq!(
            symbol.foreign_variable(symbol.visibility, false),
            r#"@"a b" = external hidden thread_local global ptr addrspace(3), align 8"#
        );
    }

    #[test]
    fn an_internal_copy_leaves_its_comdat() {
        let symbol = Symbol::parse(
            "define weak_odr dso_local void @f() #0 comdat($g) align 2 {\n  ret void\n}",
        )
        .unwrap();
        assert_eq!(symbol.comdat, Some("g"));
        assert_eq!(
            symbol.internal_copy(),
            "define internal void @f() #0 align 2 {\n  ret void\n}"
        );
    }

    #[test]
    fn a_value_set_from_outside_is_not_constant() {
        assert!(
            !Symbol::parse("@c = externally_initialized constant i32 0")
                .unwrap()
                .constant
        );
        assert!(Symbol::parse("@c = constant i32 0").unwrap().constant);
    }
}
