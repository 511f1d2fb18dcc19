//! Kernels from NVRTC, launched.

use warpweft::{Device, Grid};
use warpweft_cxx::{Kind, Nvrtc, Result, Source};

const SOURCE: &str = "
    namespace tables { __constant__ int offset = 7; __managed__ int calls; }
    namespace blas {
    template <class T, int N> __global__ void scale(T* x) { x[threadIdx.x] = x[threadIdx.x] * N + tables::offset; }
    }
    __global__ void set(int* x) { *x = 1; tables::calls++; }
    __global__ void set(float* x) { *x = 2; tables::calls++; }";

#[test]
#[ignore = "needs a GPU"]
fn kernels_and_variables_are_found_by_their_source_names() -> Result<()> {
    let device = Device::best()?;
    let nvrtc = Nvrtc::new(Source::new("blas.cu", SOURCE)).instantiate("blas::scale<int, 3>");
    for module in [nvrtc.load(&device)?, nvrtc.compile(Kind::Ptx)?.load(&device)?] {
        let (mut ints, mut floats) = (device.upload(&[0i32, 5])?, device.zeroed::<f32>(1)?);
        // SAFETY: the variables are `int`s, and each kernel takes a pointer to an element for each thread.
        unsafe {
            let mut offset = module.variable::<i32>("offset")?;
            assert_eq!(offset.to_vec()?, [7]);
            offset.write(&[100])?;
            module
                .function("set(int*)")?
                .call()
                .writes(&mut ints)
                .launch(&device, Grid::new(1, 1))?;
            module
                .function("set(float*)")?
                .call()
                .writes(&mut floats)
                .launch(&device, Grid::new(1, 1))?;
            module.function("scale")?.call().writes(&mut ints).launch(&device, Grid::new(1, 2))?;
            assert_eq!(module.variable::<i32>("tables::calls")?.to_vec()?, [2]);
        }
        assert_eq!((ints.to_vec()?, floats.to_vec()?), (vec![103, 115], vec![2.0]));
    }
    Ok(())
}
