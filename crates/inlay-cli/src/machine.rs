//! The memory of the machine, or of the container that the process runs in.

use std::fs::read_to_string;
use std::path::Path;

/// The least of the machine's memory and the limits of the process's control groups. Only Linux tells them.
pub(crate) fn memory_bytes() -> Option<u64> {
    memory_below(Path::new("/"))
}

fn memory_below(root: &Path) -> Option<u64> {
    let machine = read_to_string(root.join("proc/meminfo")).ok()?;
    let total = machine
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:"))?;
    let mut least = total.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10;
    let groups = read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    for line in groups.lines() {
        let (mount, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        // A limit can be on any group above, and a container sees its own group as the top one.
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let limit = read_to_string(root.join(mount).join(group).join(file));
            let limit = limit.ok().and_then(|text| text.trim().parse().ok());
            least = least.min(limit.unwrap_or(u64::MAX));
        }
    }
    Some(least)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn memory_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        memory_below(root.path())
    }

    #[test]
    fn the_least_limit_counts() {
        let machine = ("proc/meminfo", "MemTotal:    4096 kB\nMemFree: 1 kB\n");
        assert_eq!(memory_with(&[]), None);
        assert_eq!(memory_with(&[machine]), Some(4 << 20));
        let version_2 = [
            machine,
            ("proc/self/cgroup", "0::/pod/shell\n"),
            ("sys/fs/cgroup/pod/shell/memory.max", "max\n"),
            ("sys/fs/cgroup/pod/memory.max", "2000\n"),
        ];
        assert_eq!(memory_with(&version_2), Some(2000));
        let version_1 = [
            machine,
            ("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/1f\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n"),
        ];
        assert_eq!(memory_with(&version_1), Some(3000));
    }
}
