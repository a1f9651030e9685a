//! The daemon's log: a tracing layer that writes one line per event and never waits for a reader.
//!
//! Each event has an `event` field with its stable name. `instance` selects that instance's own
//! level, and `critical = true` marks what needs a person now.

mod line;
mod writer;

use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

pub use line::{Line, printable, printable_lines};

use crate::host;
use crate::model::InstanceId;
use crate::settings::{LogSettings, Settings};
use crate::time::Zone;
use writer::Writer;

#[derive(Clone)]
pub struct Log {
    style: Arc<RwLock<Arc<Style>>>,
    writer: Writer,
    tap: Arc<OnceLock<Tap>>,
}

type Tap = Box<dyn Fn(&Line) + Send + Sync>;

struct Style {
    settings: LogSettings,
    zone: Zone,
}

impl Log {
    /// Takes over this process's tracing events and panic messages.
    pub fn start(settings: &Settings) -> Result<Self, String> {
        Self::check(settings)?;
        let style = Arc::new(RwLock::new(Style::of(settings)));
        let log = Self {
            style,
            tap: Arc::default(),
            writer: Writer::start().map_err(|error| error.to_string())?,
        };
        let subscriber = tracing_subscriber::registry().with(log.clone());
        tracing::subscriber::set_global_default(subscriber).map_err(|error| error.to_string())?;
        std::panic::set_hook(Box::new(|panic| {
            let place = panic.location().map(ToString::to_string);
            let cause = panic.payload_as_str().unwrap_or("unknown");
            tracing::error!(event = "actor.panicked", place, "lancio has a fault: {cause}");
        }));
        Ok(log)
    }

    /// Whether the log file can be written.
    pub fn check(settings: &Settings) -> Result<(), String> {
        let Some(path) = &settings.log.file else { return Ok(()) };
        writer::open(path)
            .map(drop)
            .map_err(|error| format!("cannot write the log {}: {error}", path.display()))
    }

    pub fn apply(&self, settings: &Settings) {
        *self.style.write().unwrap_or_else(PoisonError::into_inner) = Style::of(settings);
    }

    /// Shows every event to `tap`, whatever the level, on the thread that logs it. There is one tap.
    pub fn tap(&self, tap: impl Fn(&Line) + Send + Sync + 'static) {
        let _ = self.tap.set(Box::new(tap));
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
            tracing::warn!(event = "log.dropped", lines, "{lines} lines could not be logged");
        }
    }

    /// Waits for the queued lines, but not long for a reader that has stalled.
    pub fn flush(&self) {
        self.writer.flush();
    }

    fn style(&self) -> Arc<Style> {
        self.style.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Style {
    fn of(settings: &Settings) -> Arc<Self> {
        Arc::new(Self { settings: settings.log.clone(), zone: settings.zone.clone() })
    }

    fn level_of(&self, instance: Option<InstanceId>) -> Level {
        let own = instance.and_then(|id| self.settings.instance_levels.get(&id));
        *own.unwrap_or(&self.settings.level)
    }
}

impl<S: Subscriber> Layer<S> for Log {
    /// Libraries' events are left out: sqlx's can quote a password.
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if metadata.target().starts_with("lancio") { Interest::always() } else { Interest::never() }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (line, style) = (Line::of(event), self.style());
        if let Some(tap) = self.tap.get() {
            tap(&line);
        }
        if line.level <= style.level_of(line.instance()) {
            let text = line.render(style.settings.format, style.zone.local(host::now()));
            self.writer.send(text, style);
        }
    }
}
