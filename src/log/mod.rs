//! The daemon's log: a tracing layer that writes one line per event and never waits for a reader.
//!
//! Each event has an `event` field with its stable name. `instance` selects that instance's own
//! level, and `critical = true` marks what needs a person now. An event also gets the fields of the
//! span that it is in, so one that concerns the whole node is logged with `parent: None`.

mod colour;
mod line;
mod writer;

use std::sync::{Arc, PoisonError, RwLock};

use tracing::span::{Attributes, Id};
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Span, Subscriber, info_span};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

pub use colour::{colour_of, coloured, has_colour};
pub use line::{counted, printable, printable_lines, some_of};

use crate::host;
use crate::model::{InstanceId, OpenRun};
use crate::settings::{LogSettings, Settings};
use crate::time::Zone;
use line::{LogFields, LogLine};
use writer::LogWriter;

#[derive(Clone)]
pub struct Log {
    style: Arc<RwLock<Arc<LogStyle>>>,
    writer: LogWriter,
}

struct LogStyle {
    settings: LogSettings,
    zone: Zone,
    /// Of all the levels. An event beyond it is not even formatted.
    most_verbose: Level,
    has_colour: bool,
}

pub fn instance_span(instance: InstanceId) -> Span {
    info_span!(parent: None, "instance", instance = instance.number())
}

pub fn run_span(run: &OpenRun, job: &str) -> Span {
    info_span!(parent: None, "run", instance = run.instance.number(), job, run = run.id.0)
}

impl Log {
    /// Takes over this process's tracing events and panic messages.
    pub fn start(settings: &Settings) -> Result<Self, String> {
        Self::check(settings)?;
        let style = Arc::new(RwLock::new(LogStyle::of(settings)));
        let log = Self { style, writer: LogWriter::start().map_err(|error| error.to_string())? };
        let subscriber = tracing_subscriber::registry().with(log.clone());
        tracing::subscriber::set_global_default(subscriber).map_err(|error| error.to_string())?;
        std::panic::set_hook(Box::new(|panic| {
            let place = panic.location().map(ToString::to_string);
            let cause = panic.payload_as_str().unwrap_or("unknown");
            tracing::error!(parent: None, event = "actor.panicked", place, "internal error in lancio: {cause}");
        }));
        Ok(log)
    }

    /// Whether the log file can be written.
    pub fn check(settings: &Settings) -> Result<(), String> {
        let file = settings.log.file.as_ref().filter(|path| *path != writer::STANDARD_OUTPUT);
        let Some(path) = file else { return Ok(()) };
        writer::open(path)
            .map(drop)
            .map_err(|error| format!("cannot write the log {}: {error}", path.display()))
    }

    pub fn apply(&self, settings: &Settings) {
        *self.style.write().unwrap_or_else(PoisonError::into_inner) = LogStyle::of(settings);
    }

    pub fn traces(&self, instance: InstanceId) -> bool {
        self.style().level_of(Some(instance)) == Level::TRACE
    }

    /// Whether the reader is keeping up. What can wait, such as a job's output, waits for this.
    pub fn has_room(&self) -> bool {
        self.writer.has_room()
    }

    /// Logs how many lines were lost, once there is room to say so.
    pub fn report_losses(&self) {
        if let Some(lines) = self.writer.take_losses() {
            tracing::warn!(
                event = "log.dropped",
                lines,
                "{} could not be logged",
                counted(lines, "line")
            );
        }
    }

    /// Waits for the queued lines, but not long for a reader that has stalled.
    pub fn flush(&self) {
        self.writer.flush();
    }

    fn style(&self) -> Arc<LogStyle> {
        self.style.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl LogStyle {
    fn of(settings: &Settings) -> Arc<Self> {
        let log = &settings.log;
        let most_verbose = log.instance_levels.values().copied().fold(log.level, Level::max);
        let has_colour = log.file.is_none() && has_colour(&std::io::stderr());
        Arc::new(Self {
            settings: log.clone(),
            zone: settings.zone.clone(),
            most_verbose,
            has_colour,
        })
    }

    fn level_of(&self, instance: Option<InstanceId>) -> Level {
        let own = instance.and_then(|id| self.settings.instance_levels.get(&id));
        *own.unwrap_or(&self.settings.level)
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Log {
    /// Libraries' events are left out: sqlx's can quote a password.
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if metadata.target().starts_with("lancio") { Interest::always() } else { Interest::never() }
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let mut fields = LogFields::default();
        attributes.record(&mut fields);
        span.extensions_mut().insert(fields);
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let style = self.style();
        if *event.metadata().level() > style.most_verbose {
            return;
        }
        let line = match context.event_span(event) {
            Some(span) => LogLine::of(event, span.extensions().get()),
            None => LogLine::of(event, None),
        };
        if line.level <= style.level_of(line.instance()) {
            let text =
                line.render(style.settings.format, style.zone.local(host::now()), style.has_colour);
            self.writer.send(text, style);
        }
    }
}
