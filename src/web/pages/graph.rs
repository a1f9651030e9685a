//! A window's steps as a graph: each stands to the right of its parents.

use std::collections::HashMap;

use maud::{Markup, html};

use super::parts::{job_link, run_link, step_sign};
use crate::log::printable;
use crate::report::pipeline::StepReport;

/// In pixels.
const BOX: (usize, usize) = (148, 44);
const CELL: (usize, usize) = (188, 58);
const LONGEST_NAME: usize = 19;

/// Parents come before their steps.
pub(super) fn graph(steps: &[StepReport]) -> Markup {
    let (mut places, mut column_heights) = (HashMap::<&str, (usize, usize)>::new(), Vec::new());
    for step in steps {
        let parents = step.after.iter().filter_map(|name| places.get(&**name));
        let column = parents.map(|(column, _)| column + 1).max().unwrap_or(0);
        column_heights.resize(column_heights.len().max(column + 1), 0);
        places.insert(&step.job, (column, column_heights[column]));
        column_heights[column] += 1;
    }
    let corner =
        |name: &str| places.get(name).map(|(column, row)| (column * CELL.0 + 1, row * CELL.1 + 1));
    let width = column_heights.len().saturating_sub(1) * CELL.0 + BOX.0 + 2;
    let height = column_heights.iter().max().map_or(0, |rows| rows * CELL.1);
    html! {
        div #graph .sideways tabindex="0" role="region" aria-label="The steps as a graph" {
            // The table below says the same to a keyboard and a screen reader.
            svg.graph width=(width) height=(height) aria-hidden="true" {
                @for step in steps {
                    @for (from, to) in step.after.iter().filter_map(|parent| corner(parent).zip(corner(&step.job))) { (edge(from, to)) }
                }
                @for step in steps { @if let Some(corner) = corner(&step.job) { (node(step, corner)) } }
            }
        }
    }
}

/// One that passes a column dips below the boxes there.
fn edge(from: (usize, usize), to: (usize, usize)) -> Markup {
    let ((left, top), (right, bottom)) =
        ((from.0 + BOX.0, from.1 + BOX.1 / 2), (to.0, to.1 + BOX.1 / 2));
    let (bend, gap) = (CELL.0 - BOX.0, from.1 + usize::midpoint(BOX.1, CELL.1));
    let curve = |(x, y): (usize, usize), end: usize| {
        format!("C{0} {y} {0} {end} {1} {end}", x + bend / 2, x + bend)
    };
    let path = if right - left == bend {
        curve((left, top), bottom)
    } else {
        format!(
            "{}H{}{}",
            curve((left, top), gap),
            right - bend,
            curve((right - bend, gap), bottom)
        )
    };
    html! { path d={ "M" (left) " " (top) (path) } {} }
}

fn node(step: &StepReport, (x, y): (usize, usize)) -> Markup {
    let (name, (tone, sign)) = (printable(&step.job), step_sign(step.outcome));
    let short = name
        .char_indices()
        .nth(LONGEST_NAME)
        .map_or(name.to_string(), |(end, _)| format!("{}…", &name[..end]));
    html! {
        a.(tone) href=(step.run.map_or_else(|| job_link(&step.job), run_link)) tabindex="-1" {
            title { (name) }
            rect x=(x) y=(y) width=(BOX.0) height=(BOX.1) rx="8" {}
            text.name x=(x + 10) y=(y + 18) { (short) }
            text.state x=(x + 10) y=(y + 35) { (sign) " " (step.outcome.words().replace('_', " ")) }
        }
    }
}
