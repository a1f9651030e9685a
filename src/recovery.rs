//! What to do about a run that the store calls open. It goes by evidence, never by age alone.

use crate::model::{Ending, Heard, OpenRun, Outcome};
use crate::time::Time;

/// What the state folder has about a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trace {
    /// Nothing, though there would be something if it had ever been ordered.
    None,
    /// Nothing, and whatever there was may have been pruned.
    Forgotten,
    /// A journal without an end, or one that cannot be read.
    Journal,
    Ended(Ending),
}

/// The state folder and the boot from which a run is judged.
#[derive(Clone, Copy, Debug)]
pub struct Here<'a> {
    pub host: &'a str,
    pub boot: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Over(Ending),
    /// The keeper will say how it stands.
    Attend,
    /// It provably never began, so it can be begun now.
    Begin,
    /// It is another host's to report, and keeps its slot until then.
    Await {
        host_is_silent: bool,
    },
}

pub fn judge(
    run: &OpenRun,
    heard: &Heard,
    here: Here,
    trace: impl FnOnce() -> Trace,
    now: Time,
) -> Verdict {
    let lost = |ended, reason| {
        Verdict::Over(Ending::new(Outcome::Lost, run.started, ended).because(reason))
    };
    if let Some(ending) = heard.ending.clone() {
        return Verdict::Over(ending);
    }
    if run.host != here.host {
        return match heard {
            Heard { host_is_silent: true, has_expired: true, .. } => {
                lost(now, "its host was silent until its timeout had passed")
            }
            _ => Verdict::Await { host_is_silent: heard.host_is_silent },
        };
    }
    match trace() {
        Trace::Ended(ending) => Verdict::Over(ending),
        // A journal is not synced, so after a reboot it proves nothing but that the run is over.
        _ if run.boot != here.boot => lost(run.started, "the host restarted while it ran"),
        Trace::Forgotten => lost(run.started, "the state folder has no record of it any more"),
        Trace::Journal => Verdict::Attend,
        Trace::None => Verdict::Begin,
    }
}
