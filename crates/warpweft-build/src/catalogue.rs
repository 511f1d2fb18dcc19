//! The list of every sidecar in a target folder, by the name of its crate.
//!
//! Cargo *uplifts* each selected target: it links or copies rustc's output to the profile's folder, and
//! reports only the new path. Where rustc wrote the original depends on the version of cargo and on its
//! settings. Cargo tells only the rustc wrapper, which therefore records it here.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::files;
use crate::sidecar::Sidecar;

/// A folder for each crate name, with a file for each compilation that holds the path of its sidecar.
pub(crate) struct Catalogue(PathBuf);

impl Catalogue {
    /// The catalogue of Warpweft's own target folder.
    pub fn of(target_dir: &Path) -> Self {
        Catalogue(target_dir.join(".sidecars"))
    }

    pub fn add(&self, name: &str, sidecar: &Sidecar) -> Result<()> {
        let dir = self.0.join(name);
        files::create_dir(&dir)?;
        files::write_json(&dir.join(files::name_for(sidecar)).with_extension("json"), sidecar)
    }

    /// The sidecar of the output of the crate `name` that `uplifted` is a link to, or a copy of.
    pub fn original_of(&self, name: &str, uplifted: &Path) -> Result<Option<Sidecar>> {
        let size = |file: &Path| file.metadata().map(|metadata| metadata.len()).ok();
        let mut entries = files::list(&self.0.join(name))?;
        entries.retain(|(name, _)| name.ends_with(".json"));
        // An entry that a crash has left empty is written again when its crate is compiled.
        for sidecar in entries.iter().flat_map(|(_, file)| files::read_json::<Sidecar>(file)) {
            let original = sidecar.output_like(uplifted);
            if sidecar.exists()
                && size(&original) == size(uplifted)
                && files::read(&original)? == files::read(uplifted)?
            {
                return Ok(Some(sidecar));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_uplifted_file_is_traced_to_any_folder_by_its_contents() {
        let dir = tempfile::tempdir().unwrap();
        let write = |file: &str, text: &str| {
            let file = dir.path().join(file);
            files::create_dir(file.parent().unwrap()).unwrap();
            files::write(&file, text.as_bytes()).map(|()| file).unwrap()
        };
        let catalogue = Catalogue::of(dir.path());
        let outputs =
            [("a/libmy_app-1.rlib", "old"), ("b/c/libmy_app-2.rlib", "new"), ("d/my_app", "exe")];
        let sidecars = outputs.map(|(file, text)| {
            let sidecar = Sidecar::of(&write(file, text)).unwrap();
            sidecar.begin(false).unwrap();
            catalogue.add("my_app", &sidecar).map(|()| sidecar).unwrap()
        });
        let find = |file, text| catalogue.original_of("my_app", &write(file, text)).unwrap();
        assert_eq!(find("libmy_app.rlib", "new").unwrap(), sidecars[1]);
        assert_eq!(find("my-app", "exe").unwrap(), sidecars[2]);
        assert_eq!(find("libmy_app.rlib", "odd"), None);
    }
}
