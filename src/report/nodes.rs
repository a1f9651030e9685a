//! The `lancio run` processes, and which instances each has.

use schemars::JsonSchema;
use serde::Serialize;

use super::{AbsenceReason, LocalTime, Snapshot};
use crate::model::InstanceId;
use crate::store::{InstanceRow, NodeRow};
use crate::time::Zone;

#[derive(Serialize, JsonSchema)]
pub struct NodeStatus {
    pub name: String,
    pub pid: u32,
    pub version: String,
    pub heartbeat: LocalTime,
    pub state: NodeState,
    pub instances: Vec<InstanceId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NodeState {
    Alive,
    Lost,
}

pub fn nodes(snapshot: &Snapshot, zone: &Zone) -> Vec<NodeStatus> {
    let state = |is_alive| if is_alive { NodeState::Alive } else { NodeState::Lost };
    let member = |NodeRow { lease, name, pid, version, renewed }: &NodeRow| {
        let held = snapshot
            .instances
            .values()
            .filter(|row| row.holder.as_ref() == Some(&lease.node) && !row.stopped);
        NodeStatus {
            name: name.clone(),
            pid: *pid,
            version: version.clone(),
            heartbeat: LocalTime::new(zone, *renewed),
            state: state(lease.until > snapshot.cluster.now),
            instances: held.map(|row| row.id).collect(),
        }
    };
    let mut nodes: Vec<_> = snapshot.cluster.nodes.iter().map(member).collect();

    // Outside a cluster, a node shows only in the instances that it has taken.
    for row in snapshot.instances.values().filter(|row| row.is_held && row.holder.is_none()) {
        let InstanceRow {
            id,
            node: Some(name),
            pid: Some(pid),
            version: Some(version),
            heartbeat: Some(beat),
            ..
        } = row
        else {
            continue;
        };
        let absence = snapshot.absences.get(id);
        if matches!(absence, Some(AbsenceReason::Stopped | AbsenceReason::NoDaemon))
            || !snapshot.lanes.iter().any(|lane| lane.instance().id == *id)
        {
            continue;
        }
        match nodes.iter_mut().find(|node| (&node.name, &node.pid) == (name, pid)) {
            Some(node) => node.instances.push(*id),
            None => nodes.push(NodeStatus {
                name: name.clone(),
                pid: *pid,
                version: version.clone(),
                heartbeat: LocalTime::new(zone, *beat),
                state: state(matches!(absence, None | Some(AbsenceReason::Draining))),
                instances: vec![*id],
            }),
        }
    }
    nodes
}
