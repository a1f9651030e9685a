use serde_json::json;

use super::{CliError, GlobalOptions, Result, print};
use crate::host;
use crate::web::{HostTokens, last_address};

#[derive(clap::Args)]
pub(super) struct WebArgs {
    /// Use the token that can change nothing
    #[arg(long)]
    read_only: bool,
    /// Print the token alone, as for Prometheus or curl
    #[arg(long)]
    token: bool,
}

pub(super) fn run(context: &GlobalOptions, args: &WebArgs) -> Result {
    let settings = context.in_force_offline()?;
    let web = settings.web.as_ref().ok_or_else(|| {
        "the web page is off: add [web] with listen = \"127.0.0.1:8138\" to the configuration, \
         then start or reload the daemon"
            .to_owned()
    })?;
    let folder = settings.folder();
    let tokens = HostTokens::read(&folder).map_err(CliError::Failed)?;
    let token = if args.read_only { &tokens.read_only } else { &tokens.admin };

    // Port 0 leaves the choice to the kernel.
    let address = last_address(&folder).filter(|_| web.listen.port() == 0).unwrap_or(web.listen);
    let url = if let Some(url) = web.url_of(&host::name()) {
        url
    } else if address.ip().is_unspecified() {
        format!("http://{}:{}", host::name(), address.port())
    } else {
        format!("http://{address}")
    };
    let link = format!("{url}/sign-in?token={token}");
    if !folder.has_live_node() {
        print::note("No daemon is running, so nothing answers there yet.");
    }
    context.show(&json!({ "url": url, "token": token, "link": link }), |_| {
        print::line(if args.token { token } else { &link })
    })
}
