//! Gives every launch a variant, so that tests and the fuzzer run each kind.

use std::collections::HashMap;
use std::sync::Mutex;

use super::{Call, Candidate, Values, Variants};
use crate::error::Result;
use crate::sys::lock;

#[derive(Default)]
pub(super) struct Eager {
    launches: usize,
    /// Each template that has been compiled, by its index and its values.
    compiled: HashMap<(usize, Values), &'static Candidate>,
}

impl Variants {
    /// Binds all of a launch's values into the next template that can run it, and waits for the driver to compile that.
    #[cold]
    pub(super) fn force(
        &self,
        eager: &Mutex<Eager>,
        call: Call,
        values: &Values,
    ) -> Result<Option<&'static Candidate>> {
        let (mut eager, count) = (lock(eager), self.templates.all.len());
        eager.launches += 1;
        // Kernels that are launched only once then do not all take their first template.
        let first = eager.launches + self.fast.kernel.name.len();
        for template in (first..first + count).map(|turn| turn % count) {
            let key = (template, values.clone());
            if !eager.compiled.contains_key(&key) {
                let bound = Vec::from_iter(values.iter().copied().map(Some));
                let Some(candidate) = self.compile(template, &bound)? else { return Ok(None) };
                eager.compiled.insert(key.clone(), Box::leak(Box::new(candidate)));
            }
            if eager.compiled[&key].accepts(call) {
                return Ok(Some(eager.compiled[&key]));
            }
        }
        Ok(None)
    }
}
