//! How much memory this process can have before the system ends it, and how much it has.
//!
//! The crate `sysinfo` follows nested cgroups only from its releases for Rust 1.95 on.

#![allow(unsafe_code)]

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The bytes of the machine's memory, or the maximum of the process's cgroup if that is lower. They
/// are read once. Swap does not count.
pub fn machine_memory() -> usize {
    static BYTES: LazyLock<usize> = LazyLock::new(|| {
        let cgroup = cgroup_maximum(&|path| std::fs::read_to_string(path).ok());
        let least = physical_memory().into_iter().chain(cgroup).min();
        least
            .and_then(|bytes| bytes.try_into().ok())
            .unwrap_or(usize::MAX)
    });
    *BYTES
}

/// The bytes that the process holds now, other than mapped files. Only Linux says; elsewhere it is 0.
pub fn resident_memory() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes = field(&status, "RssAnon:").unwrap_or(0);
    (kibibytes << 10).try_into().unwrap_or(usize::MAX)
}

#[cfg(unix)]
fn physical_memory() -> Option<u64> {
    // SAFETY: `sysconf` only reads a setting, and gives -1 if there is none.
    let setting = |name| u64::try_from(unsafe { libc::sysconf(name) }).ok();
    setting(libc::_SC_PHYS_PAGES)?.checked_mul(setting(libc::_SC_PAGESIZE)?)
}

#[cfg(windows)]
fn physical_memory() -> Option<u64> {
    #[link(name = "kernel32")]
    unsafe extern "system" {
        safe fn GetPhysicallyInstalledSystemMemory(kibibytes: &mut u64) -> i32;
    }
    let mut kibibytes = 0;
    (GetPhysicallyInstalledSystemMemory(&mut kibibytes) != 0).then_some(kibibytes << 10)
}

#[cfg(not(any(unix, windows)))]
fn physical_memory() -> Option<u64> {
    None
}

/// The lowest maximum of the process's cgroup and those around it, in version 1 or 2.
fn cgroup_maximum(read: &dyn Fn(&Path) -> Option<String>) -> Option<u64> {
    let groups = read("/proc/self/cgroup".as_ref())?;
    let mounts = read("/proc/self/mountinfo".as_ref())?;
    let mut maxima = Vec::new();
    for mount in mounts.lines().filter_map(Mount::parse) {
        let Some(own) = groups.lines().find_map(|line| mount.folder_of(line)) else {
            continue;
        };
        if mount.is_unified {
            let around = own
                .ancestors()
                .take_while(|folder| folder.starts_with(&mount.point));
            // A group without a maximum says `max`, or has no such file.
            let texts = around.filter_map(|folder| read(&folder.join("memory.max")));
            maxima.extend(texts.filter_map(|text| text.trim().parse::<u64>().ok()));
        } else if let Some(statistics) = read(&own.join("memory.stat")) {
            // This covers the groups around it, even those that a container cannot see.
            maxima.extend(field(&statistics, "hierarchical_memory_limit"));
        }
    }
    maxima.into_iter().min()
}

/// Where the cgroups that limit memory can be seen.
struct Mount {
    /// Whether they are of version 2.
    is_unified: bool,
    /// The group that is at the mount point.
    root: PathBuf,
    point: PathBuf,
}

impl Mount {
    /// Reads a line of `mountinfo`, whose fields are in the manual page of `proc`.
    fn parse(line: &str) -> Option<Self> {
        let (mount, system) = line.split_once(" - ")?;
        let is_unified = match Vec::from_iter(system.split(' '))[..] {
            ["cgroup2", ..] => true,
            ["cgroup", _, options] if has_memory(options) => false,
            _ => return None,
        };
        let unescaped = |path: &str| path.replace("\\040", " ").replace("\\134", "\\").into();
        let mut paths = mount.split(' ').skip(3).map(unescaped);
        Some(Self {
            is_unified,
            root: paths.next()?,
            point: paths.next()?,
        })
    }

    /// The folder of the group in a line `number:controllers:path`, if it is under this mount.
    fn folder_of(&self, line: &str) -> Option<PathBuf> {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let is_here = match self.is_unified {
            true => controllers.is_empty(),
            false => has_memory(controllers),
        };
        let inside = Path::new(path).strip_prefix(&self.root).ok()?;
        (is_here && !inside.starts_with("..")).then(|| self.point.join(inside))
    }
}

fn has_memory(list: &str) -> bool {
    list.split(',').any(|name| name == "memory")
}

/// The number after `key` in a table with a line for each key.
fn field(table: &str, key: &str) -> Option<u64> {
    let rest = table.lines().find_map(|line| line.strip_prefix(key))?;
    rest.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNIFIED: &str = "30 23 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate";

    fn maximum(groups: &str, mounts: &[&str], files: &[(&str, &str)]) -> Option<u64> {
        let mounts = mounts.join("\n");
        let process = [
            ("/proc/self/cgroup", groups),
            ("/proc/self/mountinfo", &mounts),
        ];
        cgroup_maximum(&|path| {
            let mut all = process.iter().chain(files);
            Some(all.find(|(name, _)| path == Path::new(name))?.1.into())
        })
    }

    #[test]
    fn the_lowest_of_nested_groups_holds() {
        let files = [
            ("/memory.max", "1\n"),
            ("/cg/jobs/memory.max", "9000\n"),
            ("/cg/jobs/a:b/memory.max", "4000\n"),
            ("/cg/jobs/a:b/step/memory.max", "max\n"),
            ("/cg/jobs/other/memory.max", "12000\n"),
        ];
        assert_eq!(
            maximum("0::/jobs/a:b/step/task", &[UNIFIED], &files),
            Some(4000)
        );
        assert_eq!(maximum("0::/jobs/other", &[UNIFIED], &files), Some(9000));
        assert_eq!(maximum("0::/", &[UNIFIED], &files), None);
    }

    #[test]
    fn a_container_sees_its_group_at_the_mount_point() {
        let files = [("/cg/memory.max", "7000\n")];
        assert_eq!(maximum("0::/", &[UNIFIED], &files), Some(7000));
        assert_eq!(maximum("0::/../outside", &[UNIFIED], &files), None);
        let mount = r"30 23 0:26 /a\134x2db\040c /cg rw - cgroup2 cgroup2 rw";
        assert_eq!(maximum(r"0::/a\x2db c", &[mount], &files), Some(7000));
        assert_eq!(maximum("0::/another", &[mount], &files), None);
    }

    #[test]
    fn version_1_is_found_beside_other_controllers_and_version_2() {
        let mounts = [
            "37 36 0:33 / /v1/cpu rw - cgroup cgroup rw,cpu",
            "40 36 0:36 /docker /v1/memory rw - cgroup cgroup rw,blkio,memory",
            UNIFIED,
        ];
        let groups = "5:cpu:/docker/wrong\n4:blkio,memory:/docker/c\n0::/";
        let statistics = "rss 5\nhierarchical_memory_limit 3000\nhierarchical_memsw_limit 6000\n";
        let files = [("/v1/memory/c/memory.stat", statistics)];
        assert_eq!(maximum(groups, &mounts, &files), Some(3000));
    }
}
