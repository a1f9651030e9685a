//! What /proc says that some processes take.

use std::collections::HashMap;
use std::fs;

use crate::support::all_processes;

/// The process, and all that are below it.
pub fn family(pid: u32) -> Vec<u32> {
    let mut children = HashMap::<_, Vec<_>>::new();
    for child in all_processes() {
        children.entry(total(&[child], "status", &["PPid"])).or_default().push(child);
    }
    let (mut family, mut next) = (vec![pid], 0);
    while let Some(parent) = family.get(next) {
        family.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    family
}

/// Proportional set size, which counts a shared page once.
pub fn mebibytes(pids: &[u32]) -> f64 {
    f64::from(total(pids, "smaps_rollup", &["Pss"])) / 1024.0
}

pub fn threads(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn wake_ups(pid: u32) -> u32 {
    let threads: Vec<_> = family(pid).into_iter().flat_map(threads).collect();
    total(&threads, "status", &["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"])
}

pub fn cpu_seconds(pids: &[u32]) -> f64 {
    let nanoseconds = |thread: u32| {
        let text = fs::read_to_string(format!("/proc/{thread}/schedstat")).ok()?;
        text.split(' ').next()?.parse::<f64>().ok()
    };
    pids.iter().copied().flat_map(threads).filter_map(nanoseconds).sum::<f64>() / 1e9
}

/// With the children that they have reaped, to a hundredth of a second each.
pub fn cpu_seconds_with_children(pids: &[u32]) -> f64 {
    let hundredths = |pid: &u32| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(4);
        times.map(|time| time.parse::<f64>().ok()).sum::<Option<f64>>()
    };
    pids.iter().filter_map(hundredths).sum::<f64>() / 100.0
}

/// In KiB: what the whole machine has given to processes, and to the kernel's records of them.
pub fn taken_of_the_machine() -> u32 {
    let names = ["AnonPages", "KernelStack", "PageTables", "Slab"];
    sum(&fs::read_to_string("/proc/meminfo").unwrap(), &names)
}

fn total(pids: &[u32], file: &str, names: &[&str]) -> u32 {
    let read = |pid| fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
    pids.iter().filter_map(read).map(|text| sum(&text, names)).sum()
}

/// The numbers on the lines that have one of the names.
fn sum(text: &str, names: &[&str]) -> u32 {
    let lines = text.lines().filter_map(|line| line.split_once(':'));
    let values = lines.filter(|(name, _)| names.contains(name)).map(|(_, value)| value);
    values.map(|value| value.split_whitespace().next().unwrap().parse::<u32>().unwrap()).sum()
}
