//! Device functions that cross between Rust and other languages.
//!
//! rustc passes a small struct as the host's C does, in registers, and a GPU passes it as bytes. So
//! the Rust side only ever hands over the address of each argument and of the result, and the call or
//! the definition with the GPU's convention is built here, from the layouts.

use warpweft_image::record::Passing;

use crate::Error;
use crate::analysis::graph::Graph;
use crate::llvm::{Builder, Context, Linkage, Module, Place, Type, Value};
use crate::model::markers::FOREIGN;
use crate::model::{DeviceModule, Function, Passed, Plan, Record};

/// Each call of a foreign function.
pub(super) fn imports(module: &Module) -> Result<Vec<(Function, Value)>, Error> {
    let import = |call: Value| {
        let function = Record::at(module, call.operand(0)).as_ref().and_then(Function::read);
        Ok((
            function.ok_or_else(|| Error::internal("merge", format!("`{call}` has no record")))?,
            call,
        ))
    };
    module.calls_of("warpweft.foreign").into_iter().map(import).collect()
}

/// The kernels that may reach one of these calls.
pub(super) fn callers(
    plan: &Plan,
    device: &DeviceModule,
    imports: &[(Function, Value)],
) -> Vec<String> {
    let graph = Graph::new(&device.module);
    let calls = |function: &Value| imports.iter().any(|(_, call)| call.function() == *function);
    let entries = plan.entries(device).filter(|&(_, entry)| graph.usable(entry).iter().any(calls));
    entries.map(|(kernel, _)| kernel.spec.symbol.clone()).collect()
}

impl Function {
    /// Returns the function from the merged IR, whose own types allow inlining, or else declares it.
    fn declare(&self, module: &Module) -> Value {
        match module.get(&self.name) {
            Some(private) if private.linkage().is_local() => private.set_name(""),
            Some(function) => return function,
            None => {}
        }
        let context = module.context();
        let params: Vec<_> = self.params.iter().map(|param| param.ty(context)).collect();
        let result = self.result.map_or(context.void(), |result| result.ty(context));
        let function = module.add_function(&self.name, result.function(&params));
        let places =
            self.params.iter().enumerate().map(|(index, passed)| (Place::Param(index), passed));
        for (place, passed) in
            places.chain(self.result.iter().map(|passed| (Place::Result, passed)))
        {
            if let Some(extension) = passed.extension() {
                function.attach(place, context.attribute(extension, 0));
            }
        }
        function.mark("nounwind");
        function.mark("convergent");
        function.mark_with(FOREIGN, "");
        function
    }

    /// Replaces a call of the `foreign` intrinsic.
    pub(super) fn call(&self, module: &Module, intrinsic: Value) {
        let (function, builder) = (self.declare(module), Builder::before(intrinsic));
        let ty = function.value_type();
        let address = |index: usize| {
            builder.load(
                module.context().pointer(),
                builder.offset(intrinsic.operand(1), 8 * index as u64),
            )
        };
        let argument = |(index, ty)| match function.param_has(index, "byval") {
            true => address(index),
            false => self.params[index].load(&builder, ty, address(index)),
        };
        let arguments: Vec<_> = ty.params().into_iter().enumerate().map(argument).collect();
        let call = builder.call(function, &arguments);
        call.copy_param_attributes(function);
        if let Some(result) = self.result {
            result.store(&builder, call, address(self.params.len()));
        }
        intrinsic.erase();
    }

    /// Defines an export as a call of its Rust body.
    pub(super) fn define(&self, module: &Module, body: Value) {
        let mut function = self.declare(module);
        if !function.is_declaration() {
            // An input has a weak definition, which the export overrides.
            let weak = function;
            weak.set_name("");
            function = module.add_function(&self.name, weak.value_type());
            function.copy_param_attributes(weak);
            weak.replace(function);
        }
        function.set_linkage(Linkage::EXTERNAL);
        body.always_inline();
        let builder = Builder::at_end(function.append_block());
        let slot = |passed: &Passed| builder.alloca(passed.size, passed.align);
        let (params, result) =
            (Vec::from_iter(self.params.iter().map(slot)), self.result.as_ref().map(slot));
        let addresses = builder.alloca(8 * (params.len() as u64 + 1), 8);
        for (index, (passed, value)) in self.params.iter().zip(function.params()).enumerate() {
            match function.param_has(index, "byval") {
                true => builder.copy_bytes(params[index], value, passed.size, 1),
                false => passed.store(&builder, value, params[index]),
            }
        }
        // An empty result needs an address too, but is never written there.
        for (address, index) in params.into_iter().chain([result.unwrap_or(addresses)]).zip(0..) {
            builder.store(address, builder.offset(addresses, 8 * index));
        }
        let call = builder.call(body, &[addresses]);
        let ty = function.value_type().result();
        builder.ret(
            self.result.zip(result).map_or(call, |(passed, at)| passed.load(&builder, ty, at)),
        );
    }
}

impl Passed {
    /// The IR type that passes the value. A struct becomes an array of words, since PTX knows only its size
    /// and alignment.
    fn ty(&self, context: Context) -> Type {
        match self.how {
            Passing::Bool => context.int(1),
            Passing::Signed | Passing::Unsigned => context.int(8 * self.size as u32),
            Passing::Float if self.size == 4 => context.f32(),
            Passing::Float => context.f64(),
            Passing::Pointer => context.pointer(),
            Passing::Bytes => context.int(8 * self.align as u32).array(self.size / self.align),
        }
    }

    fn extension(&self) -> Option<&'static str> {
        match self.how {
            Passing::Signed if self.size < 4 => Some("signext"),
            Passing::Unsigned | Passing::Bool if self.size < 4 => Some("zeroext"),
            _ => None,
        }
    }

    /// The type that a value of type `ty` has in Rust's memory.
    fn stored(ty: Type) -> Type {
        match ty.int_bits() {
            Some(1) => ty.context().int(8),
            _ if ty.is_pointer() => ty.context().pointer(),
            _ => ty,
        }
    }

    fn load(&self, builder: &Builder, ty: Type, address: Value) -> Value {
        let value = builder.load(Passed::stored(ty), address);
        value.set_alignment(self.align);
        convert(builder, value, ty)
    }

    fn store(&self, builder: &Builder, value: Value, address: Value) {
        builder.store_aligned(
            convert(builder, value, Passed::stored(value.ty())),
            address,
            self.align,
        );
    }
}

fn convert(builder: &Builder, value: Value, to: Type) -> Value {
    match value.ty() {
        from if from == to => value,
        from if from.is_pointer() => builder.cast_pointer(value, to),
        _ => builder.resize(value, to),
    }
}
