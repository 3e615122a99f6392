//! The messages whose JSON form is not their fields.

use serde::{Serialize, Serializer, ser::Error};

/// `google.protobuf.Timestamp`, shown as RFC 3339 to the millisecond.
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message)]
pub struct Timestamp {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(time: jiff::Timestamp) -> Self {
        Self { seconds: time.as_second(), nanos: time.subsec_nanosecond() }
    }
}

impl From<Timestamp> for jiff::Timestamp {
    fn from(time: Timestamp) -> Self {
        Self::new(time.seconds, time.nanos).unwrap_or_default()
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:.3}", jiff::Timestamp::from(*self)))
    }
}

/// `google.protobuf.Duration`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, prost::Message, Serialize)]
pub struct Duration {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

/// `roost.v1.Json`, shown as the value that it holds.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Json {
    #[prost(string, tag = "1")]
    pub text: String,
}

impl Json {
    pub fn of(value: &impl Serialize) -> Self {
        Self { text: serde_json::to_string(value).unwrap_or_default() }
    }

    pub fn value(&self) -> serde_json::Result<serde_json::Value> {
        serde_json::from_str(&self.text)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().map_err(S::Error::custom)?.serialize(serializer)
    }
}

/// Shows an enum field by name, or by number if it comes from a newer peer.
pub(crate) fn name<E: TryFrom<i32> + Serialize, S: Serializer>(number: &i32, serializer: S) -> Result<S::Ok, S::Error> {
    match E::try_from(*number) {
        Ok(known) => known.serialize(serializer),
        Err(_) => serializer.serialize_i32(*number),
    }
}
