//! Prices call options: `exp`, `ln`, roots and divisions on streamed inputs.

use super::prelude::*;

const RATE: f32 = 0.02;
const VOLATILITY: f32 = 0.3;

/// The polynomial is Abramowitz and Stegun's 26.2.17.
#[expect(clippy::excessive_precision, reason = "the digits are the twin's")]
fn normal_cdf(d: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.2316419 * d.abs());
    let poly = t
        * (0.31938153
            + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))));
    let tail = 0.39894228 * (-0.5 * d * d).exp() * poly;
    if d > 0.0 { 1.0 - tail } else { tail }
}

fn price(spot: f32, strike: f32, years: f32) -> f32 {
    let spread = VOLATILITY * years.sqrt();
    let d1 = ((spot / strike).ln() + (RATE + 0.5 * VOLATILITY * VOLATILITY) * years) / spread;
    spot * normal_cdf(d1) - strike * (-RATE * years).exp() * normal_cdf(d1 - spread)
}

#[kernel(fp = "contract")]
fn black_scholes(spot: &[f32], strike: &[f32], years: &[f32], calls: Out<f32>) {
    for (i, call) in calls {
        *call = price(spot[i], strike[i], years[i]);
    }
}

pub struct BlackScholes {
    spot: Buffer<f32>,
    strike: Buffer<f32>,
    years: Buffer<f32>,
}

impl Benchmark for BlackScholes {
    type Output = f32;
    const TOLERANCE: Tolerance = Tolerance::within(1e-5);

    fn new(setup: &mut Setup) -> Result<Self> {
        let len = setup.size(1 << 27, 1000);
        Ok(BlackScholes {
            spot: setup.floats(len)?,
            strike: setup.floats(len)?,
            years: setup.floats(len)?,
        })
    }

    fn grid(&self) -> Grid {
        covering(self.spot.len())
    }

    fn initial_output(&self) -> Vec<f32> {
        vec![0.0; self.spot.len()]
    }

    fn work(&self, calls: &[f32]) -> Work {
        Work { bytes: 4 * size_of_val(calls), flops: 51 * calls.len() }
    }

    fn rust<'a>(&'a self, calls: &'a mut Buffer<f32>) -> Result<Launch<'a>> {
        Ok(black_scholes(&self.spot, &self.strike, &self.years, calls))
    }

    fn twin<'a>(&'a self, call: Call<'a>, calls: &'a mut Buffer<f32>) -> Call<'a> {
        call.reads(&self.spot)
            .reads(&self.strike)
            .reads(&self.years)
            .writes(calls)
            .value(self.spot.len())
    }

    #[cfg(test)]
    fn reference(&self) -> Result<Vec<f32>> {
        let (spot, strike, years) =
            (self.spot.to_vec()?, self.strike.to_vec()?, self.years.to_vec()?);
        Ok((0..spot.len()).map(|i| price(spot[i], strike[i], years[i])).collect())
    }
}
