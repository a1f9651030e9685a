//! Reads a cron line by Debian's rules.

use super::CalendarRule;
use super::rule::DayMatching;

/// The error for a well-formed line that matches no date, such as 30 February.
pub const CRON_NEVER_FIRES: &str = "this cron line can never fire: no date matches it";

const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const MONTHS: [&str; 13] =
    ["", "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

pub struct CronField {
    pub name: &'static str,
    pub first: u8,
    pub last: u8,
    /// The name of each number, from 0.
    names: &'static [&'static str],
}

pub const FIELDS: [CronField; 6] = [
    CronField { name: "second", first: 0, last: 59, names: &[] },
    CronField { name: "minute", first: 0, last: 59, names: &[] },
    CronField { name: "hour", first: 0, last: 23, names: &[] },
    CronField { name: "day of month", first: 1, last: 31, names: &[] },
    CronField { name: "month", first: 1, last: 12, names: &MONTHS },
    CronField { name: "weekday", first: 0, last: 6, names: &WEEKDAYS },
];

impl CalendarRule {
    pub fn cron(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let written: Vec<_> = expand_nickname(&text)?.split_whitespace().collect();
        let seconds = match written.len() {
            5 => Some("0"),
            6 => None,
            count => {
                return Err(format!(
                    "a cron line has five fields (minute, hour, day of month, month, weekday), \
                     or six with seconds first; this one has {count}"
                ));
            }
        };
        let fields = seconds.into_iter().chain(written).zip(&FIELDS);
        let fields: Vec<_> =
            fields.map(|(text, field)| field.tidy(text)).collect::<Result<_, _>>()?;

        let starred = |index: usize| fields[index].starts_with('*');
        let days = if starred(3) || starred(5) { DayMatching::Both } else { DayMatching::Either };
        let line = Self::new(&fields.join(" "), days, starred(1) || starred(2))
            .map_err(|_| name_the_bad_field(&fields))?;
        if line.can_fire() { Ok(line) } else { Err(CRON_NEVER_FIRES.into()) }
    }
}

fn expand_nickname(text: &str) -> Result<&str, String> {
    Ok(match text {
        "@yearly" | "@annually" => "0 0 1 1 *",
        "@monthly" => "0 0 1 * *",
        "@weekly" => "0 0 * * 0",
        "@daily" | "@midnight" => "0 0 * * *",
        "@hourly" => "0 * * * *",
        "@reboot" => return Err("instead of @reboot, write `on_start = true`".into()),
        _ if text.starts_with('@') => {
            return Err(format!("{text:?} is not @hourly, @daily, @weekly, @monthly or @yearly"));
        }
        _ => text,
    })
}

/// croner does not say which field it refused, so each is tried alone.
fn name_the_bad_field(fields: &[String]) -> String {
    let bad = (0..FIELDS.len()).find(|&index| {
        let mut alone = ["*"; 6];
        alone[index] = &fields[index];
        CalendarRule::new(&alone.join(" "), DayMatching::Both, true).is_err()
    });
    bad.map_or("this is not a cron line".into(), |index| FIELDS[index].refusal(&fields[index]))
}

impl CronField {
    /// Lets a range end on Sunday as 0, and refuses what croner would take but cron does not.
    fn tidy(&self, text: &str) -> Result<String, String> {
        let quartz_w = text.contains('w') && self.names.is_empty();
        if quartz_w || text.contains(['?', '+']) {
            return Err(self.refusal(text));
        }
        let parts = text.split(',').map(|part| self.tidy_range(part));
        Ok(parts.collect::<Result<Vec<_>, _>>()?.join(","))
    }

    fn tidy_range(&self, part: &str) -> Result<String, String> {
        let (range, step) = part.split_at(part.find('/').unwrap_or(part.len()));
        let Some((from, to)) = range.split_once('-') else { return Ok(part.into()) };
        match (self.number(from), self.number(to)) {
            (Some(1..), Some(0)) if self.names == WEEKDAYS => Ok(format!("{from}-7{step}")),
            (Some(start), Some(end)) if start > end => {
                let like = |model: &str, number: u8| match self.names.get(usize::from(number)) {
                    Some(name) if model.parse::<u8>().is_err() => (*name).to_owned(),
                    _ => number.to_string(),
                };
                let (last, first) = (like(from, self.last.max(start)), like(to, self.first));
                Err(format!(
                    "the {} range {range} wraps around, which cron does not allow: \
                     write {from}-{last},{first}-{to}",
                    self.name
                ))
            }
            _ => Ok(part.into()),
        }
    }

    pub fn number(&self, text: &str) -> Option<u8> {
        let named = || self.names.iter().position(|name| *name == text)?.try_into().ok();
        let highest = self.last + u8::from(self.names == WEEKDAYS);
        text.parse().ok().or_else(named).filter(|number| (self.first..=highest).contains(number))
    }

    pub fn refusal(&self, text: &str) -> String {
        let Self { name, first, last, names } = self;
        let names = match names.get(usize::from(*first)..) {
            Some([from, .., to]) => format!(" or {from} to {to}"),
            _ => String::new(),
        };
        format!(
            "the {name} field cannot be {text:?}: it takes {first} to {last}{names}, \
             with `*`, `,`, `-` and `/`"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapping_range_is_refused_with_the_way_to_write_it() {
        for (text, advice) in [
            ("0 8 * * fri-mon", "write fri-sat,sun-mon"),
            ("0 8 * * 5-1", "write 5-6,0-1"),
            ("0 22-2 * * *", "write 22-23,0-2"),
            ("0 8 * nov-feb *", "write nov-dec,jan-feb"),
            ("50-10/5 * * * *", "write 50-59,0-10"),
        ] {
            assert!(CalendarRule::cron(text).unwrap_err().ends_with(advice), "{text}");
        }
    }

    #[test]
    fn weekday_ranges_reach_sunday_only_when_they_say_so() {
        for (weekdays, words) in [
            ("fri-sun", "Fri-Sun"),
            ("5-7", "Fri-Sun"),
            ("5-0", "Fri-Sun"),
            ("2-7/2", "Tue, Thu and Sat"),
            ("1-7/2", "Mon, Wed, Fri and Sun"),
            ("0-0", "Sun"),
        ] {
            let line = CalendarRule::cron(&format!("0 8 * * {weekdays}")).unwrap();
            assert_eq!(line.words(), format!("at 08:00 on {words}"));
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("* * * *", "has 4"),
            ("0 0 0 1 1 * 2027", "has 7"),
            ("61 * * * *", "minute field"),
            ("0 24 * * *", "hour field"),
            ("0 0 15W * *", "day of month field"),
            ("0 0 * 13 *", "month field"),
            ("0 0 * * 8", "weekday field"),
            ("*/0 * * * *", "minute field"),
            ("0 0 30 2 *", "never fire"),
            ("0 0 31 4,6 *", "never fire"),
            ("@reboot", "on_start"),
            ("@often", "@hourly"),
        ] {
            assert!(CalendarRule::cron(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
