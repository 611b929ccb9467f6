//! A generated project, shaped like real ones.

use crate::kernels::kernels;
use std::fmt::Write;

/// A number that only one kernel of a file has.
pub const EDITED: &str = "1.0007";

const HEADER: &str = "#pragma once
#include <algorithm>
#include <cmath>
#include <map>
#include <sstream>
#include <string>
#include <vector>

struct Field {
  std::string name;
  std::vector<double> values;
};
using State = std::map<std::string, Field>;
";

const HOST_CODE: &str = r#"#include "state.h"

std::string partN(State &state, int steps) {
  Field &field = state["fieldN"];
  field.values.resize(steps + N, std::sqrt(N.5));
  std::ostringstream out;
  out << field.name << ": " << *std::max_element(field.values.begin(), field.values.end());
  return out.str();
}
"#;

/// 40 files with offload flags. 13 of them have 16 kernels each.
pub fn files() -> Vec<(String, String)> {
    let mut files = vec![("state.h".to_owned(), HEADER.to_owned())];
    let mut declarations = String::new();
    let mut calls = String::new();
    for number in 0..39 {
        let device = if number % 3 == 0 {
            kernels(number / 3 * 16..number / 3 * 16 + 16)
        } else {
            String::new()
        };
        files.push((
            format!("part{number}.cpp"),
            HOST_CODE.replace('N', &number.to_string()) + &device,
        ));
        let _ = writeln!(declarations, "std::string part{number}(State &, int);");
        let _ = writeln!(calls, "  part{number}(state, count);");
    }
    files.push((
        "main.cpp".to_owned(),
        format!("#include \"state.h\"\n{declarations}int main(int count, char **) {{\n  State state;\n{calls}}}\n"),
    ));
    files
}
