//! Reads the job's inputs once, and chooses the form of each that suits an architecture.

use std::collections::BTreeSet;
use std::rc::Rc;

use warpweft_image::Arch;

use crate::formats::{Input, Kind, Object, Sm, ir};
use crate::llvm::{Module, Session, Value};
use crate::{Error, Job, Route};

pub(crate) struct Inputs<'a> {
    modules: Vec<(&'a Input, Module)>,
    /// The forms of each input that is not IR. Only a fatbin has more than one.
    forms: Vec<(&'a Input, Vec<Object>)>,
    pub(crate) route: Route,
}

impl<'a> Inputs<'a> {
    pub(crate) fn read(session: &Rc<Session>, job: &'a Job) -> Result<Inputs<'a>, Error> {
        let (mut modules, mut forms) = (Vec::new(), Vec::new());
        for input in &job.inputs {
            if matches!(input.kind, Kind::Ll | Kind::Bc) {
                let module = ir::read(session, input)?;
                if !job.lineinfo {
                    module.strip_debug_info();
                }
                super::clang::rewrite(&module);
                if input.is_inlined {
                    let returns =
                        |function: &Value| !function.is_kernel() && !function.is_marked("noreturn");
                    for function in module.definitions().filter(returns) {
                        function.unmark("optnone");
                        function.always_inline();
                    }
                }
                modules.push((input, module));
            } else {
                forms.push((input, Object::forms_of(input)?));
            }
        }
        let has_ltoir =
            forms.iter().flat_map(|entry| &entry.1).any(|form| form.kind == Kind::Ltoir);
        let route = job.route.unwrap_or(if has_ltoir { Route::NvvmLto } else { Route::Llvm });
        Ok(Inputs { modules, forms, route })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.modules.is_empty() && self.forms.is_empty()
    }

    pub(super) fn modules(&self) -> impl Iterator<Item = (&Input, &Module)> {
        self.modules.iter().map(|(input, module)| (*input, module))
    }

    /// The architectures to compile for if the job names none: those of the inputs' cubins, or else the
    /// oldest that suits every input. The list is empty if that is [`Arch::OLDEST`].
    pub(crate) fn archs(&self) -> Vec<Arch> {
        let forms = || self.forms.iter().flat_map(|(_, forms)| forms);
        let is_made = |&arch: &Arch| {
            forms().any(|form| form.kind == Kind::Cubin && form.target == arch.into())
        };
        let made: Vec<_> = Arch::all().filter(is_made).collect();
        if !made.is_empty() {
            return made;
        }
        let suits = |&arch: &Arch| self.objects(arch).is_ok();
        Vec::from_iter(Arch::all().find(suits).filter(|&arch| arch != Arch::OLDEST))
    }

    /// Checks that each cubin is used for at least one architecture.
    pub(crate) fn check(&self, archs: &[Arch]) -> Result<(), Error> {
        let archs = if archs.is_empty() { &[Arch::OLDEST] } else { archs };
        for (input, forms) in self.forms.iter().filter(|(input, _)| input.kind == Kind::Cubin) {
            if !archs.iter().any(|&arch| self.is_linked_for(&forms[0], arch)) {
                return Err(wrong_architecture(input, &[forms[0].target], archs[0]));
            }
        }
        Ok(())
    }

    /// Whether a cubin is linked for an architecture. Cubins for different architectures are alternatives.
    fn is_linked_for(&self, cubin: &Object, arch: Arch) -> bool {
        let mut cubins = self.forms.iter().filter(|(input, _)| input.kind == Kind::Cubin);
        let is_exact = |cubin: &Object| cubin.target == arch.into();
        cubin.suits(arch) && (is_exact(cubin) || !cubins.any(|(_, forms)| is_exact(&forms[0])))
    }

    /// The best form of each input that is not IR.
    pub(super) fn objects(&self, arch: Arch) -> Result<Vec<Object>, Error> {
        for (input, module) in &self.modules {
            if let Some(target) = ir::target(module).filter(|target| !target.compiles_for(arch)) {
                return Err(wrong_architecture(input, &[target], arch));
            }
        }
        let rank = |form: &&Object| {
            let inlines = (form.kind == Kind::Ltoir) == (self.route == Route::NvvmLto);
            (form.relocatable, inlines, form.target, form.kind == Kind::Ptx)
        };
        let mut objects = Vec::new();
        for (input, forms) in &self.forms {
            if input.kind != Kind::Cubin || self.is_linked_for(&forms[0], arch) {
                let best = forms.iter().filter(|form| form.suits(arch)).max_by_key(rank);
                let targets = Vec::from_iter(forms.iter().map(|form| form.target));
                objects
                    .push(best.ok_or_else(|| wrong_architecture(input, &targets, arch))?.clone());
            }
        }
        match self.forms.first() {
            Some((input, forms)) if objects.is_empty() => {
                Err(wrong_architecture(input, &[forms[0].target], arch))
            }
            _ => Ok(objects),
        }
    }
}

fn wrong_architecture(input: &Input, targets: &[Sm], arch: Arch) -> Error {
    let targets: Vec<_> = BTreeSet::from_iter(targets).into_iter().map(Sm::to_string).collect();
    Error::Link(format!(
        "`{}` was compiled for {}, and cannot be linked for {arch}; compile it again, or change `--arch`",
        input.name,
        targets.join(" and ")
    ))
}
