//! Generates a short kernel that does little but index, for the range analysis and the passes for loops.
//!
//! A large kernel has so many preconditions that few launches meet them all. These have a few checks each, so
//! launches with the shortest slice that fits run the fast entry, and one element less shows whether they should.

use fastrand::Rng;

/// The types that indices are computed in.
const TYPES: [&str; 10] =
    ["usize", "usize", "usize", "usize", "u32", "u32", "i32", "i32", "i64", "u8"];

// In these, `#E` is an expression and `#V` a variable, `#C` is a count of at most 24, `#K` a small constant and
// `#P` a power of two. All have the type `#T`. `#B` is a condition, `#I` an index, and `#N` a count as a `usize`.
#[rustfmt::skip]
const EXPRESSIONS: &[&str] = &[
    "(#E + #E)", "(#E + #E)", "(#E + #K)", "(#E * #C + #V)", "(#V * #V)", "#E.wrapping_add(#E)",
    "(#E + #C - #V)", "#E.wrapping_sub(#K)", "#E.wrapping_mul(#K)", "#E.saturating_sub(#E)", "(#E.abs_diff(#E) as #T)",
    "#E.min(#E)", "#E.max(#E)", "#E.min(#C).max(0)", "#E.clamp(0, #C)", "(#E / #K)", "(#E % #K)", "(#E / (#C + 1))",
    "(#E % (#C + 1))", "#E.rem_euclid(#C.max(1))", "(#E & (#P - 1))", "(#E & !(#P - 1))", "(#E & #V)", "(#E | #V)",
    "(#E ^ #P)", "(#E ^ #V)", "(#E >> (#N % 4))", "(#E << (#N % 3))", "(#E >> 1)", "(if #B { #E } else { #E })",
    "(#E + #B as #T)", "(#I as #T)", "(#I as #T)", "(b[#I] as #T)", "((b[#I] & 15) as #T)",
];

#[rustfmt::skip]
const CONDITIONS: &[&str] = &[
    "(#E < #E)", "(#V < #C)", "(#V <= #E)", "(#V > #K)", "(#V >= #V)", "(#V != #E)", "(#V == #C)", "(#V != 0)",
    "(#B && #B)", "(#B || #B)", "(#B & #B)", "(#V % #K == 0)", "((#V | #V) < #E)", "(0..#E).contains(&#V)",
    "(b[#I] < 100)",
];

/// Iterators of a few values of `#T`, which can all be reversed.
#[rustfmt::skip]
const RANGES: &[&str] = &[
    "(0..#C)", "(0..#C)", "(#C..#C + #C)", "(1..=#C)", "(#C..=#C)", "((0 as #T).saturating_sub(#C)..=#C)",
    "{ let from = #E; from..from.wrapping_add(#C) }", "{ let from = #E; from..=from.saturating_add(#C) }",
    "(#T::MAX - #C..=#T::MAX).map(|k| #T::MAX - k)", "(#C..(b[#I] % 16) as #T)",
    "b[#I..][..#N].iter().map(|&k| k as #T)", "(0..#N + #N).step_by(#N + 1).map(|k| k as #T)",
    "(0..#N).skip(#N / 2).take(#N).map(|k| k as #T)", "b[..#N].chunks(#N + 1).map(|part| part.len() as #T)",
    "b[..#N].windows(#N / 4 + 1).enumerate().map(|(k, part)| k as #T + (part[0] & 1) as #T)",
];

/// `#F` is a closure's parameter, which what follows it may use.
#[rustfmt::skip]
const ADAPTORS: &[&str] = &[
    "step_by(#N + 1)", "step_by(#N.max(1))", "step_by(2)", "skip(#N)", "take(#N)", "filter(move |&#F| #B)",
    "filter_map(move |#F| #B.then(|| #E))", "take_while(move |&#F| #B)", "map(move |#F| #E)",
    "zip(#C..#C + #C).map(|(left, right)| left ^ right)", "enumerate().map(|(k, _)| k as #T)", "chain(0..#C)",
];

// The starts of `while` loops. `@` is the variable that each declares.
const STRIDE: &str = "let (mut k, end) = (#C, #C + #C); while k < end { let @ = k; k += #C.max(1);";
const DOUBLING: &str = "let (mut k, end) = (1 as #T, #C); while k <= end { let @ = k; k *= 2;";
const SEARCH: &str = "let (mut low, mut high) = (0 as #T, #C * 4); while low < high {\n\
    let @ = (low + high) / 2; if h % 3 == 0 { low = @ + 1 } else { high = @ }";

/// `#M` is a variable that may be changed, and `#L` the length of the local array `t`.
#[rustfmt::skip]
const CHANGES: &[&str] = &[
    "#M += #C as #T;", "if #B { #M += 1; }", "#M = #E;", "#M = #V;", "#M = #M.saturating_sub(#K);", "#M /= 2;",
    "t[#I % #L] ^= h as u32;", "t.swap(#I % #L, #N.min(#L - 1));", "h = t[#N / 4].mix(h);",
    "{ let at = #I % #L; t.copy_within(at..#L - 1, at + 1); }", "t[#I % #L..].fill(h as u32);",
    "own[#I % CELLS].set(h as u32);", "assert!(#B || #B || #B);",
];

/// The changes of a kernel that stores nothing but its result, and so can be given several elements a thread. Some
/// divide by values that are the same in all threads.
#[rustfmt::skip]
const PURE_CHANGES: &[&str] = &[
    "#M += #C as #T;", "if #B { #M += 1; }", "#M = #E;", "#M /= 2;", "assert!(#B || #B || #B);",
    "h = (h as #T).checked_div(y as #T).unwrap_or(3).mix(h);", "h = (#E % (x as #T | 1)).mix(h);",
    "h = (h as #T / (n * m + 1) as #T).mix(h);", "if #B && #B && #B { continue 'elements; }",
    "if #B { *slot ^= h; }",
];

#[derive(Clone)]
struct Variable {
    name: String,
    ty: &'static str,
    is_mutable: bool,
    /// Whether it lies between zero and 24.
    is_count: bool,
}

struct Generator {
    rng: Rng,
    variables: Vec<Variable>,
    array_len: usize,
    changes: &'static [&'static str],
    loops: u32,
    names: u32,
}

/// A module with a kernel that has a local array and stores to cells, and with its launch.
pub fn module(seed: u64) -> String {
    named("indexing", seed, false)
}

/// A module with a kernel that only maps its inputs to its output.
pub fn pure_module(seed: u64) -> String {
    named("mapping", seed, true)
}

fn named(kind: &str, seed: u64, is_pure: bool) -> String {
    let mut rng = Rng::with_seed(!seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ u64::from(is_pure));
    let [x, y] = [(); 2].map(|()| ["i32", "i32", "u32", "i64", "u64", "i8"][rng.usize(..6)]);
    let variables =
        [("x", x), ("y", y), ("n", "usize"), ("m", "usize"), ("i", "usize")].map(|(name, ty)| {
            let is_count = matches!(name, "n" | "m");
            Variable { name: name.into(), ty, is_mutable: false, is_count }
        });
    let array_len = rng.usize(4..8);
    let changes = if is_pure { PURE_CHANGES } else { CHANGES };
    let mut generator =
        Generator { rng, variables: variables.into(), array_len, changes, loops: 0, names: 0 };
    let body = [generator.mutable(), generator.block(1), generator.repetition(2)].concat();
    let last = if generator.rng.bool() { generator.read() } else { String::new() };
    format!(
        "pub mod {kind}_{seed} {{\nuse crate::support::*;\n\
         #[kernel]\nfn {kind}_{seed}(only: u32, n: usize, m: usize, x: {x}, y: {y}, a: &[u32], \
         b: &[u8], cells: &[DeviceCell<u32>], sums: &[AtomicU32], out: Out<u64>) {{\n\
         if is_left_out(only) {{ return; }}\n'elements: for (i, slot) in out {{\n\
         let (mut h, mut t) = (0u64, from_fn::<u32, {array_len}, _>(|k| (k + i) as u32));\n\
         let own = &cells[i * CELLS..][..CELLS];\n{body}{last}*slot = t.mix(h);\n}}\n}}\n\
         case!({seed}, {kind}_{seed}, waits = false, {x}, {y}, u32, u8, u32);\n}}\n"
    )
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn declare(&mut self, ty: &'static str, is_mutable: bool, is_count: bool) -> String {
        self.names += 1;
        let name = format!("v{}", self.names);
        self.variables.push(Variable { name: name.clone(), ty, is_mutable, is_count });
        name
    }

    /// One of the variables that pass a test, more likely a recent one.
    fn variable(&mut self, test: impl Fn(&Variable) -> bool) -> Variable {
        let found = Vec::from_iter(self.variables.iter().filter(|variable| test(variable)));
        found[self.rng.usize(..found.len()).max(self.rng.usize(..found.len()))].clone()
    }

    /// Fills a template's holes, with at most `depth` more levels of operations.
    fn fill(&mut self, template: &str, ty: &'static str, depth: u32) -> String {
        let (known, mut pieces) = (self.variables.len(), template.split('#'));
        let mut filled = String::from(pieces.next().unwrap_or_default());
        for (hole, rest) in pieces.map(|piece| piece.split_at(1)) {
            filled += &self.hole(hole, ty, depth);
            filled += rest;
        }
        self.variables.truncate(known);
        filled
    }

    fn hole(&mut self, hole: &str, ty: &'static str, depth: u32) -> String {
        match hole {
            "E" if depth > 0 && self.rng.u32(..4) > 0 => {
                let template = self.pick(EXPRESSIONS);
                self.fill(template, ty, depth - 1)
            }
            "E" | "V" => format!("({} as {ty})", self.variable(|_| true).name),
            "B" => {
                let (template, ty) = (self.pick(CONDITIONS), self.pick(&TYPES));
                let is_endless = depth == 0 && template.contains("#B");
                self.fill(
                    if is_endless { "(#V < #V)" } else { template },
                    ty,
                    depth.saturating_sub(1),
                )
            }
            "I" => {
                let ty = self.pick(&TYPES);
                self.fill("(#E as usize)", ty, depth)
            }
            "C" if self.rng.u32(..4) == 0 => self.hole("K", ty, 0),
            "C" => format!("({} as {ty})", self.variable(|variable| variable.is_count).name),
            "N" => self.hole("C", "usize", 0),
            "K" => format!("{}{ty}", self.rng.u32(1..9)),
            "P" => format!("{}{ty}", 1 << self.rng.u32(..7)),
            "F" => self.declare(ty, false, false),
            "L" => self.array_len.to_string(),
            "T" => ty.into(),
            _ => unreachable!("there is no hole #{hole}"),
        }
    }

    fn read(&mut self) -> String {
        self.fill("h = a[#I].mix(h);\n", "usize", 2)
    }

    fn mutable(&mut self) -> String {
        let ty = self.pick(&TYPES[..9]);
        let template = self.pick(&["0", "#C", "#E"]);
        let first = self.fill(template, ty, 1);
        format!("let mut {}: {ty} = {first};\n", self.declare(ty, true, false))
    }

    /// Up to `most` statements, whose variables end with them.
    fn block(&mut self, most: usize) -> String {
        let known = self.variables.len();
        let text = (0..self.rng.usize(..=most)).map(|_| self.statement()).collect();
        self.variables.truncate(known);
        text
    }

    fn statement(&mut self) -> String {
        let ty = self.pick(&TYPES);
        match self.rng.u32(..12) {
            0 | 1 => self.read(),
            2 | 3 => {
                let test = self.hole("B", ty, 1);
                format!("if {test} {{\n{}{}}}\n", self.block(1), self.read())
            }
            4 | 5 => {
                let (value, limit) = (self.hole("E", ty, 2), self.hole("E", ty, 1));
                let (below, name) = (self.pick(&["<", "<="]), self.declare(ty, false, false));
                format!(
                    "let {name} = {value};\nif {name} >= 0 && {name} {below} {limit} {{\n\
                     h = a[{name} as usize].mix(h);\n}}\n"
                )
            }
            6 if self.loops > 0 => {
                format!(
                    "if {} {{ {}; }}\n",
                    self.hole("B", ty, 1),
                    self.pick(&["break", "continue"])
                )
            }
            _ => {
                let changed = self.variable(|variable| variable.is_mutable);
                let template = self.pick(self.changes).replace("#M", &changed.name);
                self.fill(&template, changed.ty, 1) + "\n"
            }
        }
    }

    /// A loop that reads `a`, with up to `levels` loops in all within one another.
    fn repetition(&mut self, levels: u32) -> String {
        let (known, ty) = (self.variables.len(), self.pick(&TYPES));
        let head = self.head(ty);
        self.loops += 1;
        let is_nest = levels > 1 && self.rng.u32(..3) == 0;
        let before = self.block(1);
        let middle = if is_nest { self.repetition(levels - 1) } else { self.read() };
        let after = self.block(2);
        self.loops -= 1;
        self.variables.truncate(known);
        format!("{head}\n{before}{middle}{after}}}\n")
    }

    /// The start of a loop, which declares a variable for its body.
    fn head(&mut self, ty: &'static str) -> String {
        let (template, is_count) = match self.rng.u32(..12) {
            0 => ("for @ in 0..#C {".into(), true),
            1 => (STRIDE.into(), false),
            2 => ("let mut k = #C; while k != 0 { k -= 1; let @ = k;".into(), true),
            3 => (DOUBLING.into(), true),
            4 => (SEARCH.into(), false),
            _ => {
                let (range, turn) = (self.pick(RANGES), self.pick(&["", "", ".rev()"]));
                let mut items = self.fill(&format!("({range}){turn}"), ty, 1);
                while self.rng.u32(..5) < 2 {
                    let adaptor = self.pick(ADAPTORS);
                    items = format!("{items}.{}", self.fill(adaptor, ty, 1));
                }
                (format!("for @ in {items} {{"), false)
            }
        };
        let head = self.fill(&template, ty, 1);
        head.replace('@', &self.declare(ty, false, is_count))
    }
}
