//! What the jobs with a GPU, or those without, ask Slurm for.

use std::process::Command;

use mcnoc_compute::Device;
use mcnoc_runner::STAGES;

pub(super) struct JobClass {
    pub(super) device: Device,
    user_options: Vec<String>,
    /// The cores and megabytes of its partition's largest node. Slurm refuses a job that asks for more.
    largest_node: Option<(usize, usize)>,
}

impl JobClass {
    pub(super) fn new(device: Device, user_options: Vec<String>) -> Self {
        let listed = Command::new("sinfo").args(["--noheader", "--exact", "--format=%P %c %m"]).output();
        let nodes = String::from_utf8_lossy(&listed.map(|listed| listed.stdout).unwrap_or_default()).into_owned();
        Self { device, largest_node: largest_node(&nodes, partition(&user_options)), user_options }
    }

    fn user_gives(&self, flags: &[&str]) -> bool {
        self.user_options.iter().any(|option| flags.iter().any(|flag| option.starts_with(flag)))
    }

    /// For a job of `kind`. sbatch refuses `--mem` beside `--mem-per-cpu`, so what the user asks for is left out.
    pub(super) fn cores_and_memory(&self, kind: &str) -> Vec<String> {
        let stages = STAGES.iter().filter(|stage| stage.job == kind || stage.name == kind);
        let asked = stages.map(|stage| (stage.resources.cores, stage.resources.megabytes)).max();
        let (cores, megabytes) = asked.unwrap_or((STAGES[0].resources.cores, STAGES[0].resources.megabytes));
        let (most_cores, most_megabytes) = self.largest_node.unwrap_or((cores, megabytes));
        let mut options = Vec::new();
        if !self.user_gives(&["--cpus-per-", "-c"]) {
            options.push(format!("--cpus-per-task={}", cores.min(most_cores)));
        }
        // A cluster that does not schedule memory lists its nodes with 1 MB.
        if !self.user_gives(&["--mem"]) && megabytes <= most_megabytes {
            options.push(format!("--mem={megabytes}M"));
        }
        options
    }

    /// The request for a GPU, and the user's own.
    pub(super) fn options(&self) -> Vec<String> {
        let lacks_gpu = self.device != Device::Cpu && !self.user_gives(&["--gres", "--gpus", "-G"]);
        lacks_gpu.then(|| "--gres=gpu:1".to_owned()).into_iter().chain(self.user_options.iter().cloned()).collect()
    }
}

/// The last that `options` name.
fn partition(options: &[String]) -> Option<&str> {
    options.iter().enumerate().rev().find_map(|(place, option)| match &**option {
        "-p" | "--partition" => options.get(place + 1).map(String::as_str),
        option => option.strip_prefix("--partition=").or_else(|| option.strip_prefix("-p")),
    })
}

/// Each line of `nodes` has a partition, with a star if it is the default, and a node's cores and megabytes.
fn largest_node(nodes: &str, partitions: Option<&str>) -> Option<(usize, usize)> {
    let size = |line: &str| {
        let [name, cores, megabytes] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let is_named =
            |partitions: &str| partitions.split(',').any(|partition| partition == name.trim_end_matches('*'));
        partitions.map_or(name.ends_with('*'), is_named).then_some((cores.parse().ok()?, megabytes.parse().ok()?))
    };
    nodes.lines().filter_map(size).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_node_is_that_of_the_last_partition_named_or_else_of_the_default() {
        let nodes = "cpu* 4 8000\ncpu* 16 64000\ngpu 32 500000\ndebug 2 1";
        for (options, expected) in [
            ("--time=5", Some((16, 64_000))),
            ("-p gpu", Some((32, 500_000))),
            ("--partition=gpu -pdebug", Some((2, 1))),
            ("--partition debug,cpu", Some((16, 64_000))),
            ("--partition=none", None),
        ] {
            let words = Vec::from_iter(options.split(' ').map(str::to_owned));
            assert_eq!(largest_node(nodes, partition(&words)), expected, "{options}");
        }
    }
}
