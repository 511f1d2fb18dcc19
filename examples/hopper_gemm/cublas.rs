//! The same product from cuBLAS.

use cudarc::cublas::result as blas;
use cudarc::cublas::sys::cublasComputeType_t::CUBLAS_COMPUTE_32F;
use cudarc::cublas::sys::cublasGemmAlgo_t::CUBLAS_GEMM_DFALT;
use cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
use cudarc::cublas::sys::cudaDataType::CUDA_R_16BF;
use cudarc::cublas::sys::{cublasHandle_t, is_culib_present};
use half::bf16;
use warpweft::prelude::*;

use crate::Result;

pub struct Cublas {
    handle: cublasHandle_t,
    stream: Stream,
}

impl Cublas {
    /// cuBLAS on this stream, if the library is installed.
    pub fn load(stream: &Stream) -> Result<Option<Cublas>> {
        // SAFETY: the library is made to be loaded, and the handle keeps the stream alive.
        unsafe {
            if !is_culib_present() {
                return Ok(None);
            }
            stream.with_raw(|work| {
                let cublas = Cublas { handle: blas::create_handle()?, stream: stream.clone() };
                blas::set_stream(cublas.handle, work.stream().cast())?;
                Ok(Some(cublas))
            })?
        }
    }

    /// Queues `c = a * bᵀ`, in row-major order.
    #[rustfmt::skip]
    pub fn multiply(
        &self,
        [m, n, k]: [usize; 3],
        a: &Buffer<bf16>,
        b: &Buffer<bf16>,
        c: &mut Buffer<bf16>,
    ) -> Result<()> {
        assert_eq!([a.len(), b.len(), c.len()], [m * k, n * k, m * n]);
        let (m, n, k, one, zero) = (m.try_into()?, n.try_into()?, k.try_into()?, 1f32, 0f32);
        // SAFETY: cuBLAS works on this stream, and stays within the three buffers that are named.
        unsafe {
            self.stream.with_raw(|work| {
                // Its matrices are in column-major order, so it computes the transpose.
                Ok(blas::gemm_ex(
                    self.handle, CUBLAS_OP_T, CUBLAS_OP_N, n, m, k, (&raw const one).cast(),
                    work.reads(b)?.cast(), CUDA_R_16BF, k,
                    work.reads(a)?.cast(), CUDA_R_16BF, k, (&raw const zero).cast(),
                    work.writes(c)?.cast(), CUDA_R_16BF, n,
                    CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DFALT,
                )?)
            })?
        }
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: nothing uses the handle again.
        _ = unsafe { blas::destroy_handle(self.handle) };
    }
}
