//! Divides the collected module into units.
//!
//! A unit is compiled from its [`Source`] and from nothing else, and its key in the cache is a hash of that
//! source. So whatever could change its code changes its key.

use std::fmt::Debug;
use std::rc::Rc;

use warpweft_image::record::key_from_words;

use super::locations;
use crate::analysis::reads::is_only_read;
use crate::formats::listing::{Excerpt, Listing};
use crate::host::support::{self, CALLED_LATE, PANIC_WITH_INDICES};
use crate::llvm::{Linkage, Session, Value};
use crate::model::{Collected, Kernel, Plan, SharedStatic, Variable};
use crate::{Diagnostic, Error, path};

const STAGE: &str = "split";

/// The crates whose read-only statics may be copied, since no code compares their addresses.
const LIBRARIES: [&str; 4] = ["core", "alloc", "std", "warpweft"];

/// What is compiled together, as indices into the program's plan.
#[derive(Clone, Default)]
pub(super) struct Unit {
    /// The entries of its kernels, in order.
    pub(super) kernels: Vec<usize>,
    /// The variables that it holds even if no kernel uses them.
    pub(super) variables: Vec<usize>,
}

/// The collected module in a form that all threads can read.
pub(super) struct Program {
    pub(super) plan: Plan,
    listing: Listing,
    stand_ins: Vec<(String, String)>,
    /// The statics that no kernel may use.
    refused: Vec<String>,
    /// The functions that a stage may add calls of to any kernel.
    support: Vec<String>,
    /// The name of each location that was blanked, with its line and column.
    locations: Vec<(String, u64)>,
}

/// Everything that a unit is compiled from. Its names are those of the excerpt.
pub(super) struct Source<'a> {
    pub(super) plan: Plan,
    pub(super) excerpt: Excerpt<'a>,
    stand_ins: Vec<(String, String)>,
    refused: Vec<String>,
    locations: Vec<String>,
    /// The line and column of each of `locations`. They are no part of the key.
    pub(super) positions: Vec<u64>,
}

impl Program {
    /// Unless `keeps_lines`, the code of a unit is the same wherever in its file it is.
    pub(super) fn new(mut collected: Collected, keeps_lines: bool) -> Result<Program, Error> {
        share_statics(&mut collected);
        let locations = if keeps_lines { Vec::new() } else { locations::blank(&collected) };
        let Collected { plan, module, stand_ins, implied, statics, .. } = collected;
        // A definition's linkage and visibility depend on what else uses it. Resetting them keeps other code out of a key.
        for global in module.globals().into_iter().filter(|global| !global.is_declaration()) {
            global.set_linkage(Linkage::INTERNAL);
            global.set_linkage(Linkage::EXTERNAL);
        }
        let support = CALLED_LATE.iter().chain([&PANIC_WITH_INDICES]);
        let support =
            support.filter_map(|path| support::find(&module, path)).map(Value::name).collect();
        let mut listing = Listing::new(module.to_string()).ok_or_else(|| {
            Error::internal(STAGE, "the module's text mentions something that it lacks")
        })?;
        stand_ins.iter().chain(&implied).for_each(|(user, needed)| listing.imply(user, needed));
        let refused = statics.into_iter().map(|refused| refused.global).collect();
        Ok(Program { plan, listing, stand_ins, refused, support, locations })
    }

    /// A unit for each kernel.
    pub(super) fn kernels(&self) -> Vec<Unit> {
        let indices = Vec::from_iter(0..self.plan.kernels.len());
        let entries = indices.chunk_by(|_, &next| self.plan.kernels[next].fast_axes.is_some());
        entries.map(|entries| Unit { kernels: entries.into(), variables: Vec::new() }).collect()
    }

    pub(super) fn source(&self, unit: &Unit) -> Source<'_> {
        let Program { plan, .. } = self;
        let kernels = || unit.kernels.iter().map(|&index| &plan.kernels[index]);
        let roots = kernels().map(|kernel| &kernel.body).chain(&self.support);
        let roots = roots.chain(unit.variables.iter().map(|&index| &plan.variables[index].global));
        let excerpt = self.listing.excerpt(&Vec::from_iter(roots.map(String::as_str)));

        let kernel =
            |kernel: &Kernel| Some(Kernel { body: excerpt.name(&kernel.body)?, ..kernel.clone() });
        let variable = |variable: &Variable| {
            Some(Variable { global: excerpt.name(&variable.global)?, ..variable.clone() })
        };
        let statics = plan.statics.iter().filter(|known| excerpt.place(&known.symbol).is_some());
        let plan = Plan {
            kernels: kernels().filter_map(kernel).collect(),
            variables: plan.variables.iter().filter_map(variable).collect(),
            statics: statics.cloned().collect(),
            is_unit: true,
            specialises: plan.specialises,
            ..Plan::new(plan.maths)
        };
        // An intrinsic is not in the module yet, and keeps its name.
        let stand_in = |(replaced, stand_in): &(String, String)| {
            Some((
                excerpt.name(replaced)?,
                excerpt.name(stand_in).unwrap_or_else(|| stand_in.clone()),
            ))
        };
        let mut stand_ins = Vec::from_iter(self.stand_ins.iter().filter_map(stand_in));
        stand_ins.sort();
        let refused = self.refused.iter().filter_map(|name| excerpt.name(name)).collect();
        let location = |(name, position): &(String, u64)| Some((excerpt.name(name)?, *position));
        let mut locations = Vec::from_iter(self.locations.iter().filter_map(location));
        locations.sort();
        let (locations, positions) = locations.into_iter().unzip();
        Source { plan, excerpt, stand_ins, refused, locations, positions }
    }
}

/// Adds to the plan each untagged static of which the units cannot each have a copy.
///
/// The optimiser must then assume that another kernel writes it. A static that no device code writes stays
/// private, so that its value still folds: that is what removes the calls of a logging crate.
fn share_statics(Collected { module, plan, statics: refused, .. }: &mut Collected) {
    for variable in module.variables() {
        if variable.is_declaration()
            || variable.is_thread_local()
            || variable.is_read_only() && !variable.has_identity()
        {
            continue;
        }
        let name = variable.name();
        let is_known = plan.variables.iter().any(|tagged| tagged.global == name)
            || plan.statics.iter().any(|known| known.symbol == name)
            || refused.iter().any(|refused| refused.global == name);
        // Rust gives no identity to an unnamed constant, such as a vtable.
        let path = path::path(&name);
        let is_table = variable.is_read_only()
            && (path::is_anonymous(&path) || path::is_within(&path, &LIBRARIES));
        if !is_known && !is_table && !is_only_read(variable) {
            variable.set_externally_initialised(!variable.is_read_only());
            plan.add_static(module, variable);
        }
    }
}

impl Source<'_> {
    /// Clears the parts of the plan that only describe the source. Replay code holds the keys, so it needs them.
    pub(super) fn anonymise(&mut self, keeps_keys: bool) {
        let mut count = 0;
        for Kernel { spec, key, fast_axes, .. } in &mut self.plan.kernels {
            (spec.source, spec.build_settings) = Default::default();
            count += u64::from(fast_axes.is_none());
            *key = if keeps_keys { *key } else { key_from_words([count, 0]) };
        }
        for Variable { spec, key, .. } in &mut self.plan.variables {
            spec.source = Default::default();
            *key = if keeps_keys { *key } else { key_from_words([0, 0]) };
        }
    }

    /// A value that differs between any two sources that could give different code.
    pub(super) fn fingerprint(&self) -> impl Debug {
        let Source { plan, excerpt, stand_ins, refused, locations, positions: _ } = self;
        (plan, excerpt.hash(), stand_ins, refused, locations)
    }

    /// The unit, as if it were all that had been collected.
    pub(super) fn parse(&self, session: &Rc<Session>) -> Result<Collected, Error> {
        let module = session.parse(self.excerpt.text().as_bytes());
        let module = module.map_err(|cause| Error::internal(STAGE, cause))?;
        locations::number(&module, self.locations.iter().map(String::as_str));
        let refused = |global: &String| SharedStatic {
            global: global.clone(),
            diagnostic: Diagnostic::default(),
        };
        Ok(Collected {
            stand_ins: self.stand_ins.clone(),
            statics: self.refused.iter().map(refused).collect(),
            ..Collected::new(self.plan.clone(), module)
        })
    }

    /// A name for messages and files.
    pub(super) fn name(&self) -> String {
        let kernels = self.plan.kernels.iter().filter(|kernel| kernel.fast_axes.is_none());
        let mut symbols = kernels.map(|kernel| &kernel.spec.symbol);
        let first =
            symbols.next().or(self.plan.variables.first().map(|variable| &variable.spec.symbol));
        match (first.map_or("", String::as_str), symbols.count()) {
            (first, 0) => first.into(),
            (first, more) => format!("{first}+{more}"),
        }
    }
}
