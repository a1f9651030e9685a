//! What a URL comes to, with its service, the variables and libpq's defaults.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::{User, geteuid};
use url::Url;

use super::files;
use crate::model::{PgKeywords, PgUrl, PgVariables};
use crate::store::deadline::DEADLINE;

/// Where Debian's libpq looks for a socket, and where PostgreSQL's own does.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];
/// For one of several servers, so that a dead one does not use up a lease.
const TIMEOUT_AMONG_SEVERAL: Duration = Duration::from_secs(3);

pub(super) struct PgParameters {
    pub keywords: PgKeywords,
    pub servers: Vec<PgServer>,
    pub home: PathBuf,
    user: String,
}

pub(super) struct PgServer {
    /// A name, an address, or the folder of a socket.
    pub host: String,
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl PgParameters {
    pub fn gather(url: &PgUrl, variables: Option<&PgVariables>) -> Result<Self, String> {
        let own = PgVariables::among(crate::host::variables());
        let variables = variables.unwrap_or(&own);
        let account = || User::from_uid(geteuid()).ok().flatten();
        let home = variables.get("HOME").map(PathBuf::from).or_else(|| Some(account()?.dir));
        let home = home.unwrap_or_else(|| "/".into());

        let mut keywords = url.keywords.clone();
        if let Some(name) = url.keywords.get("service").or(variables.get("PGSERVICE")) {
            keywords.complete(files::service(name, variables, &home)?);
        }
        // sqlx would add the two up.
        if keywords
            .as_written("options")
            .zip(own.get("PGOPTIONS"))
            .is_some_and(|(one, other)| one != other)
        {
            return Err(
                "`options` and the variable PGOPTIONS cannot both be set: leave one out".into()
            );
        }
        keywords.complete_from(variables)?;
        let user = keywords.get("user").map(str::to_owned).or_else(|| Some(account()?.name));
        let user = user.ok_or("this process's user has no name, so the URL must have a `user`")?;
        Ok(Self { servers: servers(&keywords)?, keywords, home, user })
    }

    /// Among several servers a standby is always passed over, since what it has may be out of date.
    pub fn needs_primary(&self) -> bool {
        self.servers.len() > 1
            || self.keywords.get("target_session_attrs").is_some_and(|it| it != "any")
    }

    /// How long one address gets.
    pub fn connect_timeout(&self) -> Duration {
        match self.keywords.get("connect_timeout").and_then(|seconds| seconds.trim().parse().ok()) {
            Some(seconds @ 1..) => Duration::from_secs(u64::max(seconds, 2)),
            _ if self.servers.len() > 1 => TIMEOUT_AMONG_SEVERAL,
            _ => DEADLINE,
        }
    }

    /// For sqlx, with all but TLS. Whatever it left out, sqlx would take from the variables.
    pub fn plain_url(
        &self,
        PgServer { host, port, .. }: &PgServer,
        address: Option<IpAddr>,
    ) -> Url {
        let (keywords, port) = (&self.keywords, port.to_string());
        let name = keywords.get("dbname").unwrap_or(&self.user);
        let stored_password = || {
            let file = keywords.get("passfile").map_or(self.home.join(".pgpass"), PathBuf::from);
            let is_usual =
                [SOCKET_FOLDERS[0], "/run/postgresql", SOCKET_FOLDERS[1]].contains(&&**host);
            let password = |host| files::password(&file, [host, &port, name, &self.user]);
            is_usual.then(|| password("localhost")).flatten().or_else(|| password(host))
        };
        let password = keywords.get("password").map(str::to_owned).or_else(stored_password);
        let application =
            keywords.get("application_name").or(keywords.get("fallback_application_name"));
        let own_options = std::env::var("PGOPTIONS").ok();
        let options = keywords.get("options").filter(|it| own_options.as_deref() != Some(it));

        let mut url = Url::parse("postgres://").expect("this is a URL");
        url.query_pairs_mut()
            .extend_pairs([
                ("host", &**host),
                ("port", &port),
                ("dbname", name),
                ("user", &self.user),
            ])
            .append_pair("password", &password.unwrap_or_default())
            .append_pair("application_name", application.unwrap_or("lancio"))
            .extend_pairs(address.map(|address| ("hostaddr", address.to_string())))
            .extend_pairs(options.map(|options| ("options", options)));
        url
    }
}

fn servers(keywords: &PgKeywords) -> Result<Vec<PgServer>, String> {
    let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|it| keywords.list(it));
    let count = hosts.len().max(addresses.len()).max(1);
    if !hosts.is_empty() && !addresses.is_empty() && hosts.len() != addresses.len() {
        return Err("`host` and `hostaddr` must name the same number of servers".into());
    } else if ports.len() > 1 && ports.len() != count {
        return Err("there must be one `port`, or one for each `host`".into());
    }
    let server = |index: usize| {
        let item = |list: &[&str]| {
            list.get(index.min(list.len().saturating_sub(1)))
                .filter(|it| !it.is_empty())
                .map(|it| (*it).to_owned())
        };
        let port = item(&ports)
            .map_or(Some(5432), |port| port.trim().parse().ok().filter(|port| *port > 0));
        let port = port.ok_or("`port` (or PGPORT) must be a number from 1 to 65535")?;
        let address = item(&addresses).map(|address| address.parse::<IpAddr>()).transpose();
        let address = address.map_err(|_| "`hostaddr` (or PGHOSTADDR) must be an IP address")?;
        let host = match (item(&hosts), address) {
            (Some(host), None) if host.starts_with('@') => {
                return Err(
                    "a `host` that is an abstract socket cannot be honoured: name the socket's folder",
                );
            }
            (Some(host), _) if address.is_none() || !host.starts_with('/') => host,
            (_, Some(address)) => address.to_string(),
            (_, None) => usual_host(port).to_owned(),
        };
        Ok(PgServer { host, address, port })
    };
    Ok((0..count).map(server).collect::<Result<_, _>>()?)
}

fn usual_host(port: u16) -> &'static str {
    let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
    SOCKET_FOLDERS.into_iter().find(has_socket).unwrap_or("localhost")
}
