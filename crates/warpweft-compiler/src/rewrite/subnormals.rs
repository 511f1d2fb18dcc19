//! How a function treats `f32` subnormals, which also tells whether it is code for `fp = "fast"`.

use crate::llvm::{Attribute, Place, Subnormals, Value};

fn attribute(function: Value, mode: Subnormals) -> Attribute {
    function.ty().context().subnormals(mode)
}

/// Makes a function inherit its caller's treatment of subnormals, so that it can be inlined into any caller.
pub(crate) fn follow_caller(function: Value) {
    function.attach(Place::Function, attribute(function, Subnormals::Inherited));
}

/// Makes a function treat `f32` subnormals as zero.
pub(crate) fn flush_subnormals(function: Value) {
    function.attach(Place::Function, attribute(function, Subnormals::Flushed));
}

/// Whether a function is part of the code for `fp = "fast"`.
pub(crate) fn is_fast(function: Value) -> bool {
    let flushed = attribute(function, Subnormals::Flushed);
    function.attributes(Place::Function).any(|attribute| attribute == flushed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llvm::Output;
    use crate::testing::device_module;

    #[test]
    fn the_back_end_flushes_only_in_a_fast_function() {
        let ir = "define float @f(float %x, float %y) {\n%r = fmul float %x, %y\nret float %r\n}";
        let marks: [(fn(Value), bool); 3] =
            [(drop, false), (follow_caller, false), (flush_subnormals, true)];
        for (mark, flushes) in marks {
            let device = device_module(ir, "sm_75");
            let function = device.module.get("f").unwrap();
            mark(function);
            assert_eq!(is_fast(function), flushes);
            let ptx = device.machine.emit(device.module.clone(), Output::Assembly).unwrap();
            assert_eq!(String::from_utf8(ptx).unwrap().contains(".ftz"), flushes);
        }
    }
}
