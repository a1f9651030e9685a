//! What an operator is told of a trouble: by `health`, by `why`, and in an alert.

use super::{Site, Value, assert_contains, text, wait_until};

/// An `[[alert]]` that adds each one to the site's file `alerts`.
pub const NOTED_ALERTS: &str = "\n[[alert]]\ncommand = 'cat >> alerts'\n";

impl Site {
    /// The summaries of the alerts of that kind so far.
    pub fn noted_alerts(&self, kind: &str) -> Vec<String> {
        self.alerts_in("alerts", kind)
    }

    pub fn alerts_in(&self, file: &str, kind: &str) -> Vec<String> {
        let alerts = self.lines(file).into_iter();
        let alerts = alerts.map(|line| serde_json::from_str::<Value>(&line).unwrap());
        // A daemon that is killed as it sends one repeats it, with the same id.
        let mut ids = std::collections::HashSet::new();
        alerts
            .filter(|alert| alert["alert"] == kind && ids.insert(alert["id"].to_string()))
            .map(|alert| text(&alert["summary"]).into())
            .collect()
    }

    /// Waits until all three name the cause, and it is the only critical alert.
    #[track_caller]
    pub fn wait_for_trouble(&self, job: &str, cause: &str) {
        wait_until(&format!("health to say {cause:?}"), || {
            let health = self.lancio("health");
            health.code == 1 && health.stdout.contains(cause)
        });
        wait_until(&format!("why to say {cause:?}"), || {
            self.lancio(&format!("why {job}")).stdout.contains(cause)
        });
        wait_until("a critical alert", || !self.noted_alerts("critical").is_empty());
        let alerts = self.noted_alerts("critical");
        assert_eq!(alerts.len(), 1, "{alerts:?}");
        assert_contains(&alerts[0], cause);
    }

    /// Waits until all three have cleared, with no further critical alert.
    #[track_caller]
    pub fn wait_for_all_clear(&self, job: &str) {
        wait_until("health", || self.lancio("health").code == 0);
        let is_all_clear = |summary: &String| {
            summary.contains("this is over") || summary.contains("answers again")
        };
        wait_until("the all-clear", || self.noted_alerts("recovered").iter().any(is_all_clear));
        assert_ne!(self.json(&format!("why {job}"))["reason"], "blocked");
        assert_eq!(self.noted_alerts("critical").len(), 1, "{:?}", self.noted_alerts("critical"));
    }
}
