//! Prints the results as a table in Markdown, a row at a time.

use anyhow::{Result, ensure};

use crate::limits::Limits;
use crate::race::Outcome;

pub struct Table {
    limits: Limits,
    rows: Vec<Row>,
    /// Where the rows of the current set start.
    set_start: usize,
    all_agree: bool,
}

/// A kernel's speeds, where its twin's is 1.
struct Row {
    name: &'static str,
    speed: f64,
    /// Those of its export, when that is launched by name and through the header.
    exported: [Option<f64>; 2],
}

impl Table {
    pub fn start(limits: Limits) -> Table {
        println!(
            "| Kernel | Rust (ms) | nvcc (ms) | Speed | Export by name | Export by header | Rust reaches | Results |"
        );
        println!("|---|--:|--:|--:|--:|--:|--:|---|");
        Table { limits, rows: Vec::new(), set_start: 0, all_agree: true }
    }

    pub fn add(&mut self, name: &'static str, outcome: &Outcome) -> Result<()> {
        let [rust, twin] = [0, 1].map(|side| outcome.times[side].as_secs_f64() * 1e3);
        let (row, agreement) = (
            Row { name, speed: twin / rust, exported: [2, 3].map(|side| outcome.speed(side)) },
            outcome.agreement()?,
        );
        let reached = outcome.work.map(|work| self.limits.reached(work, outcome.times[0]));
        let (speed, exported, reached) =
            (row.speed, row.exported.map(cell).join(" | "), reached.unwrap_or_default());
        println!(
            "| `{name}` | {rust:.3} | {twin:.3} | {speed:.2} | {exported} | {reached} | {agreement} |"
        );
        self.rows.push(row);
        self.all_agree &= agreement.is_enough;
        Ok(())
    }

    /// Adds a kernel that could not be timed. The rest still run, and then the program fails.
    pub fn add_failure(&mut self, name: &str, error: &anyhow::Error) {
        println!("| `{name}` | | | | | | | **failed**: {error:#} |");
        self.all_agree = false;
    }

    pub fn end_set(&mut self, name: &str) {
        print_means(name, &self.rows[self.set_start..]);
        self.set_start = self.rows.len();
    }

    /// Returns each kernel's speed, and then their mean.
    pub fn finish(self) -> Result<Vec<(&'static str, f64)>> {
        print_means("all", &self.rows);
        ensure!(self.all_agree, "some kernels failed, or their results differ");
        let speeds = self.rows.iter().map(|row| (row.name, row.speed));
        let mean = geometric_mean(self.rows.iter().map(|row| row.speed));
        Ok(speeds.chain(mean.map(|mean| ("geometric mean", mean))).collect())
    }
}

fn print_means(name: &str, rows: &[Row]) {
    let speed = cell(geometric_mean(rows.iter().map(|row| row.speed)));
    let mean = |way: usize| cell(geometric_mean(rows.iter().filter_map(|row| row.exported[way])));
    let exported = [0, 1].map(mean).join(" | ");
    println!("| Geometric mean of {name} | | | **{speed}** | {exported} | | |");
}

fn geometric_mean(speeds: impl Iterator<Item = f64>) -> Option<f64> {
    let logarithms = Vec::from_iter(speeds.map(f64::ln));
    (!logarithms.is_empty())
        .then(|| (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
}

fn cell(speed: Option<f64>) -> String {
    speed.map(|speed| format!("{speed:.2}")).unwrap_or_default()
}
