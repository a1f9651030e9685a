//! Takes an instance: ends every earlier fence, and reads all that its lane starts from.

use super::cluster::lease_of;
use super::daemons::ENROLMENT;
use super::instances::{refuse_other_host, require_no_other_host};
use super::jobs::read_jobs;
use super::listing::JobSelection;
use super::run_ids::highest_run_id;
use super::session::Session;
use super::values::params;
use super::{GateState, NodeIdentity, Result, Store, StoreError, StoredJob};
use crate::lease::{self, TakeoverAnswer};
use crate::model::{InstanceEvent, InstanceId, LaneState, RunId};
use crate::time::Time;

/// The right to store an instance's next commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence {
    pub instance: InstanceId,
    /// Raised by whoever takes the instance, or changes what it decides by.
    pub epoch: i64,
    /// How many commits it has had.
    pub commits: u64,
}

/// What a node may do with an instance that it has read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstanceAccess {
    /// It runs the instance.
    Holder,
    /// It answers commands for it, until the holder takes it again.
    Borrower,
    /// Another node keeps it. This one only sees its own host's runs to their end.
    Observer,
    /// A report looks at it, and writes nothing.
    Reader,
}

pub struct TakeRequest<'a> {
    pub instance: InstanceId,
    pub only_to_borrow: bool,
    /// Whether this node has seen that one stop renewing its lease.
    pub is_silent: &'a dyn Fn(&str) -> bool,
    /// What the state folder knows: a database that has less has gone back in time.
    pub highest_run: RunId,
    pub known_commits: u64,
}

pub struct StoredInstance {
    pub fence: Fence,
    pub access: InstanceAccess,
    /// None if it cannot be read.
    pub lane: Option<LaneState>,
    /// Those of the latest commit, unless its node has said that it announced them.
    pub events: Vec<InstanceEvent>,
    pub gate: GateState,
    pub stopped: bool,
    pub jobs: Vec<StoredJob>,
    /// Runs that it started, and whose jobs have moved away since.
    pub slots_lent: usize,
}

impl Store {
    pub async fn take(
        &self,
        request: &TakeRequest<'_>,
        identity: &NodeIdentity,
        now: Time,
    ) -> Result<StoredInstance> {
        let (id, seen) = (request.instance, self.seen_revision());
        let check =
            async |session: &mut Session| check_access(session, request, identity, seen, now).await;
        let (access, mut epoch) = self.read(check).await??;
        if access != InstanceAccess::Observer {
            self.raise_epoch(id, epoch, access, identity, now).await?;
            epoch += 1;
        }
        // If the epoch has moved on by now, the first commit finds that out.
        self.read(async |session| {
            let select = "select commits, lane, events, stopped, switch_on, standby
                 from lancio_stored_instances join lancio_stored_companies using (company)
                 where company = $1 and id = $2";
            let row =
                session.query_one(select, params![id]).await?.ok_or(StoreError::Unregistered)?;
            Ok(StoredInstance {
                fence: Fence { instance: id, epoch, commits: row.get("commits")? },
                access,
                lane: row.json("lane").ok().map(Option::unwrap_or_default),
                events: row.json_or_default("events"),
                gate: GateState::read(&row)?,
                stopped: row.get("stopped")?,
                jobs: read_jobs(session, JobSelection::On(id)).await?,
                slots_lent: slots_lent(session, id).await?,
            })
        })
        .await
    }

    pub async fn slots_lent(&self, id: InstanceId) -> Result<usize> {
        self.read(async |session| slots_lent(session, id).await).await
    }

    async fn raise_epoch(
        &self,
        id: InstanceId,
        epoch: i64,
        access: InstanceAccess,
        identity: &NodeIdentity,
        now: Time,
    ) -> Result<()> {
        let mut transaction = self.transaction();
        let instance = "lancio_stored_instances where company = $1 and id = $2";
        if identity.in_cluster {
            transaction.exclude_first_release();
        } else {
            // Of two hosts that each mean to run the company alone, the later one must see the other.
            transaction.lock_company();
        }
        require_no_other_host(&mut transaction, identity, now);
        let skip_locked = transaction.dialect.skip_locked();
        let is_unchanged =
            format!("exists (select 1 from {instance} and epoch = $3 {skip_locked})");
        transaction.require(&is_unchanged, params![id, epoch]);
        transaction.raise_epochs_where("id = $2", params![id]);
        if access == InstanceAccess::Holder {
            let hold =
                "holder = $3, host = $4, node = $5, pid = $6, version = $7, config_digest = $8,
                 heartbeat = $9, alive_until = $10, heartbeat_every = $11";
            let NodeIdentity { host, node, config_digest: digest, heartbeat, .. } =
                identity.clone();
            let holder = identity.in_cluster.then(|| identity.id.clone());
            let (pid, version) = (std::process::id(), env!("CARGO_PKG_VERSION"));
            let until = identity.alive_until(now);
            let values =
                params![id, holder, host, node, pid, version, digest, now, until, heartbeat];
            transaction.update_instances(hold, "id = $2", values);
        }
        match self.submit(&transaction).await {
            Err(StoreError::Superseded) => Err(StoreError::Conflict(
                "its row in the database is locked, or another node keeps taking it".into(),
            )),
            result => result.map(drop),
        }
    }
}

/// What the node may do with the instance, and the present epoch. An inner error leaves the
/// connection open, where an outer one drops it.
async fn check_access(
    session: &mut Session,
    request: &TakeRequest<'_>,
    identity: &NodeIdentity,
    seen_revision: u64,
    now: Time,
) -> Result<Result<(InstanceAccess, i64)>> {
    let select = format!(
        "select epoch, holder, {} as now
         from lancio_stored_instances join lancio_stored_companies using (company)
         where company = $1 and id = $3 and exists ({ENROLMENT})
             and commits >= $4 and {} >= $5 and controls_revision >= $6",
        session.clock(),
        highest_run_id(session.dialect)
    );
    let TakeRequest { instance, known_commits, highest_run, .. } = *request;
    let values = params![&*identity.id, instance, known_commits, highest_run, seen_revision];
    let row = session.query_one(&select, values).await?.ok_or(StoreError::Unregistered)?;
    refuse_other_host(session, identity, now).await?;
    let access = if request.only_to_borrow {
        InstanceAccess::Borrower
    } else if identity.in_cluster {
        let holder = row.maybe::<String>("holder")?.unwrap_or_default();
        let (ours, theirs) =
            (lease_of(session, &identity.id).await?, lease_of(session, &holder).await?);
        match lease::claim(ours.as_ref(), theirs.as_ref(), request.is_silent, row.get("now")?) {
            TakeoverAnswer::Granted => InstanceAccess::Holder,
            TakeoverAnswer::Denied => InstanceAccess::Observer,
            TakeoverAnswer::AfterRenewal => {
                return Ok(Err(StoreError::Conflict("this node has not renewed its lease".into())));
            }
        }
    } else {
        InstanceAccess::Holder
    };
    Ok(Ok((access, row.get("epoch")?)))
}

async fn slots_lent(session: &mut Session, id: InstanceId) -> Result<usize> {
    let lent = "select 1 from lancio_stored_runs as runs join lancio_stored_jobs as jobs using (company, job)
         where company = $1 and outcome = 'running' and runs.instance = $2 and jobs.instance <> $2";
    Ok(session.query(lent, params![id]).await?.len())
}
