//! The types in debug information.
//!
//! The C API has getters for few of a node's fields, and the order of its operands changes between releases. So
//! this reads the fields by name, from the node's printed form.

use super::sys::Metadata;
use super::{Context, Value, c, copy_text, fill};

/// A node of debug information. It lasts as long as its context, even once its module has been stripped.
#[derive(Clone)]
pub(crate) struct DebugNode {
    context: Context,
    node: Metadata,
    /// The printed node, without its quoted strings.
    fields: String,
}

impl Value {
    /// The type that a function's first generic parameter stands for. The function's body must have been read.
    pub(crate) fn type_argument(self) -> Option<DebugNode> {
        let function = DebugNode::new(self.ty().context(), c!(LLVMGetSubprogram(self))?);
        function.list("templateParams").first()?.child("type")
    }
}

impl DebugNode {
    fn new(context: Context, node: Metadata) -> DebugNode {
        let text = c!(LLVMMetadataAsValue(context, node)).to_string();
        DebugNode { context, node, fields: text.split('"').step_by(2).collect() }
    }

    /// The text of a field. LLVM leaves out a field that has its default value.
    pub(crate) fn field(&self, name: &str) -> Option<&str> {
        let mut fields = self.fields.split(['(', ',', ')']).filter_map(|all| all.split_once(": "));
        fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value)
    }

    /// A field that is an integer, as its low 64 bits.
    pub(crate) fn number(&self, name: &str) -> Option<u64> {
        Some(self.field(name)?.rsplit(' ').next()?.parse::<i128>().ok()? as u64)
    }

    /// A field that counts bits, in bytes.
    pub(crate) fn bytes(&self, name: &str) -> u64 {
        self.number(name).unwrap_or(0) / 8
    }

    /// The DWARF tag, without its `DW_TAG_`.
    pub(crate) fn tag(&self) -> &str {
        self.field("tag").and_then(|tag| tag.strip_prefix("DW_TAG_")).unwrap_or_default()
    }

    /// The name of a type, a member or a namespace, which is empty if it has none.
    pub(crate) fn name(&self) -> String {
        const NAME: usize = 2;
        let name = self.operands().get(NAME).copied().flatten();
        name.map(|name| copy_text(|len| c!(LLVMGetMDString(name, len)))).unwrap_or_default()
    }

    /// The node that a field refers to.
    pub(crate) fn child(&self, name: &str) -> Option<DebugNode> {
        Some(DebugNode::new(self.context, self.target(name)?))
    }

    /// The nodes in the list that a field refers to.
    pub(crate) fn list(&self, name: &str) -> Vec<DebugNode> {
        let items = self.target(name).map(|list| operands(self.context, list));
        let nodes = items.into_iter().flatten().flatten().map(|item| c!(LLVMValueAsMetadata(item)));
        nodes.map(|node| DebugNode::new(self.context, node)).collect()
    }

    /// Finds the operand whose address a field shows, as `<0x…>`.
    fn target(&self, name: &str) -> Option<Metadata> {
        let digits = self.field(name)?.strip_prefix("<0x")?.strip_suffix('>')?;
        let address = usize::from_str_radix(digits, 16).ok()?;
        let mut nodes =
            self.operands().into_iter().flatten().map(|all| c!(LLVMValueAsMetadata(all)));
        nodes.find(|node| node.address() == address)
    }

    fn operands(&self) -> Vec<Option<Value>> {
        operands(self.context, self.node)
    }
}

impl PartialEq for DebugNode {
    fn eq(&self, other: &DebugNode) -> bool {
        self.node == other.node
    }
}

pub(super) fn operands(context: Context, node: Metadata) -> Vec<Option<Value>> {
    let node = c!(LLVMMetadataAsValue(context, node));
    fill(c!(LLVMGetMDNodeNumOperands(node)), |out| c!(LLVMGetMDNodeOperands(node, out)))
}
