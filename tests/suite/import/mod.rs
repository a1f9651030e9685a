//! Moving in from cron, AGLANCIO and Data-Coupler.

mod aglancio;
mod aglancio_files;
mod crontab;
mod crontab_dialects;
mod crontab_runs;
mod data_coupler;
mod together;

use crate::support::*;

const COUPLER: &str = include_str!("../../cases/import/coupler.json");
const SERVERS: &str = include_str!("../../cases/import/servers.cron");
const ERP: [(&str, &str); 4] = [
    ("ARPAZIEN.csv", include_str!("../../cases/import/erp/ARPAZIEN.csv")),
    ("ARPPROC.csv", include_str!("../../cases/import/erp/ARPPROC.csv")),
    ("ARPSTPRC.csv", include_str!("../../cases/import/erp/ARPSTPRC.csv")),
    ("ARPPRCSCHED.csv", include_str!("../../cases/import/erp/ARPPRCSCHED.csv")),
];

struct Import {
    config: Value,
    warnings: String,
}

impl Import {
    /// One key of each job.
    fn jobs(&self, key: &str) -> Value {
        column(list(&self.config["job"]), key)
    }
}

impl Site {
    fn with_files(files: &[(&str, &str)]) -> Self {
        let site = Self::new("");
        for (name, content) in files {
            site.write(name, content);
        }
        site
    }

    /// The arguments are split as a shell would.
    fn try_import(&self, arguments: &str) -> Ran {
        Ran::of(self.command("import").args(shlex::split(arguments).unwrap()))
    }

    /// Makes the result the site's configuration, which must pass `check`.
    #[track_caller]
    fn import(&self, arguments: &str) -> Import {
        let ran = self.try_import(arguments);
        let warnings = ran.stderr.clone();
        let config = ran.succeeded();
        self.configure(&config);
        self.lancio("check").succeeded();
        Import { config: toml::from_str(&config).unwrap(), warnings }
    }

    /// Returns the error, after which there must be no half of a configuration.
    #[track_caller]
    fn refused_import(&self, arguments: &str) -> String {
        let ran = self.try_import(arguments);
        assert_eq!(ran.stdout, "");
        ran.exited(2)
    }
}

#[track_caller]
fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}
