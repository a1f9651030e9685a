/* Gathers the code of each optional feature, so that a daemon which does not use the feature
   never maps it. The kernel maps 64 KiB around each function that is called. */
SECTIONS {
    .text.optional : {
        *(.text.*actix_web* .text.*actix_http* .text.*actix_server* .text.*actix_router*
          .text.*actix_service* .text.*regex_lite* .text.*prometheus_client* .text.*maud*
          .text.*cookie* .text._ZN4time* .text.*time..date* .text.*time..format*
          .text.*serde_urlencoded* .text.*6lancio3web* .text.*lancio..web*)
        *(.text.*rustls* .text.*webpki* .text._ZN4ring* .text.*ring..* .text.ring_core*)
        *(.text.*sqlx_postgres* .text.*stringprep* .text.*unicode_normalization* .text.*unicode_bidi*)
        *(.text.*ureq* .text.*lettre* .text.*email_* .text._ZN3nom*
          .text._ZN4http* .text.*http..* .text.*httparse*
          .text.*6lancio5alert* .text.*lancio..alert* .text.*6actors6alerts* .text.*actors..alerts*)
        *(.text.*6lancio5queue* .text.*lancio..queue* .text.*5store5queue* .text.*store..queue*
          .text.*3cli5queue* .text.*cli..queue* .text.*3cli3map* .text.*indicatif* .text.*console*)
        *(.text.*6lancio6import* .text.*lancio..import* .text.*toml_edit* .text.*toml_writer*
          .text.*csv* .text.*deunicode*)
        *(.text.*6lancio6report* .text.*lancio..report* .text.*6lancio4plan* .text.*lancio..plan*
          .text.*comfy_table* .text.*crossterm* .text.*annotate_snippets* .text.*unicode_segmentation*)
        *(.text.*6lancio5watch* .text.*lancio..watch* .text.*4lane5pools* .text.*5store5files* .text.*6lancio8pipeline* .text.*lancio..pipeline* .text.*5store7records* .text.*store..records*
          .text.*4lane7judging* .text.*lane..judging* .text.*4step8backfill* .text.*4step8triggers*
          .text.*7control8backfill* .text.*5model9parameter* .text.*5model5order* .text.*5model9injection*)
        *(.text.*gimli* .text.*addr2line* .text.*backtrace_rs* .text.*rustc_demangle* .text.*miniz_oxide*)
        *(.text.*[Ff]ts[35]* .text.*[Rr]tree* .text.*[Gg]eopoly*)
    }
} INSERT AFTER .text;
