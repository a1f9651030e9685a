//! The nodes, the instances that each runs, and the pools that they share.

use actix_web::HttpResponse;
use maud::{Markup, html};

use super::layout::NavigationTab;
use super::parts::{badge, instance_state, job_name};
use super::request::PageRequest;
use crate::log::printable;
use crate::report::nodes::{NodeState, NodeStatus};
use crate::report::status::{InstanceStatus, PoolStatus, StatusReport};
use crate::web::snapshot::SiteSnapshot;

const MOST_RUNNING_NAMED: usize = 3;

pub(in crate::web) async fn nodes(page: PageRequest) -> HttpResponse {
    let content = async |snapshot: &SiteSnapshot| {
        let StatusReport { nodes, instances, pools, .. } = &snapshot.reports()?.status;
        let is_on_none =
            |it: &&InstanceStatus| nodes.iter().all(|node| !node.instances.contains(&it.id));
        let unattended: Vec<_> = instances.iter().filter(is_on_none).collect();
        Ok(html! {
            h1 { "Nodes" }
            div #nodes .stack {
                @for node in nodes {
                    @let own: Vec<_> = instances.iter().filter(|it| node.instances.contains(&it.id)).collect();
                    (card(&heading(snapshot, node), &own))
                }
                @if !unattended.is_empty() { (card(&html! { h2 { "On no node" } }, &unattended)) }
            }
            @if !pools.is_empty() { (pool_table(pools)) }
        })
    };
    page.show(NavigationTab::Nodes, "Nodes", content).await
}

fn heading(
    snapshot: &SiteSnapshot,
    NodeStatus { name, pid, version, heartbeat, state, .. }: &NodeStatus,
) -> Markup {
    let (tone, sign) = if *state == NodeState::Alive { ("good", '✓') } else { ("bad", '!') };
    html! {
        h2.grow { (printable(name)) " " (badge(tone, sign, &state.to_string())) }
        span.quiet { "pid " (pid) " · lancio " (printable(version)) " · heartbeat " (snapshot.distance(*heartbeat)) }
    }
}

fn card(heading: &Markup, instances: &[&InstanceStatus]) -> Markup {
    html! {
        section.card.flush {
            div.heading { (heading) }
            @if instances.is_empty() {
                p.pager.quiet { "It runs no instance at present." }
            } @else {
                table.even {
                    thead { tr { th { "Instance" } th { "State" } th.wide { "Running" } th.figure { "Waiting" } th.figure { "Jobs" } } }
                    tbody { @for instance in instances { (row(instance)) } }
                }
            }
        }
    }
}

fn pool_table(pools: &[PoolStatus]) -> Markup {
    html! {
        section #pools .card.flush {
            h2 { "Pools" }
            table.even {
                thead { tr { th { "Pool" } th { "Places taken" } th { "By" } } }
                tbody {
                    @for PoolStatus { name, size, taken, holders } in pools {
                        tr { td.name { (printable(name)) } td { (taken) " of " (size) } td { (some_jobs(holders)) } }
                    }
                }
            }
        }
    }
}

fn some_jobs(names: &[String]) -> Markup {
    html! {
        @for job in names.iter().take(MOST_RUNNING_NAMED) { (job_name(job)) " " }
        @if names.len() > MOST_RUNNING_NAMED { "and " (names.len() - MOST_RUNNING_NAMED) " more" }
    }
}

fn row(InstanceStatus { id, name, state, running, waiting, jobs, .. }: &InstanceStatus) -> Markup {
    html! {
        tr {
            td { a href={ "/jobs?instance=" (id) } { span.number { (id) } " " (printable(name.as_deref().unwrap_or_default())) } }
            td { (instance_state(*state)) }
            td.wide { (some_jobs(running)) }
            td.figure { (waiting) }
            td.figure { (jobs) }
        }
    }
}
