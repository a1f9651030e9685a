//! The pipelines, and one of them: its steps for a window, and a grid of windows by steps.

use std::collections::{HashMap, HashSet};

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::{Markup, html};

use super::forms::{FormFields, filters, hidden, parameter_field, parameter_name};
use super::graph::graph;
use super::layout::NavigationTab;
use super::parts::{self, badge, job_name, link, pager, run_link, sentence, step_state, values};
use super::request::PageRequest;
use crate::log::{counted, printable};
use crate::model::{NamedValues, Role, WindowTime, resolve_params};
use crate::pipeline::GraphJob;
use crate::report::LocalTime;
use crate::report::pipeline::{self as report, StepReport, WindowOutcome, WindowReport};
use crate::time::TICK;
use crate::web::HttpError;
use crate::web::snapshot::SiteSnapshot;

const MOST_WINDOWS_SHOWN: usize = 14;
/// A pipeline of many steps shows fewer windows.
const MOST_CELLS_SHOWN: usize = 1000;
const MOST_PIPELINES_LISTED: usize = 200;

pub(in crate::web) async fn pipelines(page: PageRequest) -> HttpResponse {
    let content = async |snapshot: &SiteSnapshot| {
        let statuses = snapshot.reports()?.status.jobs.iter();
        let troubled: HashSet<_> =
            statuses.filter(|it| it.needs_attention()).map(|it| &*it.name).collect();
        let mut all: Vec<_> = report::pipelines(&snapshot.settings().pipelines)
            .into_iter()
            .filter(|jobs| jobs.iter().all(|it| page.grant().covers(it.job())))
            .map(|jobs| (jobs.iter().filter(|it| troubled.contains(it.name())).count(), jobs))
            .collect();
        all.sort_by_key(|(failing, _)| *failing == 0);
        let remark = match all.len() {
            0 => "There is no pipeline. A job with the key “after” makes one.".into(),
            count if count > MOST_PIPELINES_LISTED => {
                format!("Of {count} pipelines. Each job’s page leads to its own.")
            }
            count => counted(count, "pipeline"),
        };
        Ok(html! {
            h1 { "Pipelines" }
            section #pipelines .card.flush aria-label="Pipelines" {
                @if !all.is_empty() {
                    table {
                        thead { tr { th { "From" } th { "To" } th.figure.wide { "Jobs" } th { "State" } } }
                        tbody {
                            @for (failing, jobs) in all.iter().take(MOST_PIPELINES_LISTED) {
                                @let [first, last] = [jobs.first(), jobs.last()].map(|job| job.map_or("", |it| it.name()));
                                tr {
                                    td { a.name href=(link("/pipeline", &[("job", last)])) { (printable(first)) } }
                                    td { (printable(last)) }
                                    td.figure.wide { (jobs.len()) }
                                    td { @if *failing > 0 { (badge("bad", '✕', &format!("{} attention", if *failing == 1 { "1 job needs".into() } else { format!("{failing} jobs need") }))) } @else { (badge("good", '✓', "all well")) } }
                                }
                            }
                        }
                    }
                }
                (pager("Count", &remark, &[]))
            }
        })
    };
    page.show(NavigationTab::Pipelines, "Pipelines", content).await
}

/// One pipeline, with one set of values.
struct PipelineView<'a> {
    page: &'a PageRequest,
    snapshot: &'a SiteSnapshot,
    job: GraphJob<'a>,
    given: NamedValues,
}

pub(in crate::web) async fn pipeline(
    page: PageRequest,
    Query(query): Query<FormFields>,
) -> HttpResponse {
    let name = query.exact("job");
    let content = async |snapshot: &SiteSnapshot| {
        snapshot.job(name, page.grant())?;
        if !snapshot.permission(page.grant()).covers_pipeline_of(name) {
            return Err(HttpError::forbidden("this token is not for all of this job's pipeline"));
        }
        let (settings, now) = (snapshot.settings(), snapshot.now);
        let graph = settings.graph_with(&[name.into()]);
        let job = graph
            .get(name)
            .ok_or_else(|| HttpError::not_found(settings.no_such_job(name, false)))?;
        let given = query
            .params()
            .filter(|it| !it.1.is_empty())
            .map(|(name, text)| (name.into(), text.into()));
        let view = PipelineView { page: &page, snapshot, job, given: given.collect() };
        let time = Some(query.get("for"))
            .filter(|it| !it.is_empty())
            .map(str::parse::<WindowTime>)
            .transpose();
        let chosen = time.and_then(|time| {
            Ok((time, resolve_params(job.job(), graph.params_of(job.job()), &view.given)?.0))
        });
        let windows = match chosen {
            Ok((time, values)) => {
                let report = report::pipeline(
                    page.site.store_for_searches(),
                    job,
                    &values,
                    time.map_or(now, |it| it.end(&job.root().job().zone).min(now)),
                    view.windows_shown(),
                    &settings.zone,
                    now,
                );
                Ok(Box::pin(report).await?.windows)
            }
            Err(cause) => Err(cause),
        };
        let fields = html! {
            (hidden("job", name))
            label { "Window" input.time name="for" value=(query.get("for")) placeholder="A date or time"; }
            @for it in graph.params_of(job.job()) { (parameter_field(it, view.given.get(&it.name).map(String::as_str))) }
        };
        Ok(html! {
            h1 { "Pipeline of " (job_name(name)) }
            (filters("/pipeline", &fields))
            @match windows.as_deref() {
                Ok(windows @ [window, ..]) => { (view.window(window)) (view.grid(windows, !query.get("for").is_empty())) },
                Ok([]) => p.card { "It has no window yet." },
                Err(cause) => p.card role="alert" { (sentence(cause)) },
            }
            (view.backfill_progress()?)
            @if page.is_at_least(Role::Admin) && job.root().job().schedule.is_periodic() { (view.backfill_form()) }
        })
    };
    page.show(NavigationTab::Pipelines, name, content).await
}

impl PipelineView<'_> {
    fn windows_shown(&self) -> usize {
        (MOST_CELLS_SHOWN / self.job.pipeline().len()).clamp(1, MOST_WINDOWS_SHOWN)
    }

    fn window(&self, WindowReport { from, to, file, outcome, steps, .. }: &WindowReport) -> Markup {
        html! {
            section #window .card.flush {
                h2 {
                    @if let Some(file) = file { (printable(file)) ", at " } @else { "Window " }
                    @if let Some(from) = from { (self.clock(*from)) " to " } (self.clock(*to)) " " (window_outcome(*outcome))
                }
                (graph(steps))
                table.stacks {
                    thead { tr { th { "Step" } th { "Outcome" } th { "Note" } th.figure { "Action" } } }
                    tbody { @for step in steps { (self.step(step)) } }
                }
            }
        }
    }

    fn step(&self, step: &StepReport) -> Markup {
        let zone = &self.snapshot.settings().zone;
        let [time, until] = [step.trigger_time, step.current_until]
            .map(|it| it.map(|it| zone.rfc3339(it)).unwrap_or_default());
        let fields = [
            ("command", "trigger"),
            ("target", &step.job),
            ("argument.for", &time),
            ("current_until", &until),
        ];
        let again = self.with_values(&step.job, &fields, |fields| self.page.preview_link(fields));
        html! {
            tr {
                td { (job_name(&step.job)) @if !step.after.is_empty() { small { "after " (printable(&crate::log::some_of(&step.after, 5))) } } }
                td { (step_state(step.outcome)) @if let Some(run) = step.run { " " a href=(run_link(run)) { "run " (run) } } }
                td.prose { @if let Some(reason) = &step.reason { (sentence(reason)) } @else { (values(&step.outputs)) } }
                td.figure.whole {
                    @if self.page.is_at_least(Role::Operator) && !step.is_pending() {
                        a.button.primary[step.has_failed] href=(again) { @if step.has_failed { "Resume…" } @else { "Rerun…" } }
                    }
                }
            }
        }
    }

    fn grid(&self, windows: &[WindowReport], is_past: bool) -> Markup {
        let jobs = self.job.pipeline();
        let at = |time: &str| {
            let name = self.job.name();
            self.with_values(name, &[("job", name), ("for", time)], |fields| {
                link("/pipeline", fields)
            })
        };
        let older = windows
            .get(self.windows_shown() - 1)
            .map(|oldest| at(&(oldest.to.0 - TICK).to_rfc3339()));
        html! {
            section #grid .card.flush {
                h2 { "Windows" }
                div.sideways tabindex="0" role="region" aria-label="Windows by steps" {
                    table.grid {
                        thead { tr { th { "Window" } th { "Outcome" } @for job in &jobs { th { (printable(job.name())) } } } }
                        tbody {
                            @for window in windows {
                                tr {
                                    td { a href=(at(&window.to.0.to_rfc3339())) { (self.clock(window.to)) @if let Some(file) = &window.file { " " (printable(file)) } } }
                                    td { (window_outcome(window.outcome)) }
                                    @let steps: HashMap<_, _> = window.steps.iter().map(|it| (&*it.job, it)).collect();
                                    @for job in &jobs { td { @if let Some(step) = steps.get(job.name()) { (cell(step)) } } }
                                }
                            }
                        }
                    }
                }
                (pager("More windows", "", &[("← Latest", is_past.then(|| at(""))), ("Older →", older)]))
            }
        }
    }

    fn backfill_progress(&self) -> Result<Markup, HttpError> {
        let names: HashSet<_> = self.job.pipeline().into_iter().map(GraphJob::name).collect();
        let statuses =
            self.snapshot.reports()?.status.jobs.iter().filter(|it| names.contains(&*it.name));
        let furthest_behind = statuses.max_by_key(|it| it.backfill);
        Ok(html! { @if let Some(status) = furthest_behind { (self.page.backfill_card(status)) } })
    }

    fn backfill_form(&self) -> Markup {
        let roots = self.job.pipeline().into_iter().filter(|job| job.leader().is_none());
        let roots: Vec<_> =
            roots.filter(|it| it.job().schedule.is_periodic()).map(GraphJob::name).collect();
        let has_params = self.job.pipeline().iter().any(|it| !it.job().params.is_empty());
        html! {
            section #backfill .card {
                h2 { "Backfill" @if has_params { " " small { "with the default values" } } }
                form.change action="/preview" {
                    (hidden("command", "backfill")) (hidden("target", &serde_json::json!(roots).to_string())) (hidden("back", &self.page.address))
                    label { "From" input type="date" name="argument.from" required; }
                    label { "To" input type="date" name="argument.to" required; }
                    label.check { input type="checkbox" name="argument.redo"; "Redo what has succeeded" }
                    button { "Preview…" }
                }
            }
        }
    }

    /// Lends `make` the fields, with those of the given values that the job takes.
    fn with_values(
        &self,
        job: &str,
        fields: &[(&str, &str)],
        make: impl FnOnce(&[(&str, &str)]) -> String,
    ) -> String {
        let settings = self.snapshot.settings();
        let declared =
            settings.job(job).map(|job| settings.pipelines.params_of(job)).unwrap_or_default();
        let taken =
            self.given.iter().filter(|(name, _)| declared.iter().any(|it| it.name == **name));
        let params: Vec<_> = taken.map(|(name, value)| (parameter_name(name), value)).collect();
        make(
            &fields
                .iter()
                .copied()
                .chain(params.iter().map(|(name, value)| (&**name, value.as_str())))
                .collect::<Vec<_>>(),
        )
    }

    fn clock(&self, LocalTime(time): LocalTime) -> Markup {
        self.snapshot.date_and_clock(time.to_utc())
    }
}

fn cell(step: &StepReport) -> Markup {
    let (tone, sign) = parts::step_sign(step.outcome);
    let (words, class) = (step.outcome.words(), format!("cell {tone}"));
    html! {
        @match step.run {
            Some(run) => a class=(class) href=(run_link(run)) title=(words) aria-label={ (words) ", run " (run) } { (sign) },
            None => span class=(class) role="img" title=(words) aria-label=(words) { (sign) },
        }
    }
}

fn window_outcome(outcome: WindowOutcome) -> Markup {
    let (tone, sign) = match outcome {
        WindowOutcome::Failed => ("bad", '✕'),
        WindowOutcome::Running => ("busy", '▸'),
        WindowOutcome::Succeeded => ("good", '✓'),
        WindowOutcome::Incomplete => ("warn", '!'),
        WindowOutcome::Skipped | WindowOutcome::None => ("calm", '–'),
    };
    badge(tone, sign, outcome.into())
}
