//! The nodes, and the instances that each runs.

use actix_web::HttpResponse;
use maud::{Markup, html};

use super::parts::{badge, instance_state, job_name};
use super::{NavigationTab, PageRequest};
use crate::log::printable;
use crate::report::nodes::NodeStatus;
use crate::report::status::{InstanceStatus, StatusReport};
use crate::web::snapshot::SiteSnapshot;

const MOST_RUNNING_NAMED: usize = 3;

pub(in crate::web) async fn nodes(page_request: PageRequest) -> HttpResponse {
    let content = async |snapshot: &SiteSnapshot| {
        let StatusReport { nodes, instances, .. } = &snapshot.reports()?.status;
        let is_on_none =
            |it: &&InstanceStatus| nodes.iter().all(|node| !node.instances.contains(&it.id));
        let unattended: Vec<_> = instances.iter().filter(is_on_none).collect();
        Ok(html! {
            h1 { "Nodes" }
            div #nodes .stack data-live {
                @for node in nodes {
                    @let own: Vec<_> = instances.iter().filter(|it| node.instances.contains(&it.id)).collect();
                    (card(&heading(snapshot, node), &own))
                }
                @if !unattended.is_empty() { (card(&html! { h2 { "On no node" } }, &unattended)) }
            }
        })
    };
    page_request.show(NavigationTab::Nodes, "Nodes", content).await
}

fn heading(
    snapshot: &SiteSnapshot,
    NodeStatus { name, pid, version, heartbeat, state, .. }: &NodeStatus,
) -> Markup {
    let (tone, sign) = if *state == "alive" { ("good", '✓') } else { ("bad", '!') };
    html! {
        h2.grow { (printable(name)) " " (badge(tone, sign, state)) }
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

fn row(InstanceStatus { id, name, state, running, waiting, jobs, .. }: &InstanceStatus) -> Markup {
    html! {
        tr {
            td { a href={ "/jobs?instance=" (id) } { span.number { (id) } " " (printable(name.as_deref().unwrap_or_default())) } }
            td { (instance_state(*state)) }
            td.wide {
                @for job in running.iter().take(MOST_RUNNING_NAMED) { (job_name(job)) " " }
                @if running.len() > MOST_RUNNING_NAMED { "and " (running.len() - MOST_RUNNING_NAMED) " more" }
            }
            td.figure { (waiting) }
            td.figure { (jobs) }
        }
    }
}
