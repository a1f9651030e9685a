//! What to do about a run that the store calls open. It goes by evidence, never by age alone.

use crate::model::{Ending, OpenRun, Outcome, RemoteEvidence};
use crate::time::Time;

/// What the state folder has about a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LocalEvidence {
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
pub struct LocalHost<'a> {
    pub host: &'a str,
    pub boot: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recovery {
    Over(Ending),
    /// It may still be going, so it is followed through its journal.
    Follow,
    /// It provably never began, so it can be begun now.
    Begin,
    /// It is another host's to report, and keeps its slot until then.
    Await {
        host_is_silent: bool,
    },
}

/// `local` is called only for a run of this host.
pub fn judge(
    run: &OpenRun,
    remote: &RemoteEvidence,
    here: LocalHost,
    local: impl FnOnce() -> LocalEvidence,
    now: Time,
) -> Recovery {
    let lost = |ended, reason| {
        Recovery::Over(Ending::new(Outcome::Lost, run.started, ended).because(reason))
    };
    if let Some(ending) = remote.ending.clone() {
        return Recovery::Over(ending);
    }
    if run.host != here.host {
        return match remote {
            RemoteEvidence { host_is_silent: true, has_expired: true, .. } => {
                lost(now, "its host was silent until its timeout had passed")
            }
            _ => Recovery::Await { host_is_silent: remote.host_is_silent },
        };
    }
    match local() {
        LocalEvidence::Ended(ending) => Recovery::Over(ending),
        // A journal is not synced, so after a reboot it proves nothing but that the run is over.
        _ if run.boot != here.boot => lost(run.started, "the host restarted while it ran"),
        LocalEvidence::Forgotten => {
            lost(run.started, "the state folder has no record of it any more")
        }
        LocalEvidence::Journal => Recovery::Follow,
        LocalEvidence::None => Recovery::Begin,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Duration;

    const HERE: LocalHost = LocalHost { host: "here", boot: "this boot" };
    const STARTED: Time = Time::UNIX_EPOCH;

    fn years_later() -> Time {
        STARTED + Duration::days(1000)
    }

    fn failure() -> Ending {
        Ending::new(Outcome::Failed, STARTED, STARTED + Duration::seconds(5))
    }

    fn of_this_host(boot: &str, local: LocalEvidence) -> Recovery {
        let run = OpenRun { host: HERE.host.into(), boot: boot.into(), ..OpenRun::example(1) };
        // Neither counts where there is a state folder to go by.
        let remote = RemoteEvidence { ending: None, host_is_silent: true, has_expired: true };
        judge(&run, &remote, HERE, || local, years_later())
    }

    fn of_another_host(remote: &RemoteEvidence) -> Recovery {
        let local = || panic!("this folder knows nothing of another host's run");
        judge(&OpenRun::example(1), remote, HERE, local, years_later())
    }

    fn lost_at(recovery: &Recovery) -> Option<Time> {
        match recovery {
            Recovery::Over(Ending { outcome: Outcome::Lost, ended, .. }) => Some(*ended),
            _ => None,
        }
    }

    #[test]
    fn within_one_boot_the_folder_decides_however_old_the_run() {
        assert_eq!(of_this_host(HERE.boot, LocalEvidence::None), Recovery::Begin);
        assert_eq!(of_this_host(HERE.boot, LocalEvidence::Journal), Recovery::Follow);
        assert_eq!(
            of_this_host(HERE.boot, LocalEvidence::Ended(failure())),
            Recovery::Over(failure())
        );
        assert_eq!(lost_at(&of_this_host(HERE.boot, LocalEvidence::Forgotten)), Some(STARTED));
    }

    #[test]
    fn after_a_reboot_a_run_is_lost_unless_its_end_was_written() {
        for local in [LocalEvidence::None, LocalEvidence::Journal, LocalEvidence::Forgotten] {
            assert_eq!(lost_at(&of_this_host("an earlier boot", local)), Some(STARTED));
        }
        let written = of_this_host("an earlier boot", LocalEvidence::Ended(failure()));
        assert_eq!(written, Recovery::Over(failure()));
    }

    #[test]
    fn another_hosts_run_is_given_up_only_if_that_host_is_silent_past_the_timeout() {
        let recovery = |host_is_silent, has_expired| {
            of_another_host(&RemoteEvidence { ending: None, host_is_silent, has_expired })
        };
        assert_eq!(recovery(false, false), Recovery::Await { host_is_silent: false });
        assert_eq!(recovery(false, true), Recovery::Await { host_is_silent: false });
        assert_eq!(recovery(true, false), Recovery::Await { host_is_silent: true });
        assert_eq!(lost_at(&recovery(true, true)), Some(years_later()));
    }

    #[test]
    fn a_reported_end_counts_even_if_its_host_has_gone_silent_since() {
        let remote =
            RemoteEvidence { ending: Some(failure()), host_is_silent: true, has_expired: true };
        assert_eq!(of_another_host(&remote), Recovery::Over(failure()));
    }
}
