//! RMSNorm, SwiGLU and cross-entropy, with their gradients, for tensors of any strides.
//!
//! Each kernel gives a row to a block. Its threads take a chunk of elements at a time, which is a few wide loads, and
//! compute in `f32`.

mod cross_entropy;
mod rms_norm;
mod rms_norm_backward;
mod swiglu;

warpweft_python::module! {
    /// RMSNorm, SwiGLU and cross-entropy, with their gradients.
    ml_ops:
    rms_norm::rms_norm,
    rms_norm_backward::rms_norm_backward,
    swiglu::swiglu,
    swiglu::swiglu_backward,
    cross_entropy::cross_entropy,
    cross_entropy::cross_entropy_backward,
}
