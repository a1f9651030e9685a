-- Stand-ins for AGLANCIO's tables, for the demonstration and the tests. Its description gives no
-- types and abbreviates some names, so compare these with your site's before loading triggers.sql.
-- Dates are YYYYMMDD, the screens' times are HHMM, and those written back are HHMMSS.

create table arpazien (
    razi_azi char(6) primary key,
    razi_attiva_sincro char(1),
    razi_standby_inizio numeric(4),
    razi_standby_fine numeric(4),
    razi_gg_week_stop char(7),
    razi_switch_onoff char(3),
    razi_aglancio_reload numeric(1)
);

create table arpproc (
    a_proc_id numeric(6) primary key,
    a_proc_prg char(20),
    a_proc_nome varchar(60),
    a_proc_des varchar(200),
    a_proc_modo_sched char(1),
    a_proc_tempo_std numeric(5),
    a_proc_operazione char(1),
    a_proc_padre_id numeric(6)
);

create table arpstprc (
    a_stpr_id numeric(6),
    a_stpr_azi char(6),
    a_stpr_istanza numeric(2),
    a_stpr_fl_attivazione char(1),
    a_stpr_tempo_attesa numeric(5),
    a_stpr_direzione char(1),
    a_stpr_forzo_ese char(1),
    a_stpr_esporta_tutto char(1),

    a_stpr_stato char(1),
    a_stpr_processo_disponibile char(1),
    a_stpr_prec_data numeric(8),
    a_stpr_prec_ora numeric(6),
    a_stpr_att_data numeric(8),
    a_stpr_att_ora numeric(6),
    a_stpr_sched_data numeric(8),
    a_stpr_sched_ora numeric(6),
    a_stpr_durata_ultimo numeric(9),
    a_stpr_n_cicli_oggi numeric(9),
    a_stpr_durata_tot_oggi numeric(9),
    a_stpr_durata_media_oggi numeric(9),
    a_stpr_n_cicli_ieri numeric(9),
    a_stpr_durata_tot_ieri numeric(9),
    a_stpr_durata_media_ieri numeric(9),
    primary key (a_stpr_azi, a_stpr_id)
);

create table arpprcsched (
    a_prcs_id numeric(6),
    a_prcs_azi char(6),
    a_prcs_ora numeric(4),
    a_prcs_day_of_week numeric(1),
    a_prcs_day_of_month numeric(2),
    a_prcs_fl_canc char(1),
    a_prcs_fl_attiva char(1)
);

create table istanzesync (
    a_ist_azi char(6),
    a_ist_istanza numeric(2),
    a_ist_ultimo_id_avviato numeric(6),
    a_ist_ultimo_id_eseguito numeric(6),
    a_ist_fl_spenta char(1),
    a_ist_n_cicli_oggi numeric(9),
    a_ist_durata_tot_oggi numeric(9),
    a_ist_durata_media_oggi numeric(9),
    a_ist_heartbeat_data numeric(8),
    a_ist_heartbeat_ora numeric(6),
    a_ist_versione varchar(20),
    a_ist_n_processi numeric(6),
    a_ist_n_processi_attivi numeric(6),
    primary key (a_ist_azi, a_ist_istanza)
);

create table aglstoricoistanza (
    a_agsi_azi char(6),
    a_agsi_istanza numeric(2),
    a_agsi_data numeric(8),
    a_agsi_n_cicli numeric(9),
    a_agsi_durata_tot numeric(9),
    a_agsi_durata_media numeric(9),
    primary key (a_agsi_azi, a_agsi_istanza, a_agsi_data)
);
