use super::*;
use crate::model::{Concurrency, Database, Instance, RunId};
use crate::schedule::Standby;
use crate::store::{InstanceAccess, Registration, TakeRequest};
use crate::time::Zone;

fn identity(name: &str) -> NodeIdentity {
    NodeIdentity {
        id: name.into(),
        node: name.into(),
        host: name.into(),
        boot: name.into(),
        config_digest: String::new(),
        heartbeat: Duration::hours(1),
        in_cluster: true,
    }
}

#[tokio::test]
async fn a_heartbeat_that_comes_after_letting_go_keeps_no_other_host_out() -> Result<()> {
    let place = tempfile::tempdir().unwrap();
    let store = Store::new(Database::Sqlite(place.path().join("lancio.db")), "default");
    let (a, b, id, now) = (identity("a"), identity("b"), InstanceId::default(), Time::UNIX_EPOCH);
    let standby = Standby::never(Zone::UTC);
    let instance = Instance { id, name: None, concurrency: Concurrency::Unlimited, standby };
    let registration = Registration {
        definitions: &<_>::default(),
        stored_revision: 0,
        standby: &Standby::never(Zone::UTC),
        jobs: &[],
        instances: vec![&instance],
        zone: &Zone::UTC,
        heartbeat: a.heartbeat,
        named: Vec::new(),
    };
    let request = TakeRequest {
        instance: id,
        only_to_borrow: false,
        is_silent: &|_| true,
        highest_run: RunId(0),
        known_commits: 0,
    };
    store.enrol(&a, "", &[], |_| false).await?;
    store.register(&registration, &a, now).await?;
    for node in [&a, &b] {
        store.enrol(node, "", &[], |_| false).await?;
        store.renew(node, Duration::hours(1), &[id].into()).await?;
    }
    assert!(store.take(&request, &a, now).await?.access == InstanceAccess::Holder);

    store.release_instances(&a, &[(id, 0)]).await?;
    store.heartbeat(&[(id, 0)], &a, now, Duration::zero()).await?;
    assert!(store.take(&request, &b, now).await?.access == InstanceAccess::Holder);
    Ok(())
}
