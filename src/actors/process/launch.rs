//! Works out how to start a run: as whom, and with what environment.

use std::ffi::CString;
use std::path::PathBuf;

use nix::unistd::{User, geteuid, getgrouplist};

use super::{Assignment, env_file};
use crate::keeper::{Account, Launch, Obstacle};
use crate::model::{Job, Outcome};
use crate::settings::Settings;

const LOGIN_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const ROOT_LOGIN_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Whether [`prepare`] touches files or the user database.
pub(super) fn may_block(job: &Job) -> bool {
    job.user.is_some() || job.env_file.is_some() || !job.requires.is_empty() || job.starts_at_home()
}

pub(super) fn prepare(assignment: &Assignment, settings: &Settings) -> Result<Launch, Obstacle> {
    let job = &assignment.job;
    if !assignment.is_configured {
        let reason = "it left the configuration before it began".into();
        return Err(Obstacle { outcome: Outcome::Cancelled, reason });
    }
    let (account, mut env) = job.user.as_deref().map(|name| log_in(name, job)).transpose()?.unzip();
    if let Some(path) = job.requires.iter().find(|path| !path.exists()) {
        return Err(Obstacle::unavailable(format!(
            "it requires {}, which is missing",
            path.display()
        )));
    }
    let env = env.get_or_insert_default();
    if let Some(path) = &job.env_file {
        let inherited = |name: &str| {
            std::env::var(name).ok().filter(|_| account.is_none() && name != "LANCIO_DATABASE")
        };
        env_file::read_into(env, path, inherited).map_err(Obstacle::failed)?;
    }
    env.extend(job.env.iter().cloned());
    env.extend(own_variables(assignment, settings).map(|(name, value)| (name.to_owned(), value)));
    Ok(Launch {
        program: job.program().to_owned(),
        arguments: job.arguments(),
        dir: if job.starts_at_home() { home(job) } else { job.dir.to_path_buf() },
        account,
        env: std::mem::take(env),
        stdin: job.stdin.clone(),
    })
}

/// Many system accounts have no home folder. Cron runs their jobs all the same, so they get `/`.
fn home(job: &Job) -> PathBuf {
    let home = match &job.user {
        Some(name) => User::from_name(name).ok().flatten().map(|user| user.dir),
        None => std::env::home_dir(),
    };
    home.filter(|home| home.is_dir()).unwrap_or_else(|| "/".into())
}

/// The user's account, and the few variables that a login would set.
fn log_in(name: &str, job: &Job) -> Result<(Account, Vec<(String, String)>), Obstacle> {
    let unavailable = |why: &str| Obstacle::unavailable(format!("its user {name:?} {why}"));
    let user = User::from_name(name).ok().flatten().ok_or_else(|| unavailable("does not exist"))?;
    if !geteuid().is_root() && user.uid != geteuid() {
        return Err(unavailable("takes a daemon that runs as root"));
    }
    let groups = CString::new(name).ok().and_then(|name| getgrouplist(&name, user.gid).ok());
    let groups = groups.ok_or_else(|| unavailable("has groups that cannot be read"))?;
    let env = [
        ("HOME", &*user.dir.to_string_lossy()),
        ("USER", name),
        ("LOGNAME", name),
        ("SHELL", &job.shell[0]),
        ("PATH", if user.uid.is_root() { ROOT_LOGIN_PATH } else { LOGIN_PATH }),
    ]
    .map(|(name, value)| (name.to_owned(), value.to_owned()));
    let groups = groups.into_iter().map(u32::from).collect();
    Ok((Account { uid: user.uid.into(), gid: user.gid.into(), groups }, env.into()))
}

/// Those that have no value are empty, so that none is inherited from a lancio further up.
fn own_variables(assignment: &Assignment, settings: &Settings) -> [(&'static str, String); 11] {
    let Assignment { run, job, watermark, export_all, .. } = assignment;
    let time = |time| settings.zone.rfc3339(time);
    [
        ("LANCIO_JOB", job.name.clone()),
        ("LANCIO_JOB_ID", job.id.map(|id| id.to_string()).unwrap_or_default()),
        ("LANCIO_INSTANCE", run.instance.to_string()),
        ("LANCIO_COMPANY", settings.company.clone()),
        ("LANCIO_OPERATION", job.operation.clone().unwrap_or_default()),
        ("LANCIO_DIRECTION", job.direction.clone().unwrap_or_default()),
        ("LANCIO_RUN", run.id.to_string()),
        ("LANCIO_ATTEMPT", run.attempt.number.to_string()),
        ("LANCIO_SCHEDULED", time(run.attempt.scheduled)),
        ("LANCIO_LAST_SUCCESS", watermark.map(time).unwrap_or_default()),
        ("LANCIO_EXPORT_ALL", u8::from(*export_all).to_string()),
    ]
}
