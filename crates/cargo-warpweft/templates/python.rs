use warpweft_python::prelude::*;

/// Runs on the GPU, or on the CPU for tensors that are there. Each thread gets its own elements of `y`.
#[kernel]
fn add_scaled(a: f32, x: View<f32, 1>, y: OutView<f32, 1>) {
    for (index, y) in y {
        *y += a * x[index];
    }
}

/// Adds `a * x` to `y`.
#[function]
fn saxpy(caller: &Caller, a: f32, x: Tensor<f32, 1>, y: TensorMut<f32, 1>) -> Result<()> {
    ensure!(x.len() == y.len(), "`x` has {} elements, and `y` has {}", x.len(), y.len());
    add_scaled(a, x, y).launch(caller, Grid::auto())?;
    Ok(())
}

module!(NAME: saxpy);
