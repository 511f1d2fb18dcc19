"""The Python side of an extension module. `src/module.rs` embeds and runs each file."""
