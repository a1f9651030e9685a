use serde_json::json;

use super::context::read_store;
use super::sending::{CommandList, send_all};
use super::{GlobalOptions, Result, print};
use crate::host;
use crate::model::CommandText;
use crate::report::Snapshot;

#[derive(clap::Args)]
pub(super) struct WatermarkArgs {
    /// The job's name
    job: String,
    /// Set it to this time
    #[arg(group = "change")]
    time: Option<String>,
    /// Move it back by so much, such as 2d
    #[arg(long, group = "change", value_name = "DURATION")]
    back: Option<String>,
    /// Remove it, so that the next run gets none
    #[arg(long, group = "change")]
    clear: bool,
}

pub(super) fn run(
    context: &GlobalOptions,
    WatermarkArgs { job, time, back, clear }: &WatermarkArgs,
) -> Result {
    let change = time
        .clone()
        .or(back.as_ref().map(|length| format!("back {length}")))
        .or(clear.then(|| "clear".into()));
    if change.is_some() {
        let text = CommandText::new("watermark", Some(job.clone()), change);
        text.parse()?;
        return send_all(context, &context.in_force_for_runs()?, CommandList::of(&text));
    }
    let (settings, now) = (context.in_force()?.settings, host::now());
    settings.job(job)?;
    let snapshot =
        read_store(&settings, async |store| Snapshot::take(&settings, store, now).await)?;
    let watermark = snapshot.find(job).and_then(|(lane, key)| lane.watermark(key, now));
    let watermark = watermark.map(|time| settings.zone.rfc3339(time));
    context.show(&json!({ "job": job, "watermark": watermark }), |_| match &watermark {
        Some(time) => print::line(time),
        None => {
            print::note(format_args!(
                "{job} has no watermark: its next run gets an empty LANCIO_LAST_SUCCESS."
            ));
            Ok(())
        }
    })
}
