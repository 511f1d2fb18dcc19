"""The Python side of an extension module. `src/module.rs` embeds each file, and runs it at import."""
