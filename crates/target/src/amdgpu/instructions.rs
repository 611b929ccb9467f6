//! What an instruction's name says of its floating-point arithmetic.

/// The kind of an instruction that rounds, as `fma.f64` for `v_fmac_f64_e32`. Forms that give the
/// same result, such as the scalar, the packed and the reversed one, have one kind.
pub(super) fn rounding_kind(instruction: &str) -> Option<String> {
    let mut parts = instruction
        .split('_')
        .skip(1)
        .skip_while(|part| matches!(*part, "pk" | "dual"));
    let operation = match parts.next()? {
        "add" | "sub" | "subrev" => "add",
        "fma" | "fmac" | "fmaak" | "fmamk" => "fma",
        "mad" | "mac" | "madak" | "madmk" => "mad",
        other @ ("mul" | "div" | "rcp" | "sqrt" | "rsq" | "sin" | "cos" | "log" | "exp") => other,
        _ => return None,
    };
    let mut rest: Vec<&str> = parts.collect();
    // Integer division starts from this estimate.
    if rest.contains(&"iflag") {
        return None;
    }
    rest.retain(|part| matches!(*part, "f16" | "f32" | "f64"));
    Some(format!("{operation}.{}", rest.first()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forms_of_one_operation_have_one_kind() {
        let kind = |name| rounding_kind(name).unwrap_or_default();
        assert_eq!(["v_fmac_f64_e32", "v_fma_f64"].map(kind), ["fma.f64"; 2]);
        assert_eq!(
            ["v_pk_add_f32", "v_subrev_f32_e64"].map(kind),
            ["add.f32"; 2]
        );
        assert_eq!(
            ["v_add_u32_e32", "v_cmp_lt_f32_e32", "s_endpgm"].map(kind),
            [""; 3]
        );
    }
}
