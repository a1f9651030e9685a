//! The four tables: their files and their columns.

use std::io;
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;

use super::sheet::CsvColumns;
use crate::import::{ImportFile, Result};

pub(super) const COMPANIES: CsvColumns = CsvColumns {
    required: &[
        "razi_azi",
        "razi_attiva_sincro",
        "razi_standby_inizio",
        "razi_standby_fine",
        "razi_gg_week_stop",
    ],
    optional: &[],
};

pub(super) const PROGRAMS: CsvColumns = CsvColumns {
    required: &[
        "a_proc_id",
        "a_proc_prg",
        "a_proc_nome",
        "a_proc_des",
        "a_proc_modo_sched",
        "a_proc_tempo_std",
        "a_proc_operazione",
        "a_proc_padre_id",
    ],
    optional: &[],
};

pub(super) const SETTINGS: CsvColumns = CsvColumns {
    required: &[
        "a_stpr_id",
        "a_stpr_azi",
        "a_stpr_istanza",
        "a_stpr_fl_attivazione",
        "a_stpr_tempo_attesa",
        "a_stpr_direzione",
    ],
    optional: &["a_stpr_forzo_ese", "a_stpr_esporta_tutto"],
};

pub(super) const TIMES: CsvColumns = CsvColumns {
    required: &[
        "a_prcs_id",
        "a_prcs_azi",
        "a_prcs_ora",
        "a_prcs_day_of_week",
        "a_prcs_day_of_month",
        "a_prcs_fl_canc",
        "a_prcs_fl_attiva",
    ],
    optional: &[],
};

pub struct AglancioTables {
    pub(super) companies: ImportFile,
    pub(super) programs: ImportFile,
    pub(super) settings: ImportFile,
    pub(super) times: ImportFile,
}

impl AglancioTables {
    pub fn read(dir: &Path, encoding: &'static Encoding) -> Result<Self> {
        let shown = dir.display();
        let files = files_in(dir).map_err(|error| {
            format!("cannot read {shown} as the folder of AGLANCIO's exports: {error}")
        })?;
        let read = |name: &str| {
            let is_it = |path: &&PathBuf| {
                path.file_name().is_some_and(|found| found.eq_ignore_ascii_case(name))
            };
            match files.iter().filter(is_it).collect::<Vec<_>>()[..] {
                [path] => ImportFile::read(path, encoding),
                [] => Err(format!("{shown} has no {name}: export that table as CSV")),
                _ => Err(format!("{shown} has {name} in several letter cases: keep one")),
            }
        };
        Ok(Self {
            companies: read("ARPAZIEN.csv")?,
            programs: read("ARPPROC.csv")?,
            settings: read("ARPSTPRC.csv")?,
            times: read("ARPPRCSCHED.csv")?,
        })
    }
}

fn files_in(dir: &Path) -> io::Result<Vec<PathBuf>> {
    dir.read_dir()?.map(|entry| Ok(entry?.path())).collect()
}
