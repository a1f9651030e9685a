//! Works out how to start a run: as whom, where, and with what environment. Each step may hang.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nix::unistd::{User, geteuid, getgrouplist};
use rustix::process::{Gid, Uid};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

use super::inherited::{InheritedVariable, value_of};
use super::launch::LaunchProgress;
use super::launch_error::LaunchError;
use super::{LaunchFile, LaunchSpec};
use crate::model::{ConfigValue, FileVersion, WatchedFile};
use crate::secrets::{SecretMasker, SecretRules};
use crate::{host, variables};

const LOGIN_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const ROOT_LOGIN_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Where a program is looked for when the job has no `PATH`.
const DEFAULT_PATH: &str = "/bin:/usr/bin";
const LOGIN_VARIABLES: [&str; 3] = ["HOME", "USER", "LOGNAME"];

pub(super) struct PreparedLaunch {
    pub launch: LaunchSpec,
    pub program: PathBuf,
    pub dir: PathBuf,
    pub account: Option<UserAccount>,
    /// Besides, and in place of, those that it inherits.
    pub env: BTreeMap<OsString, OsString>,
    pub masker: Option<SecretMasker>,
    /// The names of the variables that hold secrets.
    pub masked: Vec<String>,
}

impl PreparedLaunch {
    /// What it means that its program could not be executed.
    pub fn explain(&self, error: &io::Error) -> LaunchError {
        LaunchError::of_program(&self.launch.program, &self.dir, error)
    }
}

#[derive(Clone)]
pub(super) struct UserAccount {
    pub uid: Uid,
    pub gid: Gid,
    groups: Vec<Gid>,
}

impl UserAccount {
    /// For a child before it executes: it changes only the calling thread, and allocates nothing.
    pub fn switch_to(&self) -> io::Result<()> {
        set_thread_groups(&self.groups)?;
        set_thread_gid(self.gid)?;
        Ok(set_thread_uid(self.uid)?)
    }
}

type EnvVariables = Vec<(String, String)>;

pub(super) fn prepare(
    mut launch: LaunchSpec,
    own_variables: &[InheritedVariable],
    progress: &LaunchProgress,
) -> Result<PreparedLaunch, LaunchError> {
    let inherited: Vec<_> = own_variables.iter().filter(|it| launch.inherits(&it.name)).collect();
    progress.begin("looking up its user".into());
    let (account, mut env) = match &launch.user {
        Some(name) => log_in(name, &launch.shell).map(|(account, env)| (Some(account), env))?,
        None => (None, missing_login_variables(&inherited)),
    };
    let lookup = |env: &EnvVariables, name: &str| {
        let own = env.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.into());
        own.or_else(|| value_of(inherited.iter().copied(), name).cloned())
    };
    let home = lookup(&env, "HOME").map(PathBuf::from);

    check_required(&launch.requires, progress)?;
    if let Some(path) = &launch.env_file {
        progress.begin(format!("reading its env_file {}", path.display()));
        let read = variables::read_env_file(path, |name| lookup(&env, name)?.into_string().ok());
        env.extend(read.map_err(|error| {
            let failure = format!("cannot read its env_file {}: {error}", path.display());
            LaunchError::shortage(&error).unwrap_or(LaunchError::failed(failure))
        })?);
    }
    env.append(&mut read_env(&mut launch, own_variables, progress)?);

    let dir = working_dir(launch.dir.clone(), home, progress)?;
    progress.begin(format!("looking for its program {:?}", launch.program));
    let search_path = lookup(&env, "PATH").unwrap_or(DEFAULT_PATH.into());
    let program = host::find_program(&launch.program, &dir, &search_path)
        .map_err(|error| LaunchError::of_program(&launch.program, &dir, &error))?;

    progress.begin("checking whether a variable that is named like a secret holds a path".into());
    let mut env: BTreeMap<OsString, OsString> =
        env.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
    env.extend(launch.file.as_ref().map(|file| (WatchedFile::VARIABLE.into(), file.path.clone())));
    let (masker, masked) = find_secrets(&launch, &inherited, &env, &dir);
    if let Some(file) = &launch.file {
        check_unchanged(file, progress)?;
    }
    Ok(PreparedLaunch { launch, program, dir, account, env, masker, masked })
}

fn check_required(paths: &[PathBuf], progress: &LaunchProgress) -> Result<(), LaunchError> {
    for path in paths {
        progress.begin(format!("looking for {}, which it requires", path.display()));
        if !path.exists() {
            let reason = format!("it requires {}, which is missing", path.display());
            return Err(LaunchError::unavailable(reason));
        }
    }
    Ok(())
}

fn check_unchanged(file: &LaunchFile, progress: &LaunchProgress) -> Result<(), LaunchError> {
    let LaunchFile { path, version, may_be_gone, otherwise: (outcome, reason) } = file;
    progress.begin(format!("looking at its file {}", path.display()));
    if std::fs::metadata(path).map_or(*may_be_gone, |now| FileVersion::of(&now) == *version) {
        Ok(())
    } else {
        Err(LaunchError::Final(*outcome, reason.clone()))
    }
}

/// Returns a masker for the secrets in the run's variables, and the names of those variables.
fn find_secrets(
    launch: &LaunchSpec,
    inherited: &[&InheritedVariable],
    env: &BTreeMap<OsString, OsString>,
    dir: &Path,
) -> (Option<SecretMasker>, Vec<String>) {
    let rules = SecretRules { secrets: &launch.secrets, not_secret: &launch.not_secret, dir };
    let is_listed = |name: &OsString| launch.secrets.iter().any(|listed| name == &**listed);
    let candidates = inherited
        .iter()
        .filter(|it| (it.may_be_secret || is_listed(&it.name)) && !env.contains_key(&it.name))
        .map(|it| (&it.name, &it.value));
    let (mut secrets, mut names) = (Vec::new(), Vec::new());
    for (name, value) in candidates.chain(env) {
        let found = rules.find(name.as_bytes(), value.as_bytes());
        if !found.is_empty() {
            names.push(name.to_string_lossy().into_owned());
            secrets.extend(found);
        }
    }
    (SecretMasker::new(&secrets), names)
}

/// The values of its `env`. Those from outside the configuration become its secrets.
fn read_env(
    launch: &mut LaunchSpec,
    own_variables: &[InheritedVariable],
    progress: &LaunchProgress,
) -> Result<EnvVariables, LaunchError> {
    let variable = |name: &str| value_of(own_variables, name)?.to_str().map(str::to_owned);
    let read = |(name, value): (String, _)| {
        let source = match value {
            ConfigValue::Written(text) => return Ok((name, text)),
            ConfigValue::External(source) => source,
        };
        progress.begin(format!("reading {source} for its variable {name}"));
        let text = variables::read_value(&source, Path::new("/"), variable).map_err(|error| {
            let reason = format!("cannot read {source} for its variable {name}: {error}");
            LaunchError::shortage(&error).unwrap_or(LaunchError::unavailable(reason))
        })?;
        launch.secrets.push(name.clone());
        Ok((name, text))
    };
    launch.env.drain(..).map(read).collect()
}

/// Many system accounts have no home folder. Cron runs their jobs all the same, so they get `/`.
fn working_dir(
    dir: Option<PathBuf>,
    home: Option<PathBuf>,
    progress: &LaunchProgress,
) -> Result<PathBuf, LaunchError> {
    let is_there = |dir: &PathBuf| {
        progress.begin(format!("entering its folder {}", dir.display()));
        dir.is_dir()
    };
    match dir {
        Some(dir) if is_there(&dir) => Ok(dir),
        Some(dir) => {
            Err(LaunchError::failed(format!("its folder {} does not exist", dir.display())))
        }
        None => Ok(home.filter(is_there).unwrap_or_else(|| "/".into())),
    }
}

/// A service manager or a container often gives the daemon none of them.
fn missing_login_variables(inherited: &[&InheritedVariable]) -> EnvVariables {
    static OWN_USER: OnceLock<User> = OnceLock::new();
    let lacks =
        |name: &str| value_of(inherited.iter().copied(), name).is_none_or(|value| value.is_empty());
    if !LOGIN_VARIABLES.into_iter().any(lacks) {
        return Vec::new();
    }
    let look_up =
        || User::from_uid(geteuid()).ok().flatten().map(|user| OWN_USER.get_or_init(|| user));
    let (home, name) = match OWN_USER.get().or_else(look_up) {
        Some(user) => (user.dir.clone(), user.name.clone()),
        None => ("/".into(), geteuid().to_string()),
    };
    login_variables(&home, &name).filter(|(name, _)| lacks(name)).collect()
}

fn login_variables(home: &Path, user: &str) -> impl Iterator<Item = (String, String)> {
    let values = [home.to_string_lossy().into_owned(), user.to_owned(), user.to_owned()];
    LOGIN_VARIABLES.into_iter().map(str::to_owned).zip(values)
}

/// The user's account, and the few variables that a login would set.
fn log_in(name: &str, shell: &str) -> Result<(UserAccount, EnvVariables), LaunchError> {
    let unavailable = |why: &str| LaunchError::unavailable(format!("its user {name:?} {why}"));
    let user = match User::from_name(name) {
        Ok(Some(user)) => user,
        failure => {
            let shortage = failure.err().and_then(|error| LaunchError::shortage(&error.into()));
            return Err(shortage.unwrap_or_else(|| unavailable("does not exist")));
        }
    };
    if !geteuid().is_root() && user.uid != geteuid() {
        return Err(unavailable("is not the daemon's, and only root can run a job as another"));
    }
    let groups = CString::new(name).ok().and_then(|name| getgrouplist(&name, user.gid).ok());
    let groups = groups.ok_or_else(|| unavailable("has groups that cannot be read"))?;
    let path = if user.uid.is_root() { ROOT_LOGIN_PATH } else { LOGIN_PATH };
    let more = [("SHELL".into(), shell.into()), ("PATH".into(), path.into())];
    let account = UserAccount {
        uid: Uid::from_raw(user.uid.into()),
        gid: Gid::from_raw(user.gid.into()),
        groups: groups.into_iter().map(|group| Gid::from_raw(group.into())).collect(),
    };
    Ok((account, login_variables(&user.dir, name).chain(more).collect()))
}
