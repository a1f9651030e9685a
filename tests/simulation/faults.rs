//! What goes wrong, and how it all comes right again.

use std::fmt::Write;
use std::sync::Arc;

use crate::model::{CommandText, PendingCommand};
use crate::settings::Settings;
use crate::time::{Duration, Time, Zone};
use fastrand::Rng;

use super::daemon::Daemon;
use super::file;
use super::world::{Site, World, seconds};

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillDaemon,
    KillKeeper,
    KillBoth,
    CutPower,
    StopCleanly,
    Pause,
    Partition,
    FlakyNetwork,
    StoreOutage,
    SetClock,
    /// On one host. The others have it once they reload.
    EditFile,
    Reload,
    Command,
    Prune,
}

const FAULTS: [Fault; 15] = [
    Fault::KillDaemon,
    Fault::KillKeeper,
    Fault::KillBoth,
    Fault::CutPower,
    Fault::StopCleanly,
    Fault::Pause,
    Fault::Partition,
    Fault::FlakyNetwork,
    Fault::StoreOutage,
    Fault::SetClock,
    Fault::EditFile,
    Fault::Reload,
    Fault::Command,
    Fault::Command,
    Fault::Prune,
];

impl World {
    /// Likeliest on a host that is between a decision and its effects.
    pub fn perhaps_a_fault(&mut self) {
        for site in 0..self.sites.len() {
            let Site { daemon, paused_until, .. } = &self.sites[site];
            let is_delicate =
                *paused_until <= self.now && daemon.as_ref().is_some_and(Daemon::is_mid_commit);
            if self.dice.u8(..if is_delicate { 4 } else { 60 }) == 0 {
                let fault = self.dice.choice(FAULTS).unwrap();
                self.inject(fault, site);
            }
        }
    }

    fn inject(&mut self, fault: Fault, site: usize) {
        let (site, dice) = (&mut self.sites[site], &mut self.dice);
        let lasts = if dice.bool() { seconds(dice, 0..5) } else { seconds(dice, 5..30) };
        let until = self.now + lasts;
        self.faults.push(format!("{} {fault:?} on {}, for {lasts}", self.now, site.host.name));
        match fault {
            Fault::KillDaemon => site.kill_daemon(until),
            Fault::KillKeeper => site.host.kill_keeper(),
            Fault::KillBoth => {
                site.kill_daemon(until);
                site.host.kill_keeper();
            }
            Fault::CutPower => {
                site.kill_daemon(until);
                site.host.lose_power(dice);
            }
            Fault::StopCleanly => {
                site.daemon.iter_mut().for_each(|daemon| daemon.node.is_draining = true);
                site.down_until = until;
            }
            Fault::Pause => site.paused_until = until,
            Fault::Partition => site.cut_until = until,
            Fault::FlakyNetwork => site.flaky_until = until + lasts,
            Fault::StoreOutage => self.store_away_until = self.now + lasts / 2,
            Fault::SetClock => site.skew = Duration::milliseconds(dice.i64(-60_000..60_000)),
            Fault::EditFile => {
                let before = self.file.clone();
                self.file = file::edited(&before, dice);
                self.is_rescheduled |=
                    before.jobs.iter().zip(&self.file.jobs).any(|(a, b)| a.schedule != b.schedule);
                site.reload(&self.file);
            }
            Fault::Reload => site.reload(&self.file),
            Fault::Prune => self.store.prune(&site.file.pipelines),
            Fault::Command => {
                let text = any_command(&self.file, self.now, dice);
                write!(self.faults.last_mut().unwrap(), ": {text:?}").unwrap();
                let id = i64::try_from(self.faults.len()).unwrap();
                self.store.pending.insert(
                    id,
                    PendingCommand {
                        id,
                        text,
                        issued_by: None,
                        given_by: None,
                        is_an_hour_old: false,
                    },
                );
            }
        }
    }

    /// One host may stay dead, if none of its runs would then need an operator's `release`.
    pub fn heal(&mut self) {
        self.land_commits(Time::MAX_UTC);
        self.store_away_until = self.now;
        for site in &mut self.sites {
            (site.down_until, site.paused_until) = (self.now, self.now);
            (site.cut_until, site.flaky_until) = (self.now, self.now);
            site.skew = Duration::zero();
            site.reload(&self.file);

            let mut runs = self.store.open.values().filter(|row| row.run.host == site.host.name);
            if site.host.name == "b" && self.dice.bool() && runs.all(|row| row.expires.is_some()) {
                site.kill_daemon(Time::MAX_UTC);
                site.host.lose_power(&mut self.dice);
                site.host.results.clear();
            }
        }
    }
}

fn any_command(file: &Settings, now: Time, dice: &mut Rng) -> CommandText {
    let job = dice.choice(&file.jobs).unwrap().name.clone();
    let past = Zone::UTC.rfc3339(now - seconds(dice, 0..120));
    let (command, argument) = match dice.u8(..11) {
        0 => ("export-all", None),
        1 => ("trigger", Some(format!("for {past}"))),
        2 => (
            "backfill",
            Some(format!("from {past}, to 2100-01-01{}", if dice.bool() { ", redo" } else { "" })),
        ),
        3 => ("trigger", Some("only".into())),
        4 => ("pause", Some(format!("for {}s", dice.u8(1..40)))),
        5 => ("resume", None),
        6 => ("cancel", None),
        _ => ("trigger", None),
    };
    let params = (command == "trigger" && dice.u8(..4) == 0)
        .then(|| format!(r#"{{"shop": {}}}"#, dice.u8(..3)));
    CommandText { params, ..CommandText::new(command, Some(job), argument) }
}

impl Site {
    fn kill_daemon(&mut self, until: Time) {
        (self.daemon, self.down_until) = (None, until);
    }

    fn reload(&mut self, file: &Arc<Settings>) {
        self.file = file.clone();
        self.daemon.iter_mut().for_each(|daemon| daemon.next_settings = Some(file.clone()));
    }
}
