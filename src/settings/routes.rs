//! `[[route]]`: rules that move a job from the instance that it asks for.

use std::ops::RangeInclusive;

use super::source::SourceSpan;
use super::table::TableReader;
use super::values;
use crate::model::{InstanceId, Job};
use crate::schedule::ScheduleClass;

#[derive(Debug)]
pub(super) struct RoutingRule {
    ids: Vec<RangeInclusive<u32>>,
    class: Option<ScheduleClass>,
    from: Option<Vec<RangeInclusive<u32>>>,
    pub to: InstanceId,
    pub place: SourceSpan,
}

impl RoutingRule {
    pub fn read(mut table: TableReader) -> Option<Self> {
        let ids = table.require("ids", values::ranges);
        let class = table.get("kind", values::choice);
        let from = table.get("from", values::ranges);
        let to = table.require("to", values::instance);
        let place = table.place_of("to");
        table.finish();
        Some(Self { ids: ids?, class, from, to: to?, place })
    }

    pub fn matches(&self, job: &Job) -> bool {
        let within =
            |ranges: &[RangeInclusive<u32>], number| ranges.iter().any(|r| r.contains(&number));
        job.id.is_some_and(|id| within(&self.ids, id))
            && self.class.is_none_or(|class| job.schedule.class() == Some(class))
            && self.from.as_ref().is_none_or(|from| within(from, job.instance.number().into()))
    }
}
