//! Compiles operators: closures that stay bitcode in the image, so that C++ compiled at run time can inline
//! them.
//!
//! An operator is an instance of one generic kernel, so it is collected, lowered and checked as kernels
//! are, in a second run of the pipeline. But its entry is a device function,
//! `void (ptr closure, ptr operands, ptr addrspace(1) report)`, less the closure if that is empty and
//! the report if it cannot panic.

use warpweft_image::{Code, CodeKind, Image};

use crate::analysis::graph::Graph;
use crate::model::{DeviceModule, Journal, Kernel, Plan, contract};
use crate::{Compiled, Diagnostic, Error, Job, Purpose, emit, finish, input_hash};

/// The job that compiles the operators of `job`'s program, for the oldest architecture that each allows.
pub(crate) fn job(job: &Job) -> Option<Job> {
    (job.purpose != Purpose::Export).then(|| Job {
        purpose: job.purpose,
        maths: job.maths,
        libdevice: job.libdevice.clone(),
        skip: job.skip.clone(),
        operators: true,
        ..Job::new(job.sysroot.clone(), job.host.clone(), job.units.clone())
    })
}

/// Finishes the modules, and takes each operator from the first that has it.
pub(crate) fn compile(
    job: &Job,
    mut plan: Plan,
    modules: Vec<DeviceModule>,
    journal: &Journal,
) -> Result<Compiled, Error> {
    let home = |operator: &Kernel| {
        let entry = |device: &DeviceModule| device.module.get(&operator.spec.symbol);
        let found = modules.iter().find_map(|device| Some((device, entry(device)?)));
        found.ok_or_else(|| Error::internal("emit", "an operator is on no architecture"))
    };
    let mut problems = Vec::new();
    for operator in &plan.kernels {
        let (device, entry) = home(operator)?;
        let used = Graph::new(&device.module).usable(entry);
        let is_used =
            |symbol| device.module.get(symbol).is_some_and(|global| used.contains(&global));
        let variable = plan.variables.iter().find(|variable| is_used(&variable.spec.symbol));
        problems.extend(refusal(operator, variable.map(|variable| variable.spec.name.as_str())));
    }
    if !problems.is_empty() {
        return Err(Error::Rejected(problems));
    }
    for device in &modules {
        journal.time("finish", Some(device.target), || finish::finish(job, &plan, device))?;
        contract::check_module("finish", &plan, device)?;
    }

    let mut code = Vec::new();
    for operator in &mut plan.kernels {
        let (device, _) = home(operator)?;
        let module = emit::function(device, &operator.spec.symbol)?;
        // An operator is named by a hash of its code, so equal ones share a cache entry and others never
        // clash.
        let entry = module.get(&operator.spec.symbol).expect("it was kept");
        entry.set_name("operator");
        let hash = input_hash("", module.to_string().as_bytes()).sha256;
        operator.spec.symbol = format!("warpweft_operator_{}", &hash[..32]);
        entry.set_name(&operator.spec.symbol);
        code.push(Code::new(CodeKind::Bitcode, device.target.arch(), module.to_bitcode()));
    }
    let mut manifest = plan.manifest(job.purpose);
    manifest.operators = std::mem::take(&mut manifest.kernels);
    manifest.variables.clear();
    let (image, timings) = (Image::new(manifest, code), journal.timings());
    Ok(Compiled { image, replay: Vec::new(), warnings: Vec::new(), artifacts: Vec::new(), timings })
}

/// The error for an operator that does something which only a kernel may. `variable` is a tagged static that
/// it uses.
fn refusal(operator: &Kernel, variable: Option<&str>) -> Option<Diagnostic> {
    let (fault, help) = match variable {
        Some(name) => (
            format!("use the static `{name}`"),
            "the C++ would get a copy that the host never writes: capture the value instead",
        ),
        None if operator.spec.waits => (
            "wait for other threads, read atomics or call foreign code".into(),
            "the C++ decides which threads call it, and when: write a kernel instead",
        ),
        None if operator.spec.stack_reserve.is_some() => (
            "recurse, format text or call through a pointer".into(),
            "its stack could not be checked: use a loop or a `match`, or write a kernel instead",
        ),
        None => return None,
    };
    let path = &operator.spec.path;
    Some(Diagnostic {
        message: format!("an operator cannot {fault}"),
        notes: Vec::from_iter(path.find('<').map(|at| format!("it is `{}`", &path[at..]))),
        help: Some(help.into()),
        kernel: Some(operator.key),
        ..Diagnostic::default()
    })
}

/// Combines the results of the two runs.
pub(crate) fn join(kernels: Option<Compiled>, operators: Option<Compiled>) -> Option<Compiled> {
    let operators = operators.filter(|compiled| !compiled.image.manifest.operators.is_empty());
    match (kernels, operators) {
        (Some(mut all), Some(operators)) => {
            all.image.manifest.operators = operators.image.manifest.operators;
            all.image.code.extend(operators.image.code);
            all.warnings.extend(operators.warnings);
            let renamed = |(stage, time)| (format!("{stage}, operators"), time);
            all.timings.extend(operators.timings.into_iter().map(renamed));
            Some(all)
        }
        (kernels, operators) => kernels.or(operators),
    }
}
