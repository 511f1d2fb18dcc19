//! Functions and closures, and calls to them.

use super::types::{Type, list};
use super::{Generator, Role, Scope};

#[derive(Clone)]
pub struct Callable {
    /// A call, up to the arguments that vary.
    start: String,
    parameters: Vec<Type>,
    result: Type,
}

impl Generator {
    /// A call that gives this type.
    pub fn call(&mut self, ty: &Type, depth: u32) -> String {
        let known = self.functions.iter().chain(&self.scope.closures);
        let known: Vec<_> = known
            .filter(|function| {
                function.result == *ty || function.result.is_number() && ty.is_number()
            })
            .cloned()
            .collect();
        let callee = match self.rng.u32(..10) {
            0..6 if !known.is_empty() => self.pick(&known),
            _ if self.scope.nesting > 3 => return self.expression(ty, 0),
            6 | 7 if self.is_indirect => self.choice(ty),
            _ => {
                let parameters = self.parameters();
                let start = format!("{}(n, m, a, b, ", self.function(&parameters, ty));
                let function = Callable { start, parameters, result: ty.clone() };
                self.functions.push(function.clone());
                function
            }
        };
        let arguments = list(callee.parameters.iter().map(|ty| self.expression(ty, depth)));
        match callee.result == *ty {
            true => format!("{}{arguments})", callee.start),
            false => format!("({}{arguments}) as {ty})", callee.start),
        }
    }

    fn parameters(&mut self) -> Vec<Type> {
        let one = |this: &mut Self| match this.variable(|_| true) {
            Some(variable) if this.chance(70) => variable.ty,
            _ => this.any_type(2),
        };
        (0..self.rng.usize(1..4)).map(|_| one(self)).collect()
    }

    /// One of two functions, by a pointer or a trait object.
    fn choice(&mut self, ty: &Type) -> Callable {
        let parameters = self.parameters();
        let [first, second] = [(); 2].map(|()| self.function(&parameters, ty));
        let [a, b] = &self.slices;
        let signature = format!("(usize, usize, &[{a}], &[{b}], {}) -> {ty}", list(&parameters));
        let table = match self.rng.bool() {
            true => format!("[{first} as fn{signature}, {second}]"),
            false => format!("[&{first} as &dyn Fn{signature}, &{second}]"),
        };
        let start = format!("{table}[{}](n, m, a, b, ", self.index_below(2));
        Callable { start, parameters, result: ty.clone() }
    }

    /// Defines a function, and gives its name.
    fn function(&mut self, parameters: &[Type], result: &Type) -> String {
        let name = self.name("f");
        let recurses = self.is_indirect && self.chance(20);
        let (parameters, body) = self.within(|this| {
            this.scope = Scope { nesting: this.scope.nesting, ..Scope::default() };
            let declared = this.declare_all(parameters);
            let mut body = String::new();
            if recurses {
                let arguments = list(parameters.iter().map(|ty| this.expression(ty, 1)));
                body = format!("if n > 3 {{ h = {name}(n / 2, m, a, b, {arguments}).mix(h); }}\n");
            }
            (declared, body + &this.body(result))
        });
        self.define_function(&name, &format!("{parameters}) -> {result}"), &body);
        name
    }

    /// A statement that lends part of a variable to a function.
    pub fn lend(&mut self, place: &str, ty: &Type) -> String {
        let (name, parameters) = (self.name("f"), self.parameters());
        let (declared, body) = self.within(|this| {
            this.scope = Scope { nesting: this.scope.nesting, ..Scope::default() };
            let declared = this.declare_all(&parameters);
            this.declare("(*lent)", ty, Role::Mutable);
            (declared, this.block(3))
        });
        self.define_function(&name, &format!("{declared}lent: &mut {ty}) -> u64"), &(body + "h"));
        let arguments = list(parameters.iter().map(|ty| self.expression(ty, 1)));
        format!("h = {name}(n, m, a, b, {arguments}&mut {place}).mix(h);")
    }

    fn define_function(&mut self, name: &str, signature: &str, body: &str) {
        let inline = self.pick(&["", "", "#[inline(never)] ", "#[inline(never)] ", "#[inline] "]);
        let [a, b] = &self.slices;
        self.items += &format!(
            "{inline}fn {name}(n: usize, m: usize, a: &[{a}], b: &[{b}], {signature} {{\n\
             let mut h = 1u64;\n{body}\n}}\n"
        );
    }

    /// A statement that defines a closure, which has a copy of all that it uses.
    pub fn closure(&mut self) -> String {
        let (name, parameters, result) = (self.name("c"), self.parameters(), self.number_at_hand());
        let (declared, body) =
            self.within_closure(|this| (this.declare_all(&parameters), this.body(&result)));
        let text =
            format!("let {name} = move |{declared}| -> {result} {{\nlet mut h = h;\n{body}\n}};");
        let arguments = list(parameters.iter().map(|ty| self.expression(ty, 1)));
        self.scope.closures.push(Callable { start: format!("{name}("), parameters, result });
        format!("{text}\nh = {name}({arguments}).mix(h);")
    }

    fn declare_all(&mut self, parameters: &[Type]) -> String {
        list(parameters.iter().map(|ty| format!("mut {}: {ty}", self.fresh(ty, Role::Mutable))))
    }

    fn body(&mut self, result: &Type) -> String {
        self.scope.result = Some(result.clone());
        let statements = self.block(2);
        let [value, other] = [2, 0].map(|depth| self.expression(result, depth));
        if result.is_number() && self.chance(70) {
            return format!("{statements}({value}.mix(h) >> 32) as i32 as {result}");
        }
        format!("{statements}if h % 5 == 0 {{ {other} }} else {{ {value} }}")
    }
}
