//! Writes a kernel for each seed in `WARPWEFT_FUZZ`.

#[allow(dead_code, reason = "the comparison reads the rest")]
mod generate;
#[path = "../seeds.rs"]
mod seeds;

use std::error::Error;
use std::ops::Range;
use std::path::PathBuf;
use std::{env, fs};

use generate::Expression;

const QUICK: Range<u64> = 0..20;

fn main() -> Result<(), Box<dyn Error>> {
    let seeds = seeds::chosen(QUICK)?;
    let mut source: String = seeds.clone().map(module).collect();
    let kernels: String = seeds.map(|seed| format!("seed_{seed}::KERNEL, ")).collect();
    source += &format!("pub static KERNELS: &[crate::Kernel] = &[{kernels}];\n");
    let folder = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?);
    Ok(fs::write(folder.join("kernels.rs"), source)?)
}

fn module(seed: u64) -> String {
    let body: String = generate::expressions(seed).iter().enumerate().map(statement).collect();
    format!(
        "mod seed_{seed} {{\nuse crate::support::*;\ndefine_kernel!({seed}, expressions_{seed});\n\
         fn evaluate(uniform: &Uniform, row: &Row, results: &mut Results) {{\n{body}}}\n}}\n"
    )
}

fn statement((index, expression): (usize, &Expression)) -> String {
    let Expression { ty, text, operands, .. } = expression;
    let operands: String = operands.iter().map(|operand| format!("let {operand}; ")).collect();
    let excuse = match expression.may_be_unspecified() {
        true => format!(" excuse_if_unspecified(&mut results[{index}]);"),
        false => String::new(),
    };
    format!("{{ {operands}results[{index}].{ty} = {text};{excuse} }}\n")
}
