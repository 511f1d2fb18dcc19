//! Handles initialisers that hold only the low bytes of an address.
//!
//! PTX can spell those bytes one by one, but LLVM 22 always writes all eight, over whatever follows
//! (llvm-project#201217), and no IR makes it write fewer. So each such address is appended whole to its
//! variable, and in the text the bytes that are wanted move to their place.

use super::STAGE;
use crate::formats::ptx;
use crate::llvm::{Data, Encoding, Module, Value};
use crate::{Error, Kind};

/// The data needed to restore a variable that [`append`] made longer.
pub(super) struct Appended {
    symbol: String,
    size: usize,
    /// The offset and the length of each address, in the order in which they were appended.
    places: Vec<(usize, usize)>,
}

fn variables(module: &Module) -> impl Iterator<Item = (Value, Data)> {
    let has_addresses = |variable: &Value| {
        variable.initialiser().is_some_and(|value| !value.globals_within().is_empty())
    };
    let variables = module.variables().into_iter().filter(has_addresses);
    variables
        .filter_map(|variable| Some((variable, module.data(variable)?)))
        .filter(|(_, data)| data.has_narrow_pointers())
}

/// Fails if the module has such an initialiser, since `kind` is turned into PTX by another tool.
pub(super) fn refuse(module: &Module, kind: Kind) -> Result<(), Error> {
    variables(module).try_for_each(|(variable, _)| {
        Err(Error::Link(format!(
            "the initialiser of `{}` holds a truncated address, which would be compiled wrongly from \
             {kind}; store the whole address, or emit PTX or a cubin with `--route llvm`",
            variable.name()
        )))
    })
}

pub(super) fn append(module: &Module) -> Vec<Appended> {
    let append = |(variable, mut data): (Value, Data)| {
        let (size, mut places) = (data.bytes.len(), Vec::new());
        for (at, _) in &mut data.pointers {
            let Some(&Encoding { space, len: len @ ..8 }) = data.encodings.get(at) else {
                continue;
            };
            data.encodings.remove(at);
            places.push((*at, len));
            *at = data.bytes.len();
            data.encodings.insert(*at, Encoding { space, len: 8 });
            data.bytes.extend([0; 8]);
        }
        data.pointers.sort_by_key(|&(at, _)| at);
        // An odd size makes the back end write bytes, and not words.
        data.bytes.resize(data.bytes.len() | 1, 0);
        let symbol = module.redefine(variable, data.to_constant(module.context())).name();
        Appended { symbol, size, places }
    };
    variables(module).map(append).collect()
}

pub(super) fn restore(text: String, appended: &[Appended]) -> Result<String, Error> {
    appended.iter().try_fold(text, |text, variable| {
        let lost = || Error::internal(STAGE, format!("the PTX lacks `{}`", variable.symbol));
        let edit = ptx::statements(&text)
            .filter(|statement| statement.declared_name() == Some(&variable.symbol))
            .find_map(|definition| Some((definition.range, variable.restore(definition.text)?)));
        Ok(ptx::apply(&text, vec![edit.ok_or_else(lost)?]))
    })
}

impl Appended {
    /// The corrected definition of the variable, given the one that the back end wrote.
    fn restore(&self, definition: &str) -> Option<String> {
        let Appended { symbol, size, places } = self;
        let (head, rest) = definition.split_once(&format!(" {symbol}["))?;
        let (list, tail) = rest.split_once("] = {")?.1.split_once('}')?;
        let mut bytes: Vec<_> = list.split(", ").collect();
        for (&(at, len), from) in places.iter().zip((*size..).step_by(8)) {
            bytes.get(from + len - 1)?;
            bytes.copy_within(from..from + len, at);
        }
        Some(format!("{head} {symbol}[{size}] = {{{}}}{tail}", bytes[..*size].join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    const IR: &str = "@g = addrspace(1) global i64 0
        @v = addrspace(1) global { i16, i16, i32 } { i16 5, i16 ptrtoint (ptr addrspace(1) @g to i16), i32 77 }";

    #[test]
    fn a_truncated_address_leaves_its_neighbours() {
        let ptx = crate::emit::ptx::ptx(&testing::device_module(IR, "sm_75")).unwrap();
        assert!(ptx.contains("v[8] = {5, 0, 0xFF(g), 0xFF00(g), 77, 0, 0, 0};"), "{ptx}");
    }

    #[test]
    fn a_truncated_address_is_not_left_to_other_tools() {
        let error = refuse(&testing::device_module(IR, "sm_75").module, Kind::Ll).unwrap_err();
        assert!(error.to_string().contains("`v` holds a truncated address"), "{error}");
    }
}
