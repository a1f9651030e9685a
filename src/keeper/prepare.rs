//! Works out how to start a run: as whom, where, and with what environment. Each step may hang.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nix::unistd::{User, geteuid, getgrouplist};
use rustix::process::{Gid, Uid};

use super::inherited::{InheritedVariable, value_of};
use super::launch::{LaunchError, LaunchProgress};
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

pub(super) struct UserAccount {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
}

type EnvVariables = Vec<(String, String)>;

pub(super) fn prepare(
    mut launch: LaunchSpec,
    own_variables: &[InheritedVariable],
    progress: &LaunchProgress,
) -> Result<PreparedLaunch, LaunchError> {
    let is_passed_on = |it: &&InheritedVariable| {
        launch.user.is_none() && !launch.withheld.iter().any(|name| it.name == **name)
    };
    let inherited: Vec<_> = own_variables.iter().filter(is_passed_on).collect();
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

    for path in &launch.requires {
        progress.begin(format!("looking for {}, which it requires", path.display()));
        if !path.exists() {
            let lack = format!("it requires {}, which is missing", path.display());
            return Err(LaunchError::unavailable(lack));
        }
    }
    if let Some(path) = &launch.env_file {
        progress.begin(format!("reading its env_file {}", path.display()));
        let read = variables::read_env_file(path, |name| lookup(&env, name)?.into_string().ok());
        env.extend(read.map_err(|error| {
            let failure = format!("cannot read its env_file {}: {error}", path.display());
            LaunchError::shortage(&error).unwrap_or(LaunchError::failed(failure))
        })?);
    }
    env.append(&mut read_env(&mut launch, own_variables, progress)?);

    let dir = enter(launch.dir.clone(), home, progress)?;
    progress.begin(format!("looking for its program {:?}", launch.program));
    let search_path = lookup(&env, "PATH").unwrap_or(DEFAULT_PATH.into());
    let program = host::find_program(&launch.program, &dir, &search_path)
        .map_err(|error| explain(&launch, &dir, &error))?;

    progress.begin("looking whether a variable with a secret's name is a path".into());
    let mut env: BTreeMap<OsString, OsString> =
        env.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
    env.extend(launch.file.as_ref().map(|file| (WatchedFile::VARIABLE.into(), file.path.clone())));
    let rules = SecretRules { secrets: &launch.secrets, not_secret: &launch.not_secret, dir: &dir };
    let (mut secrets, mut masked) = (Vec::new(), Vec::new());
    let is_listed = |name: &OsString| launch.secrets.iter().any(|listed| name == &**listed);
    let candidates = inherited.iter().filter(|it| it.may_be_secret || is_listed(&it.name));
    let candidates = candidates.map(|it| (&it.name, &it.value));
    for (name, value) in candidates.filter(|(name, _)| !env.contains_key(*name)).chain(&env) {
        let found = rules.find(name.as_bytes(), value.as_bytes());
        masked.extend((!found.is_empty()).then(|| name.to_string_lossy().into_owned()));
        secrets.extend(found);
    }
    if let Some(LaunchFile { path, version, may_be_gone, otherwise }) = &launch.file {
        progress.begin(format!("looking at its file {}", path.display()));
        if !std::fs::metadata(path).map_or(*may_be_gone, |file| FileVersion::of(&file) == *version)
        {
            return Err(LaunchError::Final(otherwise.0, otherwise.1.clone()));
        }
    }
    Ok(PreparedLaunch {
        masker: SecretMasker::new(&secrets),
        launch,
        program,
        dir,
        account,
        env,
        masked,
    })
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
            let lack = format!("cannot read {source} for its variable {name}: {error}");
            LaunchError::shortage(&error).unwrap_or(LaunchError::unavailable(lack))
        })?;
        launch.secrets.push(name.clone());
        Ok((name, text))
    };
    launch.env.drain(..).map(read).collect()
}

/// Many system accounts have no home folder. Cron runs their jobs all the same, so they get `/`.
fn enter(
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
        return Err(unavailable("takes a daemon that runs as root"));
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

/// What it means that the program could not be found or executed.
pub(super) fn explain(launch: &LaunchSpec, dir: &Path, error: &io::Error) -> LaunchError {
    let program = &launch.program;
    LaunchError::shortage(error).unwrap_or_else(|| match error.kind() {
        io::ErrorKind::NotFound if program.contains('/') && dir.join(program).is_file() => {
            let cause = "is missing, or that line ends in CRLF";
            LaunchError::unavailable(format!(
                "the interpreter on the first line of {program:?} {cause}"
            ))
        }
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
            LaunchError::unavailable(format!("its program {program:?} is missing"))
        }
        io::ErrorKind::PermissionDenied => {
            LaunchError::unavailable(format!("it may not execute {program:?} in {}", dir.display()))
        }
        _ => LaunchError::failed(format!("cannot start {program:?}: {error}")),
    })
}
