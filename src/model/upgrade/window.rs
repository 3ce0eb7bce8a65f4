//! Times of day: the plan's `window`, and `--deadline`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::civil::{Date, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, Zoned};

use crate::model::output::words;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The hours in which nodes may be upgraded. One that passes midnight belongs to the day on which it opens.
#[derive(Clone, Debug)]
pub struct Window {
    text: String,
    days: Vec<Weekday>,
    opens: Time,
    closes: Time,
    zone: TimeZone,
}

/// One time that a window is open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Opening {
    pub from: Zoned,
    pub until: Zoned,
}

impl Window {
    /// The opening that `now` is in, or else the next. Openings that touch count as one.
    pub fn next(&self, now: Timestamp) -> Option<Opening> {
        let yesterday = now.to_zoned(self.zone.clone()).date().yesterday().ok()?;
        let days = yesterday.series(1.day()).take(16).filter(|day| self.days.contains(&day.weekday()));
        let mut openings = days.filter_map(|day| self.on(day)).filter(|opening| opening.until.timestamp() > now);
        let first = openings.next()?;
        Some(openings.fold(first, |so_far, next| match next.from <= so_far.until {
            true => Opening { until: next.until, ..so_far },
            false => so_far,
        }))
    }

    fn on(&self, day: Date) -> Option<Opening> {
        let last_day = if self.closes <= self.opens { day.tomorrow().ok()? } else { day };
        let at = |day: Date, time: Time| day.to_datetime(time).to_zoned(self.zone.clone()).ok();
        Some(Opening { from: at(day, self.opens)?, until: at(last_day, self.closes)? })
    }

    /// For an execution plan.
    pub fn note(&self, now: Timestamp) -> Option<String> {
        let Opening { from, until } = self.next(now)?;
        Some(match from.timestamp() <= now {
            true => format!("The window is open until {}, and no node starts that would end later.", shown(&until)),
            false => format!("The window is closed until {}, and no node starts before then.", shown(&from)),
        })
    }
}

/// `Sat 2026-10-24 22:00 CEST`.
pub fn shown(time: &Zoned) -> String {
    time.strftime("%a %F %H:%M %Z").to_string()
}

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refusal = |cause: String| format!("{cause}; write it like \"Sat 22:00-04:00 Europe/Berlin\"");
        let dashed = text.replace(['–', '—'], "-");
        let tight = dashed.split('-').map(str::trim).collect::<Vec<_>>().join("-").replace(',', " ");
        let words: Vec<&str> = tight.split_whitespace().collect();
        let hours = words.iter().position(|word| word.contains(':'));
        let (days, rest) = words.split_at(hours.unwrap_or(words.len()));
        let Some(((opens, closes), zone)) =
            rest.split_first().and_then(|(hours, zone)| Some((hours.split_once('-')?, zone)))
        else {
            return Err(refusal(format!("`{text}` has no hours from one time to another")));
        };
        let days = if days.is_empty() { &["mon-sun"] } else { days };
        let days: Result<Vec<_>, String> = days.iter().map(|days| weekdays(days)).collect();
        Ok(Self {
            text: text.trim().to_owned(),
            days: days.map_err(refusal)?.concat(),
            opens: time(opens).map_err(refusal)?,
            closes: end(closes).map_err(refusal)?,
            zone: time_zone(&zone.join(" ")).map_err(refusal)?,
        })
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// `Sat`, or `Fri-Mon`.
fn weekdays(text: &str) -> Result<Vec<Weekday>, String> {
    let day = |name: &str| {
        let is_it = |(_, full): &(Weekday, &str)| name.len() >= 3 && full.starts_with(&name.to_lowercase());
        let found = Weekday::Monday.cycle_forward().zip(DAYS).find(is_it);
        found.map(|(day, _)| day).ok_or_else(|| format!("`{name}` is no day of the week"))
    };
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last) = (day(first)?, day(last)?);
    Ok(first.cycle_forward().take(usize::from(last.since(first).unsigned_abs()) + 1).collect())
}

fn time(text: &str) -> Result<Time, String> {
    Time::strptime("%H:%M", text).map_err(|_| format!("`{text}` is no time of day on the 24-hour clock"))
}

fn end(text: &str) -> Result<Time, String> {
    if text == "24:00" { Ok(Time::midnight()) } else { time(text) }
}

/// With no name, this machine's.
fn time_zone(name: &str) -> Result<TimeZone, String> {
    match name {
        "" => Ok(TimeZone::system()),
        _ => TimeZone::get(name).map_err(|_| format!("`{name}` is no time zone")),
    }
}

/// When a command is to have ended.
#[derive(Clone, Debug)]
pub enum EndBy {
    After(Duration),
    /// The next time that the clock shows this.
    Clock(Time, TimeZone),
}

impl EndBy {
    pub fn time_left(&self, now: Timestamp) -> Duration {
        let (time, zone) = match self {
            Self::After(length) => return *length,
            Self::Clock(time, zone) => (*time, zone),
        };
        let days = now.to_zoned(zone.clone()).date().series(1.day()).take(2);
        let mut times = days.filter_map(|day| zone.to_timestamp(day.to_datetime(time)).ok());
        times.find_map(|end| end.duration_since(now).try_into().ok()).unwrap_or_default()
    }

    /// A time of day that has just passed means tomorrow's, and one with no zone may be another zone's than was meant.
    pub fn note(&self, now: Timestamp) -> Option<String> {
        let Self::Clock(_, zone) = self else { return None };
        let left = self.time_left(now);
        let end = now.checked_add(left).ok()?.to_zoned(zone.clone());
        Some(format!("The deadline is {}, in {}.", shown(&end), words::span(left)))
    }
}

impl FromStr for EndBy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (clock, zone) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        let read = match clock.contains(':') {
            true => end(clock).and_then(|time| Ok(Self::Clock(time, time_zone(zone.trim())?))),
            false => humantime::parse_duration(text).map(Self::After).map_err(|error| error.to_string()),
        };
        read.map_err(|cause| format!("{cause}; write it like 2h, 04:00 or '04:00 Europe/Berlin'"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(window: &str, now: &str) -> String {
        let Opening { from, until } = window.parse::<Window>().unwrap().next(now.parse().unwrap()).unwrap();
        format!("{} to {}, {}h", shown(&from), shown(&until), until.duration_since(&from).as_hours())
    }

    #[test]
    fn a_window_goes_by_its_own_clock_across_midnight() {
        let window = "Sat 22:00-04:00 Europe/Berlin";
        let autumn = "Sat 2026-10-24 22:00 CEST to Sun 2026-10-25 04:00 CET, 7h";
        for now in ["2026-10-18T02:00Z", "2026-10-24T20:00Z", "2026-10-25T02:59Z"] {
            assert_eq!(next(window, now), autumn, "{now}");
        }
        assert_eq!(next(window, "2026-10-25T03:00Z"), "Sat 2026-10-31 22:00 CET to Sun 2026-11-01 04:00 CET, 6h");
        assert_eq!(next(window, "2027-03-27T12:00Z"), "Sat 2027-03-27 22:00 CET to Sun 2027-03-28 04:00 CEST, 5h");
        // That night has no 02:30.
        assert!(next("Sun 02:30-06:00 Europe/Berlin", "2027-03-27T12:00Z").starts_with("Sun 2027-03-28 03:30 CEST"));
    }

    #[test]
    fn days_are_read_as_people_write_them() {
        let weekend = "Sat 2027-01-02 00:00 UTC to Mon 2027-01-04 00:00 UTC, 48h";
        for window in ["Sat,Sun 00:00-24:00 UTC", "saturday, SUNDAY 0:00 – 0:00 utc", "Sat - Sun 00:00-24:00 UTC"] {
            assert_eq!(next(window, "2026-12-30T12:00Z"), weekend, "{window}");
        }
        assert!(next("Fri-Mon 09:00-10:00 UTC", "2027-01-03T12:00Z").starts_with("Mon 2027-01-04 09:00"));
        assert!(next("09:00-10:00 Etc/GMT-1", "2026-12-30T12:00Z").starts_with("Thu 2026-12-31 09:00"));
    }

    #[test]
    fn a_bad_window_names_its_fault() {
        for (window, cause) in [
            ("Sat", "has no hours"),
            ("Sat 22:00 UTC", "has no hours"),
            ("Sa 22:00-04:00", "`Sa` is no day"),
            ("Sat 22:00-25:00", "`25:00` is no time"),
            ("Sat 24:00-04:00", "`24:00` is no time"),
            ("Sat 10:00pm-4:00am", "`10:00pm` is no time"),
            ("Sat 22:00-04:00 Berlin", "`Berlin` is no time zone"),
        ] {
            assert!(window.parse::<Window>().unwrap_err().contains(cause), "{window}");
        }
    }

    #[test]
    fn a_deadline_is_a_length_or_the_next_such_time() {
        let hours = |text: &str| {
            text.parse::<EndBy>().map(|end| end.time_left("2026-10-24T20:00Z".parse().unwrap()).as_secs() / 3600)
        };
        let read = ["1h 60m", "21:00 UTC", "19:00 UTC", "4:00 Europe/Berlin"].map(hours);
        assert_eq!(read, [Ok(2), Ok(1), Ok(23), Ok(7)]);
        assert!(["25:00", "04:00 Mars", "soon"].map(hours).iter().all(Result::is_err));
    }

    #[test]
    fn a_deadline_by_the_clock_says_which_day_it_is() {
        let note = |text: &str| text.parse::<EndBy>().unwrap().note("2026-12-31T03:05Z".parse().unwrap());
        assert_eq!(note("04:00 Europe/Berlin").unwrap(), "The deadline is Fri 2027-01-01 04:00 CET, in 23h55m.");
        assert_eq!(note("2h"), None);
    }
}
