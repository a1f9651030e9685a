use super::{CliError, GlobalOptions, Result, print};
use crate::report::health::health;
use crate::report::{Snapshot, with_store};
use crate::{host, runtime};

pub(super) fn run(context: &GlobalOptions) -> Result {
    let settings = context.in_force_here()?;
    settings.check_database()?;
    let snapshot =
        with_store(&settings, async |store| Snapshot::take(&settings, store, host::now()).await);
    let report = health(&settings, runtime::block_on(snapshot), host::now());
    context.show(&report, |report| match &report.problems[..] {
        [] => print::line("healthy"),
        problems => problems.iter().try_for_each(print::line),
    })?;
    if report.healthy { Ok(()) } else { Err(CliError::Shown) }
}
