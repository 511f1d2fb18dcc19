//! Generates a kernel's expressions from a seed.
//!
//! An expression has a few operations and operands of its own, so that the compilers see it as they
//! would a line of a program, and share none of its parts with its neighbours.

mod operations;
mod types;

use std::collections::HashMap;
use std::fmt;

use fastrand::Rng;

use self::operations::Table;
pub use self::types::Type;

/// The number of expressions in a kernel.
pub const PER_KERNEL: usize = 50;

/// How many operands of each type a thread can load, and how many a launch passes to all threads.
pub const ROW_COLUMNS: usize = 64;
pub const UNIFORM_COLUMNS: usize = 16;

pub struct Expression {
    pub ty: Type,
    pub text: String,
    pub operands: Vec<Operand>,
}

impl Expression {
    /// Whether Rust leaves its value open for some operands.
    #[allow(dead_code, reason = "only the build script asks")]
    pub fn may_be_unspecified(&self) -> bool {
        self.text.contains("loose")
    }
}

pub struct Operand {
    pub name: String,
    pub ty: Type,
    pub column: usize,
    pub is_uniform: bool,
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = if self.is_uniform { "uniform" } else { "row" };
        write!(f, "{} = {source}.{}[{}]", self.name, self.ty, self.column)
    }
}

pub fn expressions(seed: u64) -> Vec<Expression> {
    let mut generator = Generator {
        rng: Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
        used_columns: HashMap::new(),
        operands: Vec::new(),
        locals: Vec::new(),
        uniform_percent: 0,
    };
    (0..PER_KERNEL).map(|_| generator.whole_expression()).collect()
}

struct Generator {
    rng: Rng,
    used_columns: HashMap<Type, usize>,
    /// The operands of the current expression.
    operands: Vec<Operand>,
    /// The variables that the expression has declared, and that are in scope.
    locals: Vec<(String, Type)>,
    /// How many of the current expression's operands are the same in every thread.
    uniform_percent: u32,
}

impl Generator {
    fn whole_expression(&mut self) -> Expression {
        self.uniform_percent = [0, 0, 0, 0, 0, 40, 40, 100][self.rng.usize(..8)];
        let ty = if self.chance(4) { Type::Bool } else { Type::number(&mut self.rng) };
        let size = self.rng.u32(2..=6);
        let text = self.expression(ty, size);
        Expression { ty, text, operands: std::mem::take(&mut self.operands) }
    }

    /// An expression with about `size` operations.
    fn expression(&mut self, ty: Type, size: u32) -> String {
        match ty {
            Type::Bool if size > 0 && self.chance(35) => {
                self.operation(&[operations::BOOL], ty, size)
            }
            Type::Bool => {
                let compared = self.type_at_hand();
                self.operation(&[operations::COMPARISON], compared, size.max(1))
            }
            _ if size == 0 => self.leaf(ty),
            _ if size > 1 && self.chance(6) => self.short_loop(ty, size),
            _ if size > 2 && self.chance(8) => self.shared_value(ty, size),
            Type::Signed(_) => self.operation(&[operations::INTEGER, operations::SIGNED], ty, size),
            Type::Unsigned(_) => {
                self.operation(&[operations::INTEGER, operations::UNSIGNED], ty, size)
            }
            Type::Float(_) => self.operation(&[operations::FLOAT], ty, size),
        }
    }

    fn leaf(&mut self, ty: Type) -> String {
        let fits = |other: Type| other == ty || other.is_integer() && ty.is_integer();
        let locals = Vec::from_iter(self.locals.iter().filter(|(_, ty)| fits(*ty)).cloned());
        let operands = self.operands.iter().filter(|operand| fits(operand.ty));
        let operands = Vec::from_iter(operands.map(|operand| (operand.name.clone(), operand.ty)));
        for (variables, percent) in [(locals, 60), (operands, 25)] {
            match self.rng.choice(variables).filter(|_| self.chance(percent)) {
                Some((name, other)) if other == ty => return name,
                Some((name, _)) => return format!("({name} as {ty})"),
                None => {}
            }
        }
        if !self.operands.is_empty() && self.chance(15) {
            return ty.constant(&mut self.rng);
        }
        self.new_operand(ty)
    }

    fn new_operand(&mut self, ty: Type) -> String {
        let (name, is_uniform) =
            (format!("a{}", self.operands.len()), self.chance(self.uniform_percent));
        let used = self.used_columns.entry(ty).or_default();
        *used += 1;
        let column = *used % if is_uniform { UNIFORM_COLUMNS } else { ROW_COLUMNS };
        self.operands.push(Operand { name: name.clone(), ty, column, is_uniform });
        name
    }

    /// An expression that may use one value several times.
    fn shared_value(&mut self, ty: Type, size: u32) -> String {
        let (first, outer) = (self.rng.u32(1..size - 1), self.locals.len());
        let value = self.expression(ty, first);
        let name = self.declare(ty);
        let rest = self.expression(ty, size - first);
        self.locals.truncate(outer);
        format!("({{ let {name} = {value}; {rest} }})")
    }

    /// A loop of a few turns, which folds a value from outside, and perhaps its counter, into a state.
    fn short_loop(&mut self, ty: Type, size: u32) -> String {
        let (outside, outer) = (self.rng.u32(..size), self.locals.len());
        let start = self.leaf(ty);
        let value = match ty.is_integer() && self.chance(40) {
            true => self.operation(&[operations::INVARIANT], ty, outside),
            false => self.expression(ty, outside),
        };
        let counter_ty =
            if self.chance(60) { Type::Unsigned(32) } else { Type::integer(&mut self.rng) };
        let turns = match self.rng.u8(..6) {
            0 => self.rng.u32(2..40).to_string(),
            1 => format!("{} & 31", self.new_operand(counter_ty)),
            _ => format!("{} % {}", self.new_operand(counter_ty), self.rng.u32(3..14)),
        };
        let invariant = self.declare(ty);
        let counter = if self.chance(40) { self.declare(counter_ty) } else { format!("n{outer}") };
        let steps = if ty.is_integer() { operations::INTEGER_STEP } else { operations::FLOAT_STEP };
        let state = format!("s{outer}");
        let step = self.choose(&[steps]).replace("#X", &state);
        let step = self.fill(&step, ty, size - outside);
        self.locals.truncate(outer);
        let (first, end, test, next) = self.counting(counter_ty);
        let test = test.replace("#C", &counter);
        let body = format!("{state} = {step}; {counter} = {counter}.wrapping_add({next});");
        let repeat = match test.strip_prefix("afterwards ") {
            Some(test) => format!("loop {{ {body} if !({test}) {{ break }} }}"),
            None => format!("while {test} {{ {body} }}"),
        };
        format!(
            "({{ let (mut {state}, {invariant}, turns) = ({start}, {value}, ({turns}) as {counter_ty}); \
             let first: {counter_ty} = {first}; let end: {counter_ty} = {end}; let mut {counter} = first; \
             {repeat} {state} }})"
        )
    }

    /// A loop's first count, its bound, its test and its step. Some cross the ends of their type.
    fn counting(&mut self, ty: Type) -> (String, String, &'static str, String) {
        let kind = self.rng.u8(..16);
        let first = match kind {
            0..4 => "0".into(),
            4..9 => "turns".into(),
            15 => format!("{}.min({ty}::MAX - 1)", self.new_operand(ty)),
            _ if self.rng.bool() => {
                format!(
                    "({} ^ 1 << ({ty}::BITS - 1)).wrapping_sub(turns / 2)",
                    self.new_operand(ty)
                )
            }
            _ => self.new_operand(ty).to_string(),
        };
        // Its multiples spread evenly, so a count soon reaches the top quarter of its type.
        let golden = format!("({ty}::MAX / 34 * 13 + 1) | 1");
        let step = ["1", "3", "4", "!0", &golden, &format!("1 << ({ty}::BITS - 2)")]
            [self.rng.usize(..6)]
        .to_owned();
        let (end, test, step) = match kind {
            0..4 => ("turns".into(), "#C < end", "1".into()),
            4..8 => ("0".into(), "#C > end", "!0".into()),
            8 => (format!("{} | 64", self.new_operand(ty)), "#C < end && #C >= 0", "!0".into()),
            9..12 => (
                format!("black_box(first.wrapping_add((turns & 15).wrapping_mul({step})))"),
                "#C != end",
                step,
            ),
            12 => ("first.saturating_add(turns)".into(), "#C < end", "1".into()),
            13 => ("first.saturating_sub(turns)".into(), "#C > end", "!0".into()),
            14 => (format!("{}.min({ty}::MAX / 4 * 3)", self.new_operand(ty)), "#C < end", golden),
            _ => {
                let end = format!("first.saturating_add(turns).min({})", self.new_operand(ty));
                (end, "afterwards #C < end", "1".into())
            }
        };
        (first, end, test, step)
    }

    fn declare(&mut self, ty: Type) -> String {
        let name = format!("v{}", self.locals.len());
        self.locals.push((name.clone(), ty));
        name
    }

    fn operation(&mut self, tables: &[Table], ty: Type, size: u32) -> String {
        let template = self.choose(tables);
        self.fill(template, ty, size)
    }

    fn choose(&mut self, tables: &[Table]) -> &'static str {
        let rows = || tables.iter().copied().flatten();
        let mut left = self.rng.u32(..rows().map(|(weight, _)| weight).sum::<u32>());
        let is_chosen = |(weight, _): &&(u32, _)| {
            left.checked_sub(*weight).inspect(|&rest| left = rest).is_none()
        };
        rows().find(is_chosen).expect("the draw is below the sum of the weights").1
    }

    /// Fills the holes of one operation, and deals the rest of `size` out among its operands.
    fn fill(&mut self, template: &str, ty: Type, size: u32) -> String {
        let (integer, float) = (self.integer_near(ty), Type::float(&mut self.rng));
        let type_of = |hole: &str| match hole.to_uppercase().as_str() {
            "T" | "Y" => Some(ty),
            "W" => Some(ty.with_bits(ty.bits() * 2)),
            "H" => Some(ty.with_bits(ty.bits() / 2)),
            "O" => Some(ty.with_other_sign()),
            "I" => Some(integer),
            "F" => Some(float),
            "B" => Some(Type::Bool),
            "U" => Some(Type::Unsigned(32)),
            _ => None,
        };
        let is_operand = |hole: &str| "TWHOIFBU".contains(hole);
        let mut pieces = template.split('#');
        let mut text = String::from(pieces.next().unwrap_or_default());
        let pieces = Vec::from_iter(pieces.map(|piece| piece.split_at(1)));
        let mut sizes = vec![0; pieces.iter().filter(|(hole, _)| is_operand(hole)).count()];
        for _ in 1..size {
            let operand = self.rng.usize(..sizes.len());
            sizes[operand] += 1;
        }
        for (hole, rest) in pieces {
            text += &match (hole, type_of(hole)) {
                (_, Some(ty)) if is_operand(hole) => self.expression(ty, sizes.pop().unwrap_or(0)),
                (_, Some(ty)) => ty.to_string(),
                ("K", _) => ty.constant(&mut self.rng),
                ("D", _) => [2, 3, 4, 5, 7, 10, 16, 31, 100, 127][self.rng.usize(..10)].to_string(),
                ("S", _) => ty.shift(&mut self.rng).to_string(),
                ("N", _) => ty.bits().to_string(),
                ("<", _) => {
                    ["<", "<", "<=", ">", ">", ">=", "==", "!="][self.rng.usize(..8)].into()
                }
                _ => unreachable!("there is no hole #{hole}"),
            };
            text += rest;
        }
        if text.starts_with(['{', 'i', 'm']) { format!("({text})") } else { text }
    }

    /// An integer type, which is often as wide as `ty`.
    fn integer_near(&mut self, ty: Type) -> Type {
        let any = Type::integer(&mut self.rng);
        if ty != Type::Bool && self.chance(35) { any.with_bits(ty.bits()) } else { any }
    }

    /// The type of some number, most often of one that the expression already has.
    fn type_at_hand(&mut self) -> Type {
        match self.rng.choice(&self.operands).map(|operand| operand.ty) {
            Some(ty) if self.chance(70) => ty,
            _ => Type::number(&mut self.rng),
        }
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }
}
