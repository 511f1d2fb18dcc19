//! Answers the calls through which libdevice asks for its settings.

use crate::model::DeviceModule;

/// Left to LLVM, every answer would be zero, which makes square roots approximate.
pub(crate) fn configure(device: &DeviceModule) {
    for call in device.module.calls_of("__nvvm_reflect") {
        let (name, _) = device.module.split_address(call.operand(0));
        let setting =
            name.is_variable().then(|| device.module.data(name)).flatten().map(|data| data.bytes);
        let is_fast = super::subnormals::is_fast(call.function());
        let value = match setting.as_deref() {
            Some(b"__CUDA_ARCH\0") => device.target.arch().number() * 10,
            Some(b"__CUDA_PREC_SQRT\0" | b"__CUDA_PREC_DIV\0") => u32::from(!is_fast),
            Some(b"__CUDA_FTZ\0") => u32::from(is_fast),
            _ => 0,
        };
        call.replace(call.ty().constant(value.into()));
    }
}
