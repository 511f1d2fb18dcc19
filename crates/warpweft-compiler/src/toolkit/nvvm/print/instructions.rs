//! Prints instructions.

use super::{Printer, quoted, types};
use crate::Error;
use crate::llvm::{Opcode, Place, Type, Value};
use crate::toolkit::nvvm::unsupported;

impl Printer {
    pub(super) fn instruction(&mut self, instruction: Value) -> Result<(), Error> {
        let text = self.operation(instruction)?;
        let to = match instruction.ty().is_void() {
            true => String::new(),
            false => format!("%v{} = ", self.values[&instruction]),
        };
        let location = self.metadata.location(instruction);
        let hint = self.metadata.hint(instruction);
        put!(self, "  {to}{text}{location}{hint}");
        Ok(())
    }

    fn operation(&mut self, instruction: Value) -> Result<String, Error> {
        let unknown = || unsupported(format!("`{}`", instruction.to_string().trim()));
        let name = instruction.opcode().and_then(Opcode::name).ok_or_else(unknown)?;
        let (operands, ty) = (instruction.operands(), self.ty(instruction.ty()));
        let access =
            || (if instruction.is_volatile() { "volatile " } else { "" }, instruction.alignment());
        Ok(match (name, &operands[..]) {
            ("ret", []) => "ret void".into(),
            ("unreachable", _) => name.into(),
            ("br", _) => {
                let condition = operands.first().filter(|_| operands.len() > 1);
                let condition = condition.map(|&value| self.typed(value)).transpose()?;
                let labels = instruction.block().successors().into_iter();
                let labels = labels.map(|block| format!("label %b{}", self.blocks[&block]));
                format!("br {}", condition.into_iter().chain(labels).collect::<Vec<_>>().join(", "))
            }
            ("phi", _) => {
                let arm = |(value, block)| {
                    Ok(format!("[{}, %b{}]", self.value(value)?, self.blocks[&block]))
                };
                let arms: Result<Vec<_>, Error> =
                    instruction.incoming().into_iter().map(arm).collect();
                format!("phi {ty} {}", arms?.join(", "))
            }
            ("call", _) => self.call(instruction)?,
            ("alloca", &[count]) => {
                let (slot, align) =
                    (self.ty(instruction.allocated_type()), instruction.alignment());
                let alloca = format!("alloca {slot}, {}, align {align}", self.typed(count)?);
                self.untyped(alloca, &self.pointer_to(&slot, instruction.ty()), instruction.ty())
            }
            ("load", &[address]) => {
                let ((volatile, align), address) = (access(), self.pointing_at(&ty, address)?);
                format!("load {volatile}{ty}, {address}, align {align}")
            }
            ("store", &[value, address]) => {
                let address = self.pointing_at(&self.ty(value.ty()), address)?;
                let (volatile, align) = access();
                format!("store {volatile}{}, {address}, align {align}", self.typed(value)?)
            }
            ("getelementptr", &[base, ref indices @ ..]) => {
                let stepped = self.ty(instruction.stepped_type());
                let (base, indices) = (self.pointing_at(&stepped, base)?, self.list(indices)?);
                let gep = format!("getelementptr {stepped}, {base}, {indices}");
                self.untyped(gep, &self.gep_type(instruction), instruction.ty())
            }
            ("icmp" | "fcmp", &[left, right]) => {
                format!(
                    "{name} {} {}, {}",
                    instruction.predicate_name(),
                    self.typed(left)?,
                    self.value(right)?
                )
            }
            ("extractvalue" | "insertvalue", _) => {
                let indices: String =
                    instruction.indices().iter().map(|index| format!(", {index}")).collect();
                format!("{name} {}{indices}", self.list(&operands)?)
            }
            ("shufflevector", _) => {
                let lane = |lane: Option<u32>| {
                    lane.map_or("i32 undef".into(), |index| format!("i32 {index}"))
                };
                let mask: Vec<_> = instruction.mask().into_iter().map(lane).collect();
                format!(
                    "{name} {}, <{} x i32> <{}>",
                    self.list(&operands)?,
                    mask.len(),
                    mask.join(", ")
                )
            }
            // LLVM 7 has neither `fneg` nor `freeze`. It does not treat a branch on `undef` as undefined
            // behaviour.
            ("fneg", &[value]) if self.is_typed() => {
                format!("fsub {ty} -0.0, {}", self.value(value)?)
            }
            ("freeze", &[value]) if self.is_typed() => {
                let value =
                    self.typed(if value.is_undefined() { value.ty().zero() } else { value })?;
                format!("select i1 true, {value}, {value}")
            }
            ("ret" | "select" | "extractelement" | "insertelement" | "fneg" | "freeze", _) => {
                format!("{name} {}", self.list(&operands)?)
            }
            ("switch" | "fence" | "cmpxchg" | "atomicrmw", _) => return Err(unknown()),
            (_, &[value]) => format!("{name} {} to {ty}", self.typed(value)?),
            (_, &[left, right]) => format!("{name} {}, {}", self.typed(left)?, self.value(right)?),
            _ => return Err(unknown()),
        })
    }

    fn call(&mut self, call: Value) -> Result<String, Error> {
        let (callee, ty) = (call.callee().expect("it is a call"), call.call_type());
        let is_direct = callee.is_function() && callee.value_type() == ty;
        let holders = if is_direct { vec![callee, call] } else { vec![call] };
        let mut arguments = Vec::new();
        for (index, argument) in call.arguments().into_iter().enumerate() {
            let value = match types::copied_type(&holders, index) {
                Some(copied) => self.cast(&self.ty(copied), argument)?,
                None => self.value(argument)?,
            };
            arguments.push(format!("{} {value}", self.param(&holders, index, argument.ty())));
        }
        let signature = self.signature(&holders, ty);
        let mut attributes = String::new();
        let target = if callee.is_assembly() {
            let effects = if callee.has_side_effects() { " sideeffect" } else { "" };
            if call.attribute_value(Place::Function, "memory") == Some(0) && effects.is_empty() {
                attributes +=
                    if self.is_typed() { " nounwind readnone" } else { " nounwind memory(none)" };
            }
            let (text, constraints) = (callee.assembly_text(), callee.assembly_constraints());
            format!("asm{effects} {}, {}", quoted(&text), quoted(&constraints))
        } else if is_direct {
            self.name(callee)
        } else {
            self.cast(&signature, callee)?
        };
        if call.attribute_value(Place::Function, "convergent").is_some() {
            attributes += " convergent";
        }
        let (extension, arguments) = (types::extension(&holders), arguments.join(", "));
        Ok(format!("call{extension} {signature} {target}({arguments}){attributes}"))
    }

    /// Casts `pointer` to point at `pointee`, and prints it with its type.
    fn pointing_at(&mut self, pointee: &str, pointer: Value) -> Result<String, Error> {
        Ok(format!("{} {}", self.pointer_to(pointee, pointer.ty()), self.cast(pointee, pointer)?))
    }

    /// Casts `pointer` to point at `pointee`.
    fn cast(&mut self, pointee: &str, pointer: Value) -> Result<String, Error> {
        let to = self.pointer_to(pointee, pointer.ty());
        if to == self.ty(pointer.ty()) {
            return self.value(pointer);
        }
        Ok(self.temporary(format!("bitcast {} to {to}", self.typed(pointer)?)))
    }

    /// Casts the result of an operation from the pointer type `from` back to the plain `i8*`.
    fn untyped(&mut self, operation: String, from: &str, pointer: Type) -> String {
        match self.ty(pointer) {
            to if to == from => operation,
            to => format!("bitcast {from} {} to {to}", self.temporary(operation)),
        }
    }

    fn temporary(&mut self, operation: String) -> String {
        self.casts += 1;
        put!(self, "  %t{} = {operation}", self.casts);
        format!("%t{}", self.casts)
    }
}
