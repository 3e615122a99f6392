//! A request's JSON. It borrows the conversation, all of which goes out again with every call.

use std::borrow::Cow;

use serde::{Serialize, Serializer};
use serde_json::Value;

#[derive(Default, Serialize)]
#[serde(untagged)]
pub(super) enum Json<'a> {
    /// An object leaves such a field out.
    #[default]
    Absent,
    Flag(bool),
    Number(u32),
    Text(Cow<'a, str>),
    /// As it was given.
    Kept(&'a Value),
    List(Vec<Json<'a>>),
    #[serde(serialize_with = "present_fields")]
    Object(Vec<(&'a str, Json<'a>)>),
}

fn present_fields<S: Serializer>(fields: &[(&str, Json)], serializer: S) -> Result<S::Ok, S::Error> {
    let present = fields.iter().filter(|(_, value)| !matches!(value, Json::Absent | Json::Kept(Value::Null)));
    serializer.collect_map(present.map(|(name, value)| (name, value)))
}

macro_rules! object {
    ($($name:tt: $value:expr),* $(,)?) => { Json::Object(vec![$(($name, Json::from($value))),*]) };
}
pub(super) use object;

macro_rules! conversions {
    ($($source:ty => $variant:ident),*) => {$(
        impl<'a> From<$source> for Json<'a> {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions!(bool => Flag, u32 => Number, &'a str => Text, &'a String => Text, String => Text, Cow<'a, str> => Text);
conversions!(&'a Value => Kept, Vec<Json<'a>> => List);

impl<'a, T: Into<Json<'a>>> From<Option<T>> for Json<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

impl<'a> Json<'a> {
    /// A list, unless it would be empty.
    pub fn unless_empty(items: impl IntoIterator<Item = Self>) -> Option<Self> {
        Some(Vec::from_iter(items)).filter(|items| !items.is_empty()).map(Self::List)
    }

    /// Adds a field to an object.
    pub fn add(&mut self, name: &'a str, value: Self) {
        if let Self::Kept(Value::Object(fields)) = *self {
            *self = Self::Object(fields.iter().map(|(name, value)| (name.as_str(), value.into())).collect());
        }
        if let Self::Object(fields) = self {
            fields.push((name, value));
        }
    }

    pub fn write_to(&self, bytes: &mut Vec<u8>) {
        serde_json::to_writer(bytes, self).expect("its keys are strings");
    }
}

/// Messages of parts, in which the roles alternate as several providers want them to.
#[derive(Default)]
pub(super) struct Turns<'a>(pub Vec<(&'static str, Vec<Json<'a>>)>);

impl<'a> Turns<'a> {
    pub fn push(&mut self, role: &'static str, mut parts: Vec<Json<'a>>) {
        match self.0.last_mut().filter(|(last, _)| *last == role) {
            Some((_, earlier)) => earlier.append(&mut parts),
            None if parts.is_empty() => {}
            None => self.0.push((role, parts)),
        }
    }

    /// `field` holds the parts of each.
    pub fn into_list(self, field: &'static str) -> Vec<Json<'a>> {
        self.0.into_iter().map(|(role, parts)| object! { "role": role, field: parts }).collect()
    }
}
