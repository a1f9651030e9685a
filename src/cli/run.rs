use super::{GlobalOptions, Result};
use crate::actors::{self, DaemonOptions};
use crate::host;
use crate::model::InstanceId;

#[derive(clap::Args)]
pub(super) struct RunArgs {
    /// Run only this instance; may be repeated [default: all]
    #[arg(long, value_name = "N")]
    instance: Vec<InstanceId>,
    /// As --instance, for those who come from AGLANCIO
    #[arg(value_name = "istanza_NN", value_parser = aglancio_instance)]
    named: Vec<InstanceId>,
    /// The name under which this process's runs are recorded [default: the host name]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
}

fn aglancio_instance(text: &str) -> std::result::Result<InstanceId, String> {
    let advice = "`run` starts the daemon. `lancio trigger JOB` runs a job now, and `run --instance 5` or `run istanza_05` one instance";
    text.to_lowercase().strip_prefix("istanza_").ok_or(advice)?.parse()
}

pub(super) fn run(context: &GlobalOptions, RunArgs { instance, named, node }: RunArgs) -> Result {
    let options = DaemonOptions {
        node: node.unwrap_or_else(host::name),
        only: instance.into_iter().chain(named).collect(),
        overrides: context.overrides(),
    };
    actors::run(options, || {
        let mut loaded = context.checked_settings()?;
        loaded.require_values()?;
        loaded.claim_folder(&context.overrides())?;
        Ok(loaded)
    })
}
