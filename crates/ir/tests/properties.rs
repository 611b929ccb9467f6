//! What must and must not reach a piece's text, which is its key.

use kfarm_ir::{FileId, HostModule, Inode, UnitId, split};
use proptest::collection::vec;
use proptest::prelude::*;

/// A kernel. Its `id` gives every name and number that must not reach the key, and its `value` is
/// code.
fn kernel(id: u32, value: u8) -> String {
    let name = format!("__omp_offloading_{id:x}_{id:x}_function{id}_l{id}");
    format!(
        "%class.anon.{id} = type {{ i8 }}\n\
         @anon.{id:x}.{id} = private unnamed_addr constant i8 {value}\n\
         @{name}_kernel_environment = weak_odr constant ptr @anon.{id:x}.{id}\n\
         define internal void @{name}_omp_outlined() #{id} {{\n  %1 = alloca %class.anon.{id}, !note !{id}\n  ret void\n}}\n\
         define weak_odr void @{name}() {{\n  call void @{name}_omp_outlined() ; {id}\n  ret void\n}}\n\
         attributes #{id} = {{ nounwind }}\n!{id} = distinct !{{!{id}}}\n"
    )
}

fn texts(module: &str) -> Vec<String> {
    split(module, UnitId(module.len() as u64), Default::default())
        .unwrap()
        .pieces
        .into_iter()
        .map(|piece| piece.text)
        .collect()
}

fn named(linkage: &str, number: u32, contents: &[u8], source: &[u8]) -> String {
    let name = format!("__omp_offloading_1_{number:x}_f_l3");
    let length = name.len() + 1;
    let text = format!(
        "@s = constant [{length} x i8] c\"{name}\\00\"\ndefine {linkage} void @f() {{\n  ret void\n}}\n"
    );
    let files = [(Inode { device: 1, number }, FileId::new(b"a.h", contents))];
    HostModule::parse(&text)
        .unwrap()
        .naming(files, source, source)
        .apply(&text)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_piece_depends_on_its_code_and_on_nothing_else(first in 0..1_000_000_u32, values in vec(0..4_u8, 1..8)) {
        let module: String = (first..).zip(&values).map(|(id, &value)| kernel(id, value)).collect();
        let alone: Vec<String> = (0..4).map(|value| texts(&kernel(7, value)).remove(0)).collect();
        prop_assert_eq!(texts(&module), values.iter().map(|&value| alone[value as usize].clone()).collect::<Vec<_>>());
        prop_assert_ne!(&alone[0], &alone[1]);
    }

    #[test]
    fn damaged_text_never_panics(cuts in vec((any::<prop::sample::Index>(), 0..20_usize, "[\"@%!#{}(),; \né]{0,3}"), 1..5)) {
        let mut module = kernel(1, 1) + include_str!("cases/kernel-variables.ll") + include_str!("cases/variables.ll");
        for (at, length, insert) in cuts {
            let start = at.index(module.len());
            let span = start..(start + length).min(module.len());
            if module.get(span.clone()).is_some() {
                module.replace_range(span, &insert);
            }
        }
        prop_assert!(split(&module, UnitId(0), Default::default()).ok().is_none_or(|split| !split.pieces.is_empty()));
        prop_assert!(HostModule::parse(&module).ok().is_none_or(|host| host.text().len() <= module.len()));
    }

    #[test]
    fn a_name_follows_contents_and_not_the_inode(a: u32, b: u32) {
        prop_assert_eq!(named("internal", a, b"x", b"a.c"), named("internal", b, b"x", b"a.c"));
        prop_assert_ne!(named("linkonce_odr", a, b"x", b"a.c"), named("linkonce_odr", a, b"y", b"a.c"));
        prop_assert!(named("internal", a, b"x", b"a.c").contains("[40 x i8]"));
    }
}

#[test]
fn only_an_inline_functions_kernel_has_one_name_in_every_unit() {
    assert_eq!(
        named("linkonce_odr", 5, b"x", b"a.c"),
        named("linkonce_odr", 5, b"x", b"b.c")
    );
    assert_ne!(
        named("internal", 5, b"x", b"a.c"),
        named("internal", 5, b"x", b"b.c")
    );
}

#[test]
fn one_more_kernel_changes_few_pieces_of_a_large_module() {
    for (operations, pieces) in [
        (0, 10..=20),
        (
            200,
            kfarm_ir::MAX_KERNEL_PIECES..=kfarm_ir::MAX_KERNEL_PIECES,
        ),
    ] {
        let work: String = (0..operations)
            .map(|number| format!("  %{} = add i8 1, 1\n", number + 2))
            .collect();
        let module = |count: u32| -> String {
            (0..count)
                .map(|id| kernel(id, id as u8).replacen("  ret", &(work.clone() + "  ret"), 1))
                .collect()
        };
        let before = texts(&module(200));
        assert!(pieces.contains(&before.len()), "{}", before.len());
        assert!(
            texts(&module(201))
                .iter()
                .filter(|text| !before.contains(text))
                .count()
                <= 3
        );
    }
}
