//! Figures and words as the command line and the pages both show them.

use crate::{Cap, Finding, Plan, Resources, Spend};

/// To the cent, or to two figures where that is more.
pub fn dollars(usd: f64) -> String {
    let places = if usd > 0.0 { (1.0 - usd.log10().floor()).clamp(2.0, 9.0) as usize } else { 2 };
    format!("${usd:.places$}")
}

pub fn milliseconds(ms: f64) -> String {
    match ms {
        ..10.0 => format!("{ms:.1} ms"),
        ..1000.0 => format!("{ms:.0} ms"),
        ..120_000.0 => format!("{:.2} s", ms / 1000.0),
        _ => format!("{:.0} min", ms / 60_000.0),
    }
}

/// With a comma between its thousands.
pub fn thousands(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", thousands(count / 1000), count % 1000) }
}

/// A number with its noun, which takes an `s` unless there is one of it.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or_default() {
        1 => format!("1 {noun}"),
        number => format!("{} {noun}s", thousands(number)),
    }
}

/// An enum's name as JSON spells it.
pub fn name_of(value: impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|name| Some(name.as_str()?.to_owned())).unwrap_or_default()
}

impl Finding {
    pub fn well(subject: &str, detail: impl ToString) -> Self {
        Self { subject: subject.into(), ok: true, detail: detail.to_string(), advice: None }
    }

    pub fn ill(subject: &str, detail: impl ToString, advice: impl ToString) -> Self {
        Self { ok: false, advice: Some(advice.to_string()), ..Self::well(subject, detail) }
    }
}

impl Spend {
    pub fn cost_text(&self) -> String {
        match self.cost_usd {
            Some(usd) => dollars(usd),
            None if self.known_cost_usd > 0.0 => format!("{} + unknown", dollars(self.known_cost_usd)),
            None => "unknown".into(),
        }
    }

    pub fn tokens(&self) -> Option<u64> {
        [self.input_tokens, self.cache_read_tokens, self.cache_write_tokens, self.output_tokens].into_iter().sum()
    }

    /// One of its counters, with a `+` if some calls are missing from it.
    pub fn count_text(&self, count: Option<u64>) -> String {
        count.map_or("unknown".into(), |count| thousands(count) + if self.unreported_calls > 0 { "+" } else { "" })
    }

    /// Its calls, input, cached input, output and cost.
    pub fn cells(&self) -> [String; 5] {
        let cached = self.cache_read_tokens.zip(self.cache_write_tokens).map(|(read, write)| read + write);
        let [input, cached, output] =
            [self.input_tokens, cached, self.output_tokens].map(|count| self.count_text(count));
        [thousands(self.calls), input, cached, output, self.cost_text()]
    }
}

impl Cap {
    pub fn whose(&self) -> String {
        self.agent
            .iter()
            .fold(self.mount.clone().unwrap_or("all mounts".into()), |mount, agent| format!("{mount} · {agent}"))
    }

    pub fn limit_text(&self) -> String {
        self.usd.map_or_else(|| format!("{} tokens", thousands(self.tokens())), dollars)
    }

    pub fn used_text(&self) -> String {
        self.used_usd.map(dollars).or(self.used_tokens.map(thousands)).unwrap_or_default()
    }
}

impl Resources {
    /// Labels with their figures.
    pub fn figures(&self) -> Vec<(&'static str, String)> {
        let size = |bytes: u64| {
            if bytes < 1 << 30 {
                format!("{:.1} MiB", bytes as f64 / 1048576.0)
            } else {
                format!("{:.1} GiB", bytes as f64 / 1073741824.0)
            }
        };
        let free = |available, total| format!("{} free of {}", size(available), size(total));
        let own = [
            ("Processor", format!("{}% of {} cores", self.cpu_percent, self.cores)),
            ("Memory", free(self.available_memory_bytes, self.memory_bytes)),
            ("Disk", free(self.available_disk_bytes, self.disk_bytes)),
        ];
        own.into_iter().chain(self.session_store_bytes.map(|bytes| ("Session store", size(bytes)))).collect()
    }
}

impl Plan {
    pub fn title(&self) -> String {
        format!("{} {}", if self.provider == "claude" { "Claude" } else { "ChatGPT" }, self.name()).trim_end().into()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_small_cost_is_not_rounded_to_nothing() {
        assert_eq!(
            [0.0, 0.000_291, 0.05, 0.5, 1234.567].map(super::dollars),
            ["$0.00", "$0.00029", "$0.050", "$0.50", "$1234.57"]
        );
    }
}
