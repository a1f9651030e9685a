//! Which cron a crontab was written for. It matters only where one line means different things to them.

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum CronDialect {
    Debian,
    /// Of Red Hat, SUSE and Arch
    Cronie,
    /// Of FreeBSD, OpenBSD and NetBSD
    Bsd,
    /// Of Alpine
    Busybox,
    Supercronic,
}

impl CronDialect {
    /// Whether a `%` ends the command, and options such as `-n` may stand before it.
    pub(super) fn is_vixie(self) -> bool {
        matches!(self, Self::Debian | Self::Cronie | Self::Bsd)
    }

    /// None where jobs get the `PATH` of their cron.
    pub(super) fn path(self) -> Option<&'static str> {
        match self {
            Self::Debian => Some("/usr/bin:/bin"),
            Self::Cronie => Some("/usr/bin:/bin:/usr/sbin:/sbin"),
            Self::Bsd => Some("/sbin:/bin:/usr/sbin:/usr/bin:/usr/local/sbin:/usr/local/bin"),
            Self::Busybox | Self::Supercronic => None,
        }
    }
}
