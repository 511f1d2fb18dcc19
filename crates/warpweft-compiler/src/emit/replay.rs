//! Compiles finished device code for the host, so that the replay device can run it.
//!
//! Only what a GPU does itself is replaced, by calls of the runtime's hooks. Every other instruction
//! is the one that the PTX would be made from.

use std::mem::offset_of;

use hmac_sha256::Hash;
use warpweft_image::record::{key_from_words, key_words};
use warpweft_image::replay::{Hooks, SECTION};
use warpweft_image::{Kernel, Key};

use super::STAGE;
use super::addresses::{self, CheckedAccess};
use crate::analysis::graph::Graph;
use crate::analysis::spins::may_spin;
use crate::llvm::{
    AddressSpace, Builder, Data, Linkage, Machine, Module, Opcode, Output, Pointer, Type, Value,
};
use crate::model::{DeviceModule, Plan};
use crate::{Error, Job};

pub(crate) fn replay(job: &Job, plan: &Plan, device: DeviceModule) -> Result<Vec<u8>, Error> {
    // The GPU's back end runs this pass, which relies on the accesses' claimed alignments, so replay runs it
    // too.
    device.run(STAGE, "function(load-store-vectorizer)")?;
    let (module, context) = (&device.module, device.module.context());
    let host = Host {
        module,
        hooks: module.define("hooks", context.pointer().zero(), AddressSpace::GENERIC, 8),
    };
    let regions = host.check_addresses();
    host.yield_in_loops();
    host.place_shared_memory();
    module.instructions().try_for_each(|call| host.replace_device_call(call))?;

    let kernels = plan
        .entries(&device)
        .map(|(kernel, entry)| (kernel.entry_key(), host.launcher(&kernel.spec, entry)));
    let variables = plan
        .variables
        .iter()
        .filter_map(|variable| Some((variable.key, module.get(&variable.spec.symbol)?)));
    let is_visible = |variable: &Value| {
        !variable.is_declaration() && !variable.is_intrinsic() && !variable.linkage().is_local()
    };
    let visible = Vec::from_iter(module.variables().into_iter().filter(is_visible));
    let variables = variables
        .chain(visible.iter().map(|&variable| (replay_key(job, &variable.name()), variable)));
    let table = host.table(&kernels.collect::<Vec<_>>(), &variables.collect::<Vec<_>>(), &regions);
    module.get("llvm.used").into_iter().for_each(Value::erase);
    for global in module.globals().into_iter().filter(|global| !global.is_declaration()) {
        global.set_linkage(Linkage::INTERNAL);
        // Otherwise the host's back end would resolve its own library calls to a builtin of the same name.
        global.set_name(&format!("replay.{}", global.name()));
    }
    visible.into_iter().for_each(|variable| share(job, variable));
    module.retain(&[table]);
    for function in module.definitions() {
        function.set_kernel(false);
        function.mark_with("probe-stack", "inline-asm");
    }

    let fail = |cause| Error::internal(STAGE, cause);
    let machine = Machine::new(&job.host, "", "").map_err(fail)?;
    machine.adopt(module);
    machine.run(module, "globaldce").and_then(|()| module.verify()).map_err(fail)?;
    machine.emit(device.module, Output::Object).map_err(fail)
}

/// Has the host's linker make one variable of all the units' copies.
fn share(job: &Job, variable: Value) {
    /// The linker keeps any one copy, and the optimiser may have raised the alignment of another.
    const ALIGN: u64 = 128;
    variable.set_name(&format!("{}.{}", variable.name(), replay_scope(job)));
    variable.set_linkage(Linkage::WEAK);
    variable.set_alignment(variable.alignment().max(ALIGN));
    // The runtime may have to fill it.
    variable.set_read_only(false);
}

/// Tells this job's variables from those of the other images in a program, each of which has its own folder.
pub(crate) fn replay_scope(job: &Job) -> String {
    let folder = job.units.first().and_then(|unit| unit.path.parent());
    let hash = Hash::hash(format!("{folder:?}").as_bytes());
    hash[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The key under which the runtime finds the variable with this symbol.
pub(crate) fn replay_key(job: &Job, symbol: &str) -> Key {
    let hash = Hash::hash(format!("{symbol}.{}", replay_scope(job)).as_bytes());
    let words = hash.as_chunks().0;
    key_from_words([words[0], words[1]].map(u64::from_le_bytes))
}

struct Host<'a> {
    module: &'a Module,
    /// The variable where the runtime leaves the address of its hooks.
    hooks: Value,
}

impl Host<'_> {
    /// Calls the hook at an offset in [`Hooks`].
    fn call(&self, builder: &Builder, hook: usize, result: Type, arguments: &[Value]) -> Value {
        let pointer = self.module.context().pointer();
        let function =
            builder.load(pointer, builder.offset(builder.load(pointer, self.hooks), hook as u64));
        let params: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
        builder.call_as(result.function(&params), function, arguments)
    }

    /// Makes the runtime check each address that may be the host's. Returns the globals that such an address
    /// may validly point into, each with its size.
    fn check_addresses(&self) -> Vec<(Value, u64)> {
        let (module, context) = (self.module, self.module.context());
        let is_plain = |variable: &Value| {
            !variable.is_declaration()
                && !variable.is_intrinsic()
                && variable.ty().address_space() != AddressSpace::SHARED
        };
        let variables = module.variables().into_iter().filter(is_plain);
        let variables = variables.map(|variable| (variable, module.size_of(variable.value_type())));
        let functions = Graph::new(module).address_taken.into_iter().map(|function| (function, 1));
        let regions = variables.chain(functions).collect();

        let word = context.int(64);
        for CheckedAccess { instruction, address, len, kind } in
            addresses::accesses_to_check(module)
        {
            let builder = Builder::before(instruction);
            let arguments = [
                builder.cast(Opcode::PTR_TO_INT, address, word),
                len.map_or(word.constant(1), |len| builder.resize(len, word)),
                context.int(32).constant(kind as u64),
            ];
            self.call(&builder, offset_of!(Hooks, check_address), context.void(), &arguments);
        }
        regions
    }

    /// Makes a fibre yield after each poll of memory, since a GPU keeps running other threads while one
    /// spins.
    fn yield_in_loops(&self) {
        for poll in self
            .module
            .instructions()
            .filter(|&instruction| may_spin(instruction))
            .collect::<Vec<_>>()
        {
            self.call(
                &Builder::after(poll),
                offset_of!(Hooks, spin),
                self.module.context().void(),
                &[],
            );
        }
    }

    /// Makes each function ask the runtime for its block's copy of the shared variables that it uses.
    fn place_shared_memory(&self) {
        let context = self.module.context();
        let [pointer, word] = [context.pointer(), context.int(64)];
        let is_shared = |variable: &Value| variable.ty().address_space() == AddressSpace::SHARED;
        let variables: Vec<_> = self.module.variables().into_iter().filter(is_shared).collect();
        for function in self.module.definitions().filter(|_| !variables.is_empty()) {
            self.module.localise(function, |builder, global| {
                let id = variables.iter().position(|&variable| variable == global)? as u64;
                let request = [id, self.module.size_of(global.value_type()), global.alignment()];
                let address = match global.is_declaration() {
                    true => self.call(builder, offset_of!(Hooks, dynamic_shared), pointer, &[]),
                    false => self.call(
                        builder,
                        offset_of!(Hooks, shared),
                        pointer,
                        &request.map(|number| word.constant(number)),
                    ),
                };
                Some(builder.cast_pointer(address, global.ty()))
            });
        }
    }

    fn replace_device_call(&self, call: Value) -> Result<(), Error> {
        const REGISTERS: [&str; 4] = ["tid", "ntid", "ctaid", "nctaid"];
        const SHUFFLES: [&str; 4] = ["idx", "up", "down", "bfly"];
        let Some(name) = call.callee_name() else { return Ok(()) };
        let unknown =
            || Error::internal(STAGE, format!("the replay device has nothing for `{name}`"));
        let number = |names: &[&str], name| {
            names.iter().position(|known| *known == name).ok_or_else(unknown)
        };
        let int = |value: usize| self.module.context().int(32).constant(value as u64);
        let (hook, arguments) = match name.split('.').collect::<Vec<_>>()[..] {
            ["malloc"] => (offset_of!(Hooks, malloc), call.arguments()),
            ["free"] => (offset_of!(Hooks, free), call.arguments()),
            ["warpweft", "implicit", "emulate"] => (offset_of!(Hooks, emulate), call.arguments()),
            ["llvm", "trap"] => (offset_of!(Hooks, trap), Vec::new()),
            ["llvm", "nvvm", "exit"] => (offset_of!(Hooks, exit), Vec::new()),
            ["llvm", "nvvm", "barrier", ..] => (offset_of!(Hooks, barrier), Vec::new()),
            ["llvm", "nvvm", "nanosleep"] => (offset_of!(Hooks, spin), Vec::new()),
            ["llvm", "nvvm", "read", "ptx", "sreg", register, axis] => {
                let which = 3 * number(&REGISTERS, register)? + number(&["x", "y", "z"], axis)?;
                (offset_of!(Hooks, special_register), vec![int(which)])
            }
            ["llvm", "nvvm", "shfl", "sync", mode, "i32"] => (
                offset_of!(Hooks, shuffle),
                [vec![int(number(&SHUFFLES, mode)?)], call.arguments()].concat(),
            ),
            // The host's atomics work on its stack too.
            ["llvm", "nvvm", "isspacep", "local"] => {
                call.replace(call.ty().zero());
                return Ok(());
            }
            ["llvm", "nvvm", "membar", "sys"] => {
                Builder::before(call).fence(crate::llvm::Ordering::SEQ_CST, "");
                call.erase();
                return Ok(());
            }
            // A GPU loads every lane at once, and faults if the address is not aligned for that, so replay
            // does the same.
            ["llvm", "masked", "load", ..]
                if call.alignment() >= self.module.size_of(call.ty()) =>
            {
                let whole = Builder::before(call).load(call.ty(), call.operand(0));
                whole.make_volatile();
                call.replace(whole);
                return Ok(());
            }
            ["llvm", "nvvm", ..] => return Err(unknown()),
            _ => return Ok(()),
        };
        call.replace(self.call(&Builder::before(call), hook, call.ty(), &arguments));
        Ok(())
    }

    /// A function that takes the addresses of an entry's parameters, as the driver does.
    fn launcher(&self, kernel: &Kernel, entry: Value) -> Value {
        let context = self.module.context();
        let pointer = context.pointer();
        let launcher =
            self.module.add_function(&kernel.symbol, context.void().function(&[pointer]));
        let builder = Builder::at_end(launcher.append_block());
        let argument = |(index, param): (usize, Value)| {
            let address =
                builder.load(pointer, builder.offset(launcher.params()[0], 8 * index as u64));
            if entry.param_has(index, "byval") {
                address
            } else {
                builder.load(param.ty(), address)
            }
        };
        entry.set_kernel(false);
        let arguments: Vec<_> = entry.params().into_iter().enumerate().map(argument).collect();
        let call = builder.call(entry, &arguments);
        // The caller lays out a `byval` argument by the alignment that the call itself states.
        call.copy_param_attributes(entry);
        builder.ret(call);
        launcher
    }

    /// The `replay::Program` through which the runtime finds everything.
    fn table(
        &self,
        kernels: &[(Key, Value)],
        variables: &[(Key, Value)],
        regions: &[(Value, u64)],
    ) -> Value {
        let define = |words: Vec<Word>| {
            let mut data = Data::default();
            for word in words {
                let (number, global) = word;
                data.pointers
                    .extend(global.map(|global| (data.bytes.len(), Pointer { global, offset: 0 })));
                data.bytes.extend(number.to_le_bytes());
            }
            self.module.define(
                "table",
                data.to_constant(self.module.context()),
                AddressSpace::GENERIC,
                8,
            )
        };
        let list = |items: &[(Key, Value)]| {
            let item = |&(key, global): &(Key, Value)| {
                let [first, second] = key_words(key);
                [(first, None), (second, None), (0, Some(global))]
            };
            [(0, Some(define(items.iter().flat_map(item).collect()))), (items.len() as u64, None)]
        };
        let words = regions.iter().flat_map(|&(global, size)| [(0, Some(global)), (size, None)]);
        let regions = [(0, Some(define(words.collect()))), (regions.len() as u64, None)];
        let table = define(
            [&[(0, Some(self.hooks))][..], &list(kernels), &list(variables), &regions].concat(),
        );
        table.set_section(SECTION);
        table
    }
}

/// A number, or the address of a global.
type Word = (u64, Option<Value>);
