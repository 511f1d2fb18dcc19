//! What `cargo package` would publish. `cargo xtask install-check` builds and uses it.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::project::Run;

fn cargo(line: &str) -> String {
    let mut command = Command::new(env!("CARGO"));
    command.args(line.split(' ')).current_dir(env!("CARGO_MANIFEST_DIR")).succeeds().stdout
}

fn published() -> Vec<Value> {
    let metadata: Value = cargo("metadata --format-version=1 --no-deps").parse().unwrap();
    let all = metadata["packages"].as_array().unwrap().iter();
    let published: Vec<_> = all.filter(|package| package["publish"].is_null()).cloned().collect();
    assert!(published.iter().any(|package| package["name"] == "warpweft"));
    published
}

#[test]
fn each_published_crate_describes_itself_and_needs_only_published_ones() {
    let published = published();
    for package in &published {
        let name = &package["name"];
        for field in ["description", "license", "readme", "rust_version"] {
            assert!(package[field].is_string(), "{name} has no {field}");
        }
        for field in ["keywords", "categories"] {
            assert!((1..=5).contains(&package[field].as_array().unwrap().len()), "{name}: {field}");
        }
        for used in package["dependencies"].as_array().unwrap() {
            let is_there = published.iter().any(|package| package["name"] == used["name"]);
            let is_dropped = used["kind"] == "dev" && used["req"] == "*";
            let is_found = used["path"].is_null() || is_there && used["req"] != "*";
            assert!(is_found || is_dropped, "{name} depends on {used}");
        }
    }
}

#[test]
fn each_package_has_its_licences_and_every_file_that_its_code_includes() {
    for package in published() {
        let name = package["name"].as_str().unwrap();
        let dir = Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap();
        let dir = dir.canonicalize().unwrap();
        let list = cargo(&format!("package --list --allow-dirty --package {name}"));
        let has = |file: &Path| list.lines().any(|line| dir.join(line) == file);
        for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"].map(|name| dir.join(name)) {
            assert!(has(&file) && file.is_file(), "{file:?} is not packaged");
        }
        for file in list.lines().filter(|file| file.ends_with(".rs")).map(|file| dir.join(file)) {
            let source = fs::read_to_string(&file).unwrap();
            for start in ["include_str!(\"", "include_bytes!(\"", "include!(\"", "#[path = \""] {
                for path in source.split(start).skip(1).filter_map(|rest| rest.split('"').next()) {
                    let included = file.with_file_name(path).canonicalize();
                    assert!(
                        included.is_ok_and(|target| has(&target)),
                        "{file:?} includes `{path}`"
                    );
                }
            }
        }
    }
}
