//! Generates a kernel of integer arithmetic, branches, loops and checks from a seed, and launches for it.
//!
//! The kernel is free of undefined behaviour: each load follows a bounds check, and no operation has a flag. Its
//! variables are stack slots, so it needs `mem2reg`.

use fastrand::Rng;

use super::interpreter::Launch;

/// The integer parameters that follow the buffers, each with its width.
const ARGUMENTS: [(&str, u32); 4] = [("%a.len", 32), ("%n", 64), ("%m", 32), ("%s", 32)];
const PREDICATES: [&str; 14] = [
    "eq", "ne", "ult", "ult", "ult", "ule", "ugt", "uge", "slt", "slt", "slt", "sle", "sgt", "sge",
];

/// The IR of `@test`.
pub(crate) fn kernel(seed: u64) -> String {
    let mut writer = Writer { random: Rng::with_seed(seed), ..Writer::default() };
    for _ in 0..2 {
        let bits = writer.width();
        let first = writer.number(bits, 1);
        let variable = writer.variable(bits, &first);
        writer.changing.push(variable);
    }
    writer.repetition(None, 2);
    writer.statements(None, 1);
    let digest = writer.value("load i32, ptr %digest".into());
    let Writer { slots, code, .. } = writer;
    format!(
        "declare void @panic(i32, i64) noreturn cold\n\
         define void @test(ptr addrspace(1) noalias readonly %a, i32 %a.len, ptr addrspace(1) noalias %out, \
         i64 %n, i32 %m, i32 %s) {{\n%digest = alloca i32\n{slots}store i32 1, ptr %digest\n\
         %len = zext i32 %a.len to i64\n%thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()\n\
         {code}store i32 {digest}, ptr addrspace(1) %out\nret void\n}}\n"
    )
}

/// Arguments that are mostly small, and otherwise near where some type wraps.
pub(crate) fn launch(random: &mut Rng) -> Launch {
    let mut number = || match random.u8(..12) {
        0 => (1u64 << [7, 8, 31, 31, 32, 63][random.usize(..6)])
            .wrapping_add_signed(random.i64(-4..4)),
        1 => random.i64(-4..0) as u64,
        _ => random.u64(..12),
    };
    let arguments = [(); 3].map(|()| number());
    let threads = random.u64(1..6);
    Launch { len: 1 << 20, arguments, threads, thread: random.u64(..threads) }
}

/// A stack slot, and the width of the integer in it.
type Variable = (String, u32);

#[derive(Default)]
struct Writer {
    random: Rng,
    slots: String,
    code: String,
    names: u32,
    /// Counters stay readable after their loops.
    readable: Vec<Variable>,
    changing: Vec<Variable>,
}

impl Writer {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn width(&mut self) -> u32 {
        self.pick(&[64, 64, 64, 32, 32, 32, 8])
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    fn line(&mut self, line: String) {
        self.code += &(line + "\n");
    }

    fn value(&mut self, instruction: String) -> String {
        let name = format!("%{}", self.name());
        self.line(format!("{name} = {instruction}"));
        name
    }

    fn variable(&mut self, bits: u32, first: &str) -> Variable {
        let slot = format!("%{}", self.name());
        self.slots += &format!("{slot} = alloca i{bits}\nstore i{bits} 0, ptr {slot}\n");
        self.line(format!("store i{bits} {first}, ptr {slot}"));
        self.readable.push((slot.clone(), bits));
        (slot, bits)
    }

    fn cast(&mut self, value: String, from: u32, to: u32) -> String {
        let cast = if from > to { "trunc" } else { self.pick(&["zext", "sext"]) };
        if from == to { value } else { self.value(format!("{cast} i{from} {value} to i{to}")) }
    }

    fn leaf(&mut self, bits: u32) -> String {
        let (value, from) = match self.random.u8(..10) {
            0 => return self.random.i32(-2..9).to_string(),
            1 => ("%thread".into(), 32),
            2..9 if self.random.u8(..3) > 0 && !self.readable.is_empty() => {
                let places = [(); 2].map(|()| self.random.usize(..self.readable.len()));
                let (slot, from) = self.readable[places[0].max(places[1])].clone();
                (self.value(format!("load i{from}, ptr {slot}")), from)
            }
            choice => {
                let (name, from) = self.pick(&ARGUMENTS[usize::from(choice != 9)..]);
                (name.into(), from)
            }
        };
        self.cast(value, from, bits)
    }

    /// An integer made with at most `depth` levels of operations.
    fn number(&mut self, bits: u32, depth: u32) -> String {
        if depth == 0 || self.random.u8(..4) == 0 {
            return self.leaf(bits);
        }
        let (left, ty) = (self.number(bits, depth - 1), format!("i{bits}"));
        let is_constant = self.random.bool();
        let right = match is_constant {
            true => self.pick(&[1, 1, 2, 3, 4, 7, 12, -1, -4]).to_string(),
            false => self.number(bits, depth - 1),
        };
        let instruction = match self.random.u8(..20) {
            0..7 => format!("{} {ty} {left}, {right}", self.pick(&["add", "add", "sub", "mul"])),
            7..10 => format!("{} {ty} {left}, {right}", self.pick(&["and", "and", "or", "xor"])),
            10 | 11 => {
                let amount = self.value(format!("and {ty} {right}, 3"));
                format!("{} {ty} {left}, {amount}", self.pick(&["shl", "lshr", "ashr"]))
            }
            12..15 => {
                let (sign, operation) = (self.pick(&["u", "u", "s"]), self.pick(&["div", "rem"]));
                let divisor =
                    self.value(format!("call {ty} @llvm.{sign}max.{ty}({ty} {right}, {ty} 1)"));
                format!("{sign}{operation} {ty} {left}, {divisor}")
            }
            15 | 16 => {
                let name = self.pick(&["umin", "umax", "smin", "smax", "usub.sat"]);
                format!("call {ty} @llvm.{name}.{ty}({ty} {left}, {ty} {right})")
            }
            17 => format!("select i1 {}, {ty} {left}, {ty} {right}", self.condition(depth - 1)),
            18 if is_constant => format!("call {ty} @llvm.abs.{ty}({ty} {left}, i1 false)"),
            18 => {
                let element = self.element(depth - 1);
                return self.cast(element, 32, bits);
            }
            _ => {
                let between = self.width();
                let there = self.cast(left, bits, between);
                return self.cast(there, between, bits);
            }
        };
        self.value(instruction)
    }

    fn condition(&mut self, depth: u32) -> String {
        if self.random.u8(..6) == 0 {
            let [first, second] = [(); 2].map(|()| self.condition(depth));
            let join = self.pick(&["and", "or"]);
            return self.value(format!("{join} i1 {first}, {second}"));
        }
        let (bits, predicate) = (self.width(), self.pick(&PREDICATES));
        let [left, right] = [depth, depth.min(1)].map(|depth| self.number(bits, depth));
        self.value(format!("icmp {predicate} i{bits} {left}, {right}"))
    }

    /// Panics with `index` unless a condition holds.
    fn check(&mut self, condition: &str, index: &str) {
        let ([passed, failed], site) = ([(); 2].map(|()| self.name()), self.names);
        self.line(format!(
            "br i1 {condition}, label %{passed}, label %{failed}\n\
             {failed}:\ncall void @panic(i32 {site}, i64 {index})\nunreachable\n{passed}:"
        ));
    }

    /// An element of `a`.
    fn element(&mut self, depth: u32) -> String {
        let bits = self.width();
        let index = self.number(bits, depth);
        let index = self.cast(index, bits, 64);
        let is_inside = self.value(format!("icmp ult i64 {index}, %len"));
        self.check(&is_inside, &index);
        let address =
            self.value(format!("getelementptr inbounds i32, ptr addrspace(1) %a, i64 {index}"));
        self.value(format!("load i32, ptr addrspace(1) {address}, align 4"))
    }

    /// Folds an element into the digest.
    fn read(&mut self) {
        let (element, old) = (self.element(2), self.value("load i32, ptr %digest".into()));
        let spread = self.value(format!("mul i32 {old}, 31"));
        let new = self.value(format!("xor i32 {spread}, {element}"));
        self.line(format!("store i32 {new}, ptr %digest"));
    }

    /// Up to `most` statements. `exit` is the block after the loop that they are in.
    fn statements(&mut self, exit: Option<&str>, most: u32) {
        for _ in 0..self.random.u32(..=most) {
            match (self.random.u8(..17), exit) {
                (0..4, _) => {
                    let (condition, [then, otherwise, after]) =
                        (self.condition(1), [(); 3].map(|()| self.name()));
                    self.line(format!(
                        "br i1 {condition}, label %{then}, label %{otherwise}\n{then}:"
                    ));
                    self.random.bool().then(|| self.read());
                    self.statements(exit, 1);
                    self.line(format!("br label %{after}\n{otherwise}:"));
                    self.statements(exit, most / 2);
                    self.line(format!("br label %{after}\n{after}:"));
                }
                (4, Some(exit)) => {
                    let (condition, stays) = (self.condition(1), self.name());
                    self.line(format!(
                        "br i1 {condition}, label %{exit}, label %{stays}\n{stays}:"
                    ));
                }
                (5, _) => {
                    let value = self.number(32, 1);
                    self.line(format!("store i32 {value}, ptr addrspace(1) %out"));
                }
                (6, _) => self.assertion(),
                (7, _) => self.read(),
                (8, _) => self.three_ways(),
                (9, _) => self.zero_case(),
                (10, _) => self.paired_assignment(),
                (11, _) => self.inclusive_range(),
                (12, _) => self.counting(),
                _ => self.assignment(),
            }
        }
    }

    /// A `match` on the order of two numbers. Two of its cases may share an arm.
    fn three_ways(&mut self) {
        let (bits, sign) = (self.width(), self.pick(&["u", "s"]));
        let [left, right] = [(); 2].map(|()| self.number(bits, 1));
        let order = self
            .value(format!("call i8 @llvm.{sign}cmp.i8.i{bits}(i{bits} {left}, i{bits} {right})"));
        let (arms, after) = ([(); 3].map(|()| self.name()), self.name());
        let [first, second] = self.pick(&[[-1, 0], [0, 1], [1, -1]]);
        let other = self.pick(&arms[1..]);
        self.line(format!(
            "switch i8 {order}, label %{} [ i8 {first}, label %{other} i8 {second}, label %{} ]",
            arms[0], arms[2]
        ));
        for arm in arms {
            self.line(format!("{arm}:"));
            self.assignment();
            self.line(format!("br label %{after}"));
        }
        self.line(format!("{after}:"));
    }

    /// A step with a special case for zero, which may or may not do what the general one would.
    fn zero_case(&mut self) {
        let [count, len, start] = [(); 3].map(|()| self.number(64, 1));
        let ((slot, _), [special, general, found, after]) =
            (self.variable(64, "0"), [(); 4].map(|()| self.name()));
        let is_zero = self.value(format!("icmp eq i64 {count}, 0"));
        self.line(format!("br i1 {is_zero}, label %{special}, label %{general}"));
        for (arm, count, predicates) in
            [(special, "0", ["ne", "ne", "sgt"]), (general, &count, ["ugt", "ugt", "uge"])]
        {
            let (predicate, step) = (self.pick(&predicates), self.pick(&[1, 1, 1, 2]));
            self.line(format!("{arm}:"));
            let place = self.value(format!("add i64 {start}, {count}"));
            let next = self.value(format!("add i64 {place}, {step}"));
            self.line(format!("store i64 {next}, ptr {slot}"));
            let is_inside = self.value(format!("icmp {predicate} i64 {len}, {count}"));
            self.line(format!("br i1 {is_inside}, label %{found}, label %{after}"));
        }
        self.line(format!("{found}:"));
        self.read();
        self.line(format!("br label %{after}\n{after}:"));
    }

    /// A loop over `low..=high`, whose step is conditional. Its counter stays readable.
    fn inclusive_range(&mut self) {
        let (bits, sign) = (self.width(), self.pick(&["u", "s"]));
        let [low, high] = [(); 2].map(|()| self.number(bits, 1));
        let ([(slot, _), (flag, _)], [head, body, exit]) =
            ([self.variable(bits, &low), self.variable(1, "false")], [(); 3].map(|()| self.name()));
        self.readable.pop();
        self.line(format!("br label %{head}\n{head}:"));
        let counter = self.value(format!("load i{bits}, ptr {slot}"));
        let is_exhausted = self.value(format!("load i1, ptr {flag}"));
        let is_past = self.value(format!("icmp {sign}gt i{bits} {counter}, {high}"));
        let is_done = self.value(format!("select i1 {is_exhausted}, i1 true, i1 {is_past}"));
        self.line(format!("br i1 {is_done}, label %{exit}, label %{body}\n{body}:"));
        self.read();
        let is_below = self.value(format!("icmp {sign}lt i{bits} {counter}, {high}"));
        let step = self.pick(&[1, 1, 3]);
        let sum = self.value(format!("add i{bits} {counter}, {step}"));
        let next = self.value(format!("select i1 {is_below}, i{bits} {sum}, i{bits} {counter}"));
        let is_last = self.value(format!("xor i1 {is_below}, true"));
        self.line(format!("store i{bits} {next}, ptr {slot}\nstore i1 {is_last}, ptr {flag}"));
        self.line(format!("br label %{head}\n{exit}:"));
    }

    /// A loop that only moves two counters, each with a test of its own. They stay readable.
    fn counting(&mut self) {
        let counters = [(); 2].map(|()| {
            let bits = self.width();
            let [start, end] = [(); 2].map(|()| self.number(bits, 1));
            (self.variable(bits, &start), end)
        });
        let [head, exit] = [(); 2].map(|()| self.name());
        self.line(format!("br label %{head}\n{head}:"));
        for ((slot, bits), end) in counters {
            let (step, predicate) = (self.pick(&[1, 1, -1, -1, 2]), self.pick(&PREDICATES));
            let (old, stays) = (self.value(format!("load i{bits}, ptr {slot}")), self.name());
            let new = self.value(format!("add i{bits} {old}, {step}"));
            self.line(format!("store i{bits} {new}, ptr {slot}"));
            let tested = self.pick(&[old, new]);
            let goes_on = self.value(format!("icmp {predicate} i{bits} {tested}, {end}"));
            self.line(format!("br i1 {goes_on}, label %{stays}, label %{exit}\n{stays}:"));
        }
        self.line(format!("br label %{head}\n{exit}:"));
        self.read();
    }

    /// Moves each changing variable of some width by one amount, up or down.
    fn paired_assignment(&mut self) {
        let variables = self.changing.clone();
        let (_, bits) = self.pick(&variables);
        let amount = self.number(bits, 1);
        for (slot, _) in variables.into_iter().filter(|variable| variable.1 == bits) {
            let old = self.value(format!("load i{bits}, ptr {slot}"));
            let operation = self.pick(&["add", "sub"]);
            let new = self.value(format!("{operation} i{bits} {old}, {amount}"));
            self.line(format!("store i{bits} {new}, ptr {slot}"));
        }
    }

    fn assertion(&mut self) {
        let condition = if self.random.bool() {
            self.condition(1)
        } else {
            let (ty, name) =
                (self.width(), self.pick(&["uadd", "sadd", "usub", "ssub", "umul", "smul"]));
            let [left, right] = [(); 2].map(|()| self.number(ty, 1));
            let both = self.value(format!(
                "call {{ i{ty}, i1 }} @llvm.{name}.with.overflow.i{ty}(i{ty} {left}, i{ty} {right})"
            ));
            let overflows = self.value(format!("extractvalue {{ i{ty}, i1 }} {both}, 1"));
            self.value(format!("xor i1 {overflows}, true"))
        };
        self.check(&condition, "0");
    }

    fn assignment(&mut self) {
        let (slot, bits) = self.pick(&self.changing.clone());
        let mut new = self.number(bits, 1);
        if self.random.bool() {
            let (old, operation) = (
                self.value(format!("load i{bits}, ptr {slot}")),
                self.pick(&["add", "add", "sub"]),
            );
            new = self.value(format!("{operation} i{bits} {old}, {new}"));
        }
        self.line(format!("store i{bits} {new}, ptr {slot}"));
    }

    /// A loop with a counter, with up to `levels` loops in all within one another.
    fn repetition(&mut self, outer_exit: Option<&str>, levels: u32) {
        let (bits, goes_down, tests_first) =
            (self.width(), self.random.u8(..4) == 0, self.random.bool());
        let low = if self.random.bool() { "0".into() } else { self.number(bits, 1) };
        let high = if self.random.u8(..6) == 0 { "5".into() } else { self.number(bits, 1) };
        let step = if self.random.u8(..4) == 0 {
            self.leaf(bits)
        } else {
            self.pick(&["1", "1", "1", "2"]).into()
        };
        let (start, end, operation, predicate) = match goes_down {
            true => (high, low, "sub", self.pick(&["ugt", "sgt", "sge", "ne"])),
            false => {
                (low, high, "add", self.pick(&["ult", "ult", "slt", "slt", "ule", "sle", "ne"]))
            }
        };
        let ((slot, _), [head, exit]) =
            (self.variable(bits, &start), [(); 2].map(|()| self.name()));
        let test = |writer: &mut Writer| {
            let (counter, stays) =
                (writer.value(format!("load i{bits}, ptr {slot}")), writer.name());
            let goes_on = writer.value(format!("icmp {predicate} i{bits} {counter}, {end}"));
            writer.line(format!("br i1 {goes_on}, label %{stays}, label %{exit}\n{stays}:"));
        };
        self.line(format!("br label %{head}\n{head}:"));
        tests_first.then(|| test(self));
        let way_out = outer_exit.filter(|_| self.random.u8(..4) == 0).unwrap_or(&exit);
        self.statements(Some(way_out), 1);
        match levels > 1 && self.random.u8(..3) == 0 {
            true => self.repetition(Some(&exit), levels - 1),
            false => self.read(),
        }
        self.statements(Some(way_out), 2);
        let counter = self.value(format!("load i{bits}, ptr {slot}"));
        let next = self.value(format!("{operation} i{bits} {counter}, {step}"));
        self.line(format!("store i{bits} {next}, ptr {slot}"));
        (!tests_first).then(|| test(self));
        self.line(format!("br label %{head}\n{exit}:"));
    }
}
