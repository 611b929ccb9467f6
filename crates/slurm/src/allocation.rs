//! What Slurm's variables say of the job that this process is in.

use std::num::NonZeroUsize;

#[derive(Debug, Default, PartialEq)]
pub struct Allocation {
    pub job: u64,
    pub cluster: String,
    pub nodes: Option<u32>,
    /// The job's cores on this node.
    pub cores: Option<NonZeroUsize>,
    /// The job's memory on this node, in bytes.
    pub memory: Option<u64>,
    pub agent_name: Option<String>,
}

/// The job in an agent's name.
pub(crate) fn job_of_agent(name: &str) -> Option<u64> {
    name.rsplit_once(":slurm-")?.1.parse().ok()
}

/// Reads a variable's number. 0 counts as not set: Slurm writes it for "all of a node's memory".
fn positive(value: Option<String>) -> Option<u64> {
    value?.parse().ok().filter(|&number| number > 0)
}

impl Allocation {
    pub fn current() -> Option<Self> {
        Self::read(|name| std::env::var(name).ok())
    }

    fn read(get: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let job = positive(get("SLURM_JOB_ID"))?;
        let cores = positive(get("SLURM_CPUS_ON_NODE"));
        let mebibytes = positive(get("SLURM_MEM_PER_NODE"))
            .or_else(|| positive(get("SLURM_MEM_PER_CPU"))?.checked_mul(cores?));
        let node = get("SLURMD_NODENAME").unwrap_or_else(kfarm_process::host_name);
        Some(Self {
            job,
            cluster: get("SLURM_CLUSTER_NAME").unwrap_or_default(),
            nodes: positive(get("SLURM_JOB_NUM_NODES")).map(|count| count as u32),
            cores: cores.and_then(|count| NonZeroUsize::new(count as usize)),
            memory: mebibytes.map(|mebibytes| mebibytes.saturating_mul(1 << 20)),
            agent_name: Some(format!("{node}:slurm-{job}")),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_given_by_the_node_or_by_the_core() {
        let memory = |name: &str, value: &str| {
            let pairs = [
                ("SLURM_JOB_ID", "7"),
                ("SLURM_CPUS_ON_NODE", "4"),
                (name, value),
            ];
            Allocation::read(|name| Some(pairs.iter().find(|pair| pair.0 == name)?.1.to_owned()))
                .unwrap()
                .memory
        };
        assert_eq!(memory("SLURM_MEM_PER_NODE", "1024"), Some(1 << 30));
        assert_eq!(memory("SLURM_MEM_PER_CPU", "1024"), Some(4 << 30));
        assert_eq!(memory("SLURM_MEM_PER_NODE", "0"), None);
    }
}
