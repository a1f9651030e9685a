//! The hosts, the store and the true time, and one tick of them all.

use std::ops::Range;
use std::sync::Arc;

use crate::settings::Settings;
use crate::time::{Duration, Time};
use fastrand::Rng;

use super::daemon::Daemon;
use super::host::Host;
use super::network::{Late, Link, Quality};
use super::store::Store;
use super::witness::Witness;
use super::{audit, file, pipelines};

pub const BEGINNING: Time = Time::from_timestamp(1_800_000_000, 0).unwrap();
pub const TICK: Duration = Duration::milliseconds(500);
const STORM: Duration = Duration::minutes(4);
/// Enough to wait out a clock that ran ahead, and to run all that is owed.
const CALM: Duration = Duration::minutes(6);

pub struct World {
    pub now: Time,
    pub dice: Rng,
    pub sites: Vec<Site>,
    pub store: Store,
    pub store_away_until: Time,
    pub late: Vec<Late>,
    /// The newest, which not every host has yet.
    pub file: Arc<Settings>,
    pub is_rescheduled: bool,
    pub faults: Vec<String>,
    pub witness: Witness,
}

/// A host, its daemon, and what is wrong with them until when.
pub struct Site {
    pub host: Host,
    pub file: Arc<Settings>,
    pub daemon: Option<Daemon>,
    pub skew: Duration,
    pub down_until: Time,
    pub paused_until: Time,
    pub cut_until: Time,
    pub flaky_until: Time,
}

pub fn seconds(dice: &mut Rng, range: Range<i64>) -> Duration {
    Duration::seconds(dice.i64(range))
}

impl World {
    pub fn new(seed: u64, blank: &Settings) -> Self {
        let mut dice = Rng::with_seed(seed);
        let hosts = dice.usize(1..=4);
        let file = file::first(blank, hosts, &mut dice);
        let site = |name: &&str| Site {
            host: Host { name: (*name).to_owned(), ..Host::default() },
            file: file.clone(),
            daemon: None,
            skew: Duration::zero(),
            down_until: BEGINNING,
            paused_until: BEGINNING,
            cut_until: BEGINNING,
            flaky_until: BEGINNING,
        };
        Self {
            now: BEGINNING,
            sites: ["a", "b", "c", "d"][..hosts].iter().map(site).collect(),
            dice,
            store: Store::default(),
            store_away_until: BEGINNING,
            late: Vec::new(),
            file,
            is_rescheduled: false,
            faults: Vec::new(),
            witness: Witness::default(),
        }
    }

    pub fn play(&mut self) {
        while self.now < BEGINNING + STORM {
            self.tick(false);
            self.perhaps_a_fault();
        }
        self.heal();
        while self.now < BEGINNING + STORM + CALM {
            self.tick(true);
        }
        audit::conclude(self);
    }

    fn tick(&mut self, is_calm: bool) {
        self.now += TICK;
        self.store.now = self.now;
        for site in &mut self.sites {
            site.host.clock = self.now + site.skew;
            site.host.tick(is_calm, &mut self.dice);
        }
        let hosts: Vec<_> = self.sites.iter().map(|site| &site.host).collect();
        self.witness.look(&hosts, &self.file, &self.store);

        self.land_commits(self.now);
        self.dice.shuffle(&mut self.sites);
        for site in &mut self.sites {
            let quality = site.quality(self.now, self.store_away_until);
            let (store, late, dice) = (&mut self.store, &mut self.late, &mut self.dice);
            site.run_daemon(self.now, &mut Link { quality, store, late, dice });
        }
        if let [Site { daemon: Some(daemon), host, .. }] = &self.sites[..]
            && daemon.is_at_rest(host, &self.store)
        {
            pipelines::assert_each_end_is_heard(&self.store, Time::MAX_UTC);
        }
    }

    pub fn land_commits(&mut self, until: Time) {
        for late in self.late.extract_if(.., |late| late.lands <= until) {
            (late.work)(&mut self.store);
        }
    }
}

impl Site {
    fn quality(&self, now: Time, store_away_until: Time) -> Quality {
        if now < self.cut_until.max(store_away_until) {
            Quality::Cut
        } else if now < self.flaky_until {
            Quality::Flaky
        } else {
            Quality::Sound
        }
    }

    /// One that has exited or died is started again, as by an init system.
    fn run_daemon(&mut self, now: Time, link: &mut Link) {
        if self.daemon.is_none() && now >= self.down_until {
            let id = format!("{:08x}@{}", link.dice.u32(..), self.host.name);
            (self.daemon, self.paused_until) =
                (Some(Daemon::new(id, &self.host, self.file.clone())), now);
        }
        if now >= self.paused_until {
            self.daemon.take_if(|daemon| daemon.tick(&mut self.host, link));
        }
    }
}
