//! Makes the examples of the README and the manual doctests. The pages about what kernels call are in
//! `tests/lib.rs`, so that the replay device runs them too.

macro_rules! pages {
    ($($name:ident: $file:literal;)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($file)]
        mod $name {}
    )*};
}

pages! {
    readme: "../../README.md";
    cuda_cxx: "../../docs/cuda-cxx.md";
    export: "../../docs/export.md";
    from_cuda: "../../docs/from-cuda.md";
    from_python: "../../docs/from-python.md";
    linking: "../../docs/linking.md";
    memory: "../../docs/memory.md";
    ranks: "../../docs/ranks.md";
    runtime: "../../docs/runtime.md";
    specialising: "../../docs/specialising.md";
    tutorial: "../../docs/tutorial.md";
}

#[test]
fn every_rust_example_is_a_doctest() -> std::io::Result<()> {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let includes = [include_str!("lib.rs"), include_str!("../lib.rs")].concat();
    let mut pages = vec!["README.md".to_owned()];
    for entry in root.join("docs").read_dir()? {
        pages.push(format!("docs/{}", entry?.file_name().display()));
    }
    for page in pages.iter().filter(|page| page.ends_with(".md")) {
        let text = std::fs::read_to_string(root.join(page))?;
        for fence in text.lines().filter(|line| line.trim_start().starts_with("```rust")) {
            assert!(!fence.contains("ignore"), "{page} has an example that is not compiled");
            assert!(includes.contains(&format!("/{page}\"")), "add {page} to `pages!`");
        }
    }
    Ok(())
}
