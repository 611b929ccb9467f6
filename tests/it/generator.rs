//! Writes random offload programs whose output depends on every kernel, variable and function being
//! the right one.
//!
//! All arithmetic is unsigned and a function calls only earlier ones, and parallel regions write
//! only to their own cells and to reductions, so each program has one defined result.

use fastrand::Rng;
use std::fmt::Write;

const BEGIN: &str = "#pragma omp begin declare target\n";
const END: &str = "#pragma omp end declare target\n";

const HEADER: &str = "\
#include <omp.h>
typedef unsigned U;
typedef U (*Function)(U);
#pragma omp begin declare target
template <int N> U &cell() { static U value = N; return value; }
template <int N> struct Table { static constexpr U of[4] = {N, N * 3, N * 5, N * 7}; static inline U sum = N; };
template <int N> __attribute__((noinline)) U churn(U x) { return x * (2 * N + 1) + cell<N>()++; }
inline U rotate(U x) { return x << 5 | x >> 27; }
__attribute__((noinline)) static U spread(U x, U count) {
  U sum = x;
#pragma omp parallel for reduction(+ : sum)
  for (U i = 0; i < count; ++i) sum += rotate(x + i);
  return sum;
}
static U &tile(U index) {
  static U cells[64];
#pragma omp allocate(cells) allocator(omp_pteam_mem_alloc)
  return cells[index % 64];
}
extern Function slots[2];
extern U *pointer;
#pragma omp end declare target
template <int N> U templated(U x) {
#pragma omp target map(tofrom : x)
  x = churn<N>(x) + ++Table<N>::sum;
  return x;
}
";

/// What an expression may use at some point of a file.
#[derive(Clone, Default)]
struct Scope {
    variables: Vec<String>,
    functions: Vec<String>,
}

struct Generator {
    random: Rng,
    /// Function pointers tie kernels together, so only some files have them.
    pointers: bool,
    /// An export that opens a parallel region keeps a GPU module whole, so only some files have
    /// them.
    parallel_functions: bool,
}

impl Generator {
    fn pick(&mut self, names: &[String]) -> String {
        names[self.random.usize(..names.len())].clone()
    }

    fn variable(&mut self, scope: &Scope) -> String {
        match self.random.u8(..6) {
            0 => format!("cell<{}>()", self.random.u8(..3)),
            1 => format!("Table<{}>::sum", self.random.u8(..3)),
            2 => "*pointer".into(),
            _ => self.pick(&scope.variables),
        }
    }

    /// Changes `x`, and perhaps one variable. Only kernels call through pointers, which rules out
    /// recursion.
    fn statement(&mut self, scope: &Scope, in_kernel: bool) -> String {
        let number = self.random.u8(..3);
        let slot = self.random.u8(..2);
        match self
            .random
            .u8(..if in_kernel && self.pointers { 12 } else { 9 })
        {
            0 | 1 => format!("{} += x;", self.variable(scope)),
            2 | 3 => format!("x = x * 31 + {};", self.variable(scope)),
            4 => format!("x ^= Table<{number}>::of[x % 4] + constants[x % 3] + \"text\"[x % 4];"),
            5 => format!("x = churn<{number}>(x);"),
            7 if in_kernel || self.parallel_functions => {
                format!("x = spread(x, {});", self.random.u8(..70))
            }
            6 if in_kernel => format!(
                "x += pointer == &{0}; pointer = &{0};",
                self.pick(&scope.variables)
            ),
            9 => format!("slots[{slot}] = {};", self.pick(&scope.functions)),
            10 => format!("x += slots[{slot}] == {};", self.pick(&scope.functions)),
            11 => format!("if (slots[{slot}]) x = slots[{slot}](x);"),
            _ => format!("x = {}(x);", self.pick(&scope.functions)),
        }
    }

    fn body(&mut self, scope: &Scope, in_kernel: bool) -> String {
        (0..self.random.u8(1..5))
            .map(|_| self.statement(scope, in_kernel))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn kernel(&mut self, scope: &Scope) -> String {
        let body = self.body(scope, true);
        let read = self.pick(&scope.variables);
        match self.random.u8(..10) {
            0 => format!("  x = templated<{}>(x);\n", self.random.u8(..3)),
            1 => {
                format!("  [&] {{\n#pragma omp target map(tofrom : x)\n    {{ {body} }}\n  }}();\n")
            }
            2 => {
                let pragma = "#pragma omp target teams distribute parallel for reduction(+ : x)";
                format!("{pragma}\n  for (U i = 0; i < 50; ++i) x += rotate(i + {read});\n")
            }
            3 => generic_kernel(&body, &self.body(scope, true)),
            4 => teams_kernel(&read),
            5 => nested_kernel(&read),
            _ => format!("#pragma omp target map(tofrom : x)\n  {{ {body} }}\n"),
        }
    }

    /// Every file uses the same names for its statics. What it exports is added to `exported`.
    fn file(&mut self, file: usize, exported: &mut Scope) -> String {
        self.pointers = self.random.bool();
        self.parallel_functions = self.random.u8(..5) == 0;
        let mut scope = exported.clone();
        let mut text = format!("#include \"header.h\"\n{BEGIN}");
        for name in scope.variables.iter() {
            writeln!(text, "extern U {name};").unwrap();
        }
        for name in scope.functions.iter() {
            writeln!(text, "U {name}(U);").unwrap();
        }
        scope.functions.push("rotate".into());
        writeln!(
            text,
            "static const U constants[3] = {{{file}, {}, 9}};",
            self.random.u16(..)
        )
        .unwrap();
        for number in 0..self.random.u8(2..5) {
            let is_static = number > 0 && self.random.bool();
            let name = if is_static {
                format!("own{number}")
            } else {
                format!("global{file}_{number}")
            };
            writeln!(
                text,
                "{}U {name} = {};",
                if is_static { "static " } else { "" },
                self.random.u16(..)
            )
            .unwrap();
            if !is_static {
                exported.variables.push(name.clone());
            }
            scope.variables.push(name);
        }
        if file == 0 {
            text += "Function slots[2];\nU *pointer = &global0_0;\n";
        }
        for number in 0..self.random.u8(1..5) {
            let is_static = self.random.bool();
            let name = if is_static {
                format!("helper{number}")
            } else {
                format!("function{file}_{number}")
            };
            let attribute = if self.random.bool() {
                "__attribute__((noinline)) "
            } else {
                ""
            };
            let local = if self.random.bool() {
                "static U calls; x += ++calls; "
            } else {
                ""
            };
            let linkage = if is_static { "static " } else { "" };
            let body = self.body(&scope, false);
            writeln!(
                text,
                "{attribute}{linkage}U {name}(U x) {{ {local}{body} return x; }}"
            )
            .unwrap();
            if !is_static {
                exported.functions.push(name.clone());
            }
            scope.functions.push(name);
        }
        let kernels: String = (0..self.random.u8(2..7))
            .map(|_| self.kernel(&scope))
            .collect();
        let update = format!("#pragma omp target update from(global{file}_0)\n");
        format!(
            "{text}{END}static U step(U x) {{\n{kernels}{update}  return x + global{file}_0;\n}}\nU run{file}(U x) {{ return step(x); }}\n"
        )
    }
}

/// One thread runs the statements, and between them the team fills an array in shared memory.
fn generic_kernel(before: &str, after: &str) -> String {
    format!(
        "#pragma omp target map(tofrom : x)
  {{ {before}
#pragma omp parallel for
    for (U i = 0; i < 64; ++i) tile(i) = rotate(x + i);
    x += tile(x) + tile(x + 33); {after} }}
"
    )
}

/// The leader of each team shares a local array with its threads, and the teams' sums are reduced.
fn teams_kernel(read: &str) -> String {
    format!(
        "  {{ const U seed = x;
#pragma omp target teams distribute thread_limit(64) reduction(+ : x)
  for (U team = 0; team < 3; ++team) {{
    U row[40];
#pragma omp parallel for
    for (U i = 0; i < 40; ++i) row[i] = seed * i + team + {read};
    x += spread(row[seed % 40], 9);
  }} }}
"
    )
}

/// Each thread of a parallel region opens another.
fn nested_kernel(read: &str) -> String {
    format!(
        "  {{ const U seed = x;
#pragma omp target parallel for reduction(^ : x)
  for (U i = 0; i < 37; ++i) x ^= spread(seed + i + {read}, i % 5);
  }}
"
    )
}

/// The files of one program, each with its name.
pub fn program(seed: u64) -> Vec<(String, String)> {
    let mut generator = Generator {
        random: Rng::with_seed(seed),
        pointers: false,
        parallel_functions: false,
    };
    let count = generator.random.usize(2..5);
    let mut exported = Scope::default();
    let mut files: Vec<_> = (0..count)
        .map(|file| {
            (
                format!("part{file}.cpp"),
                generator.file(file, &mut exported),
            )
        })
        .collect();
    let declarations: String = (0..count)
        .map(|file| format!("unsigned run{file}(unsigned);\n"))
        .collect();
    let calls: String = (0..count)
        .map(|file| format!("    __builtin_printf(\"%u\\n\", x = run{file}(x));\n"))
        .collect();
    let main = format!(
        "{declarations}int main() {{\n  for (unsigned x = 1, round = 0; round < 3; ++round) {{\n{calls}  }}\n}}\n"
    );
    files.extend([
        ("main.cpp".into(), main),
        ("header.h".into(), HEADER.into()),
    ]);
    files
}
