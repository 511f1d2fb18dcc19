//! Reads a process's place in a job from the variables that its launcher has set.

use crate::error::{Result, ensure, error};
use crate::sys::net;

/// The value of an environment variable, unless it is empty.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(|value| value.to_string_lossy().into_owned())
}

/// The variables of one kind of launcher. In each list of alternatives, the first that is set counts.
struct Launcher {
    rank: &'static str,
    size: &'static [&'static str],
    local_rank: &'static [&'static str],
    local_size: &'static [&'static str],
    /// A list of hosts in Slurm's notation, of which the first has rank 0.
    hosts: &'static [&'static str],
    /// Together these tell the job from others on the same host.
    job: &'static [&'static str],
}

/// Adds to a job's name under any launcher. [`Communicator::run_processes`](super::Communicator::run_processes) sets it.
pub(super) const JOB: &str = "WARPWEFT_JOB";

/// `torchrun`, Open MPI, MPICH with its relatives, and `srun`. A launcher comes before those that it can run under.
const LAUNCHERS: [Launcher; 4] = [
    Launcher {
        rank: "RANK",
        size: &["WORLD_SIZE"],
        local_rank: &["LOCAL_RANK"],
        local_size: &["LOCAL_WORLD_SIZE"],
        hosts: &[],
        job: &["TORCHELASTIC_RUN_ID"],
    },
    Launcher {
        rank: "OMPI_COMM_WORLD_RANK",
        size: &["OMPI_COMM_WORLD_SIZE"],
        local_rank: &["OMPI_COMM_WORLD_LOCAL_RANK"],
        local_size: &["OMPI_COMM_WORLD_LOCAL_SIZE"],
        hosts: &["SLURM_JOB_NODELIST"],
        job: &["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"],
    },
    Launcher {
        rank: "PMI_RANK",
        size: &["PMI_SIZE"],
        local_rank: &["MPI_LOCALRANKID", "SLURM_LOCALID"],
        local_size: &["MPI_LOCALNRANKS"],
        hosts: &["SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST"],
        job: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
    },
    Launcher {
        rank: "SLURM_PROCID",
        size: &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"],
        local_rank: &["SLURM_LOCALID"],
        local_size: &[],
        hosts: &["SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST"],
        job: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
    },
];

/// A process's place in its job.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Placement {
    pub rank: usize,
    pub size: usize,
    pub local_rank: usize,
    /// The host of rank 0, unless all ranks are on this one.
    pub host: Option<String>,
    /// The same text on all ranks, and another in any other job.
    pub job: String,
}

impl Placement {
    /// Reads the environment through `variable`. A process that no launcher has started is the only rank.
    pub fn read(variable: &dyn Fn(&str) -> Option<String>) -> Result<Placement> {
        // Slurm gives a batch script the variables of its first task, though it runs only once.
        let is_script = variable("SLURM_STEP_ID").is_none()
            && variable("ENVIRONMENT").as_deref() == Some("BATCH");
        let is_active = |launcher: &&Launcher| {
            variable(launcher.rank).is_some() && !(is_script && launcher.rank == "SLURM_PROCID")
        };
        let Some(launcher) = LAUNCHERS.iter().find(is_active) else {
            ensure!(
                variable("WORLD_SIZE").is_none_or(|size| size == "1"),
                InvalidInput,
                "WORLD_SIZE is set, and RANK is not"
            );
            return Ok(Placement {
                rank: 0,
                size: 1,
                local_rank: 0,
                host: None,
                job: String::new(),
            });
        };
        let number = |names: &[&str]| {
            let found = names.iter().find_map(|name| Some((name, variable(name)?)));
            let parse = |(name, text): (_, String)| {
                text.parse::<usize>()
                    .map_err(|_| error!(InvalidInput, "{name} is {text:?}, which is not a number"))
            };
            found.map(parse).transpose()
        };
        let (name, size_name) = (launcher.rank, launcher.size[launcher.size.len() - 1]);
        let rank = number(&[name])?.unwrap_or(0);
        let size = number(launcher.size)?
            .ok_or_else(|| error!(InvalidInput, "{name} is set, and {size_name} is not"))?;
        ensure!(
            rank < size,
            InvalidInput,
            "{name} is {rank}, and {size_name} says that there are {size} ranks"
        );

        let local_size = number(launcher.local_size)?;
        let hosts = launcher.hosts.iter().find_map(|name| variable(name));
        let first = hosts.as_deref().map(first_host);
        // `srun` gives no local size, but its list of one host is that host's plain name.
        let is_local = local_size.map_or(hosts.is_some() && hosts == first, |local| local == size);
        let host = variable("MASTER_ADDR").or(first).filter(|_| !is_local);
        ensure!(
            host.is_some() || local_size.is_none_or(|local| local == size),
            InvalidInput,
            "the ranks are on several machines, so set MASTER_ADDR to the name of rank 0's, as in `mpirun -x MASTER_ADDR=NAME`"
        );
        let mut job = Vec::from_iter(
            launcher.job.iter().chain(&["MASTER_PORT", JOB]).map(|name| variable(name)),
        );
        if name == "PMI_RANK" && host.is_none() {
            // MPICH names no job, but on one host all its ranks have a socket to the same process.
            job.push(
                variable("PMI_FD")
                    .and_then(|socket| net::peer_process(socket.parse().ok()?))
                    .map(|id| id.to_string()),
            );
        }
        Ok(Placement {
            rank,
            size,
            local_rank: number(launcher.local_rank)?.unwrap_or(rank),
            host,
            job: format!("{job:?}"),
        })
    }
}

/// The first host in a list such as `gpu[07-09,12],big1`.
fn first_host(list: &str) -> String {
    let (mut host, mut is_in_brackets, mut is_skipping) = (String::new(), false, false);
    for letter in list.chars() {
        match letter {
            '[' => is_in_brackets = true,
            ']' => (is_in_brackets, is_skipping) = (false, false),
            ',' | '-' if is_in_brackets => is_skipping = true,
            ',' => break,
            _ if is_skipping => {}
            _ => host.push(letter),
        }
    }
    host
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &str) -> Result<Placement> {
        Placement::read(&|name| {
            variables
                .split(' ')
                .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
        })
    }

    #[test]
    fn each_launcher_gives_the_ranks_and_the_first_host() {
        let slurm = "SLURM_PROCID=5 SLURM_NTASKS=8 SLURM_LOCALID=1 SLURM_STEP_ID=0 SLURM_STEP_NODELIST=a-gpu[07-09,12]x[3,4],b";
        for (variables, expected) in [
            ("", (0, 1, 0, None)),
            ("SLURM_PROCID=0 SLURM_NTASKS=8 ENVIRONMENT=BATCH", (0, 1, 0, None)),
            (
                "SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_STEP_NODELIST=gpu07 MASTER_ADDR=m",
                (1, 2, 1, None),
            ),
            (slurm, (5, 8, 1, Some("a-gpu07x3"))),
            (
                &format!(
                    "RANK=3 WORLD_SIZE=4 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 MASTER_ADDR=m {slurm}"
                ),
                (3, 4, 1, Some("m")),
            ),
            ("RANK=1 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 MASTER_ADDR=m", (1, 2, 1, None)),
            (
                "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK=0 MASTER_ADDR=m",
                (2, 4, 0, Some("m")),
            ),
            ("PMI_RANK=1 PMI_SIZE=2 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2", (1, 2, 1, None)),
        ] {
            let Placement { rank, size, local_rank, host, .. } = read(variables).unwrap();
            assert_eq!((rank, size, local_rank, host.as_deref()), expected, "{variables}");
        }
        let job = |variables: &str| read(&format!("{variables} {slurm}")).unwrap().job;
        assert_eq!(job("SLURM_PROCID=0"), job("SLURM_PROCID=1"));
        assert_ne!(job("SLURM_STEP_ID=0"), job("SLURM_STEP_ID=1"));
        assert_ne!(job("WARPWEFT_JOB=a"), job("WARPWEFT_JOB=b"));
    }

    #[test]
    fn wrong_variables_are_named() {
        for (variables, words) in [
            ("RANK=0", "WORLD_SIZE is not"),
            ("WORLD_SIZE=2", "RANK is not"),
            ("RANK=x WORLD_SIZE=2", "RANK is \"x\""),
            ("RANK=2 WORLD_SIZE=2", "there are 2 ranks"),
            (
                "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2",
                "set MASTER_ADDR",
            ),
        ] {
            let message = read(variables).unwrap_err().to_string();
            assert!(message.contains(words), "{message}");
        }
    }
}
