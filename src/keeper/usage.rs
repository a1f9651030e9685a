//! Measures the CPU time and the memory of a run's processes.
//!
//! The kernel reports the peak of the largest process only, and never less than the shim's own
//! size, from which the process began. So their sum is sampled too.

use std::fs;

use crate::host::{self, ProcStat};
use crate::model::Usage;
use crate::time::Duration;

const FIRST_SAMPLE: Duration = Duration::milliseconds(50);
const LONGEST_GAP: Duration = Duration::seconds(30);
/// Among thousands of runs the gaps are longer, so that sampling takes little of the host.
const GAP_PER_RUN: Duration = Duration::milliseconds(10);
const RUNS_WITHOUT_EXTRA_GAP: i32 = 200;

pub(super) struct UsageMeter {
    /// Of those that were reaped; none until one is.
    reaped: Option<Usage>,
    /// The largest sum of resident bytes so far.
    sampled: u64,
    shortest_gap: Duration,
    /// This and the next are uptimes.
    since: Duration,
    pub sample_at: Duration,
}

impl UsageMeter {
    pub fn new(open_runs: i32) -> Self {
        let since = host::uptime();
        let shortest_gap = FIRST_SAMPLE.max(GAP_PER_RUN * (open_runs - RUNS_WITHOUT_EXTRA_GAP));
        Self { reaped: None, sampled: 0, shortest_gap, since, sample_at: since + shortest_gap }
    }

    pub fn add_reaped(&mut self, took: &libc::rusage) {
        let usage = self.reaped.get_or_insert_default();
        for time in [took.ru_utime, took.ru_stime] {
            usage.cpu += Duration::seconds(time.tv_sec) + Duration::microseconds(time.tv_usec);
        }
        usage.peak_memory = usage.peak_memory.max(peak_bytes(took));
    }

    /// False on a host with so many runs that the first sample is put off.
    pub fn awaits_first_sample(&self) -> bool {
        self.sample_at == self.since + FIRST_SAMPLE
    }

    /// Often at first, and seldom for a long run.
    pub fn sample_if_due(&mut self) {
        let uptime = host::uptime();
        if uptime >= self.sample_at {
            self.sampled = self.sampled.max(resident_bytes(&host::descendants()));
            self.sample_at =
                uptime + ((uptime - self.since) / 3).min(LONGEST_GAP).max(self.shortest_gap);
        }
    }

    pub fn usage(&self) -> Option<Usage> {
        let Usage { cpu, peak_memory: largest } = self.reaped?;
        let may_be_the_shim = self.sampled > 0 && largest <= own_peak_bytes();
        Some(Usage {
            cpu,
            peak_memory: self.sampled.max(if may_be_the_shim { 0 } else { largest }),
        })
    }
}

fn peak_bytes(usage: &libc::rusage) -> u64 {
    usage.ru_maxrss.unsigned_abs() << 10
}

fn own_peak_bytes() -> u64 {
    // SAFETY: `rusage` is plain integers, and the pointer is to one that outlives the call.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        peak_bytes(&usage)
    }
}

/// Pages of files count once, since the processes of a run mostly share them.
fn resident_bytes(processes: &[ProcStat]) -> u64 {
    let pages = |process: &ProcStat| {
        let text = fs::read_to_string(process.path("statm")).ok()?;
        let mut numbers = text.split(' ').skip(1).map(str::parse::<u64>);
        let (resident, of_files) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
        Some((resident.saturating_sub(of_files), of_files))
    };
    let add = |(own, shared): (u64, u64), (more, of_files)| (own + more, shared.max(of_files));
    let (own, shared) = processes.iter().filter_map(pages).fold((0, 0), add);
    (own + shared) * rustix::param::page_size() as u64
}
