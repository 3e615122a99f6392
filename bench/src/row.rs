//! The benchmark's one table.

use comfy_table::{Table, presets};

#[derive(Clone, Copy)]
pub enum Target {
    /// At least so many times as good as the peer.
    Ahead(f64),
    /// At most so many times the floor.
    Times(f64),
    /// At most so much more than the floor.
    Plus(f64),
    Under(f64),
    Over(f64),
}

/// One figure of roost's, with what it is judged against.
pub struct Row {
    measure: String,
    pub own: f64,
    /// More is better.
    is_rate: bool,
    peer: Option<(f64, String)>,
    floor: Option<(f64, String)>,
    target: Option<Target>,
}

/// To three figures.
fn number(value: f64) -> String {
    format!("{value:.*}", [100.0, 10.0].into_iter().filter(|bound| value < *bound).count())
}

impl Row {
    pub fn new(measure: impl Into<String>, own: f64) -> Self {
        Self { measure: measure.into(), own, is_rate: false, peer: None, floor: None, target: None }
    }

    pub fn rate(measure: &str, own: f64) -> Self {
        Self { is_rate: true, ..Self::new(measure, own) }
    }

    pub fn under(measure: &str, own: f64, limit: f64) -> Self {
        Self::new(measure, own).target(Target::Under(limit))
    }

    /// Of several peers, the best is kept.
    pub fn peer(self, figure: f64, name: &str) -> Self {
        match self.peer {
            Some((best, _)) if self.lead(best, figure) >= 1.0 => self,
            _ => Self { peer: Some((figure, name.into())), ..self },
        }
    }

    pub fn floor(self, figure: f64, what: &str) -> Self {
        Self { floor: Some((figure, what.into())), ..self }
    }

    pub fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    /// How many times as good the one is as the other.
    fn lead(&self, one: f64, other: f64) -> f64 {
        if self.is_rate { one / other } else { other / one }
    }

    fn verdict(&self) -> Option<String> {
        let (wanted, is_met) = match self.target? {
            Target::Ahead(times) => (format!("{times}x ahead"), self.lead(self.own, self.peer.as_ref()?.0) >= times),
            Target::Times(times) => (format!("{times}x floor"), self.lead(self.floor.as_ref()?.0, self.own) <= times),
            Target::Plus(more) => (format!("floor + {more}"), self.own <= self.floor.as_ref()?.0 + more),
            Target::Under(limit) => (format!("up to {limit}"), self.own <= limit),
            Target::Over(limit) => (format!("{limit} or more"), self.own >= limit),
        };
        Some(if is_met { wanted } else { format!("**missed:** {wanted}") })
    }

    fn cells(&self) -> [String; 7] {
        let shown = |other: &Option<(f64, String)>, ratio: &dyn Fn(f64) -> f64| {
            let cells =
                |(figure, name): &(f64, String)| [format!("{}, {name}", number(*figure)), number(ratio(*figure)) + "x"];
            other.as_ref().map(cells).unwrap_or_default()
        };
        let [peer, ahead] = shown(&self.peer, &|peer| self.lead(self.own, peer));
        let [floor, over] = shown(&self.floor, &|floor| self.lead(floor, self.own));
        [self.measure.clone(), number(self.own), peer, ahead, floor, over, self.verdict().unwrap_or_default()]
    }
}

/// `parts` are a heading and its rows.
pub fn table(parts: &[(&str, Vec<Row>)]) -> Table {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(["Measure", "roost", "Best peer", "Ahead", "Floor", "Over", "Target"]);
    for (heading, rows) in parts {
        table.add_row([format!("**{heading}**")]).add_rows(rows.iter().map(Row::cells));
    }
    table
}
