//! Runs the ptxas program. Unlike nvJitLink, it can compile PTX as a whole program.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use warpweft_image::Arch;

use crate::Error;

pub(crate) struct Ptxas(pub(crate) PathBuf);

impl Ptxas {
    /// Returns the cubin and ptxas's log.
    pub(crate) fn assemble(
        &self,
        ptx: &[u8],
        arch: Arch,
        lines: bool,
    ) -> Result<(Vec<u8>, String), Error> {
        let broken = |why| Error::Toolkit(format!("cannot run `{}`: {why}", self.0.display()));
        let folder = tempfile::tempdir().map_err(broken)?;
        fs::write(folder.path().join("code.ptx"), ptx).map_err(broken)?;
        let mut command = Command::new(std::path::absolute(&self.0).map_err(broken)?);
        command.args([&format!("-arch={arch}"), "-v", "code.ptx", "-o", "code.cubin"]);
        command.args(lines.then_some("-lineinfo")).current_dir(folder.path());
        let output = command.output().map_err(broken)?;
        let log = String::from_utf8_lossy(&output.stderr).into_owned();
        if !output.status.success() {
            let said: Vec<_> =
                log.lines().filter(|line| !line.starts_with("ptxas info")).take(20).collect();
            let (status, said) = (output.status, said.join("\n"));
            return Err(Error::Link(format!("ptxas refuses the code ({status}): {said}")));
        }
        Ok((fs::read(folder.path().join("code.cubin")).map_err(broken)?, log))
    }
}
