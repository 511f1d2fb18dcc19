//! Exports: a crate's kernels as files, for programs that have no Warpweft.

mod header;
mod launch;

use std::collections::BTreeMap;
use std::path::PathBuf;

use warpweft_compiler::{Artifact, Kind};
use warpweft_image::Manifest;

use crate::backend::{Goal, Reply};
use crate::cargo::Cargo;
use crate::error::{Error, Result};
use crate::files;
use crate::settings::Overrides;

/// The options of an export: the kinds of file, their folder, and the settings.
#[derive(Debug)]
pub struct Export {
    /// The forms of device code. The manifest and the C header are always written.
    pub emit: Vec<Kind>,
    /// The folder for the files.
    pub out_dir: PathBuf,
    /// Settings for the exported code.
    pub overrides: Overrides,
}

impl Export {
    /// Builds the selected targets, and exports the kernels of each. Returns the paths of the files.
    pub fn run(&self, cargo: &Cargo) -> Result<Vec<PathBuf>> {
        // The export's own settings are left out here, so that programs are not relinked for it.
        let artifacts = cargo.build(cargo.embedding(&Overrides::from_env())?)?;
        let mut requests = Vec::new();
        for artifact in &artifacts {
            let request =
                cargo.request(artifact, Goal::Export(self.emit.clone()), &self.overrides)?;
            requests.extend(request.map(|request| (artifact, request)));
        }
        // A program also has its library's kernels, so only the program is exported if the two share a
        // name.
        let programs =
            requests.iter().map(|pair| pair.0).filter(|artifact| artifact.executable.is_some());
        let programs: Vec<_> =
            programs.map(|program| (&program.package_id, &program.target.name)).collect();
        requests.retain(|(artifact, _)| {
            artifact.executable.is_some()
                || !programs.contains(&(&artifact.package_id, &artifact.target.name))
        });
        requests.sort_by_key(|(artifact, _)| (&artifact.target.name, &artifact.manifest_path));

        let (mut inputs, mut outputs, mut exported) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (artifact, request) in &requests {
            let name = &artifact.target.name;
            let crates = request.root.crate_graph()?;
            inputs.extend(crates.sources(&cargo.workspace.root));
            inputs.extend(request.settings.link.iter().cloned());
            let Reply { image, artifacts, .. } =
                cargo.report(artifact, cargo.backend.compile(request)?)?;
            if let Some(mut manifest) = image.map(|image| image.manifest) {
                if let Some(other) = exported.insert(name, &artifact.manifest_path) {
                    return Err(Error::Unsupported(format!(
                        "two targets with kernels are both called `{name}`, in `{}` and `{}`; export \
                         each to a folder of its own",
                        other.display(),
                        artifact.manifest_path.display()
                    )));
                }
                manifest.provenance.inputs.extend(crates.hashes(&cargo.workspace.root));
                outputs.extend(self.files(name, &manifest, &artifacts));
            }
        }
        if outputs.is_empty() {
            let names: Vec<_> = requests
                .iter()
                .map(|(artifact, _)| format!(" `{}`", artifact.target.name))
                .collect();
            return Err(Error::Unsupported(format!(
                "there are no kernels to export in{}; a generic kernel is exported only for the \
                 types that some function launches it with",
                if names.is_empty() { " what was built".into() } else { names.join(",") }
            )));
        }
        files::create_dir(&self.out_dir)?;
        outputs.iter().try_for_each(|(path, _)| files::protect_inputs(path, &inputs))?;
        files::write_atomically(outputs.iter().map(|(path, bytes)| (path, bytes)))?;
        Ok(outputs.into_iter().map(|(path, _)| path).collect())
    }

    /// `NAME.KIND`, or `NAME.ARCH.KIND` where there is code for several architectures.
    fn files(
        &self,
        name: &str,
        manifest: &Manifest,
        artifacts: &[Artifact],
    ) -> Vec<(PathBuf, Vec<u8>)> {
        let path = |ending: &str| self.out_dir.join(format!("{name}.{ending}"));
        let mut files = Vec::new();
        for artifact in artifacts {
            let has_others =
                artifacts.iter().filter(|other| other.kind == artifact.kind).count() > 1;
            let arch = artifact.arch.filter(|_| has_others).map(|arch| format!("{arch}."));
            files.push((
                path(&(arch.unwrap_or_default() + artifact.kind.name())),
                artifact.bytes.clone(),
            ));
        }
        files.push((path("json"), (manifest.to_json() + "\n").into_bytes()));
        files.push((path("h"), header::render(name, manifest).into_bytes()));
        files
    }
}
