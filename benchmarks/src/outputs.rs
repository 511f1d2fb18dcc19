//! The buffers that a kernel writes, whatever their elements are.

use std::any::Any;

use warpweft::{Buffer, DeviceData, Result, Stream};

use crate::compare::{Agreement, Numbers, Tolerance};

/// A buffer. The other one in each method is a copy of the same output.
pub trait Output: Any {
    fn copy(&self, stream: &Stream) -> Result<Box<dyn Output>>;
    fn restore(&mut self, stream: &Stream, saved: &dyn Output) -> Result<()>;
    fn agreement(&self, expected: &dyn Output, tolerance: Tolerance) -> Result<Agreement>;
}

impl<T: Numbers + DeviceData> Output for Buffer<T> {
    fn copy(&self, stream: &Stream) -> Result<Box<dyn Output>> {
        Ok(Box::new(self.to_device(stream.device())?))
    }

    fn restore(&mut self, stream: &Stream, saved: &dyn Output) -> Result<()> {
        stream.copy(same_type::<T>(saved), self)
    }

    fn agreement(&self, expected: &dyn Output, tolerance: Tolerance) -> Result<Agreement> {
        Ok(Agreement::of(&self.to_vec()?, &same_type(expected).to_vec()?, tolerance))
    }
}

fn same_type<T: DeviceData>(output: &dyn Output) -> &Buffer<T> {
    (output as &dyn Any).downcast_ref().expect("a copy has the type of its output")
}
