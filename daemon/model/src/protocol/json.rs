//! A request's JSON. It borrows the conversation, all of which goes out again with every call.

use std::{borrow::Cow, sync::Arc};

use serde::Serialize;
use serde_json::{Value, value::RawValue};

#[derive(Default)]
pub(super) enum Json<'a> {
    /// An object leaves such a field out.
    #[default]
    Absent,
    Flag(bool),
    Number(u32),
    Text(Cow<'a, str>),
    /// As it was given.
    Kept(&'a Value),
    Raw(&'a RawValue),
    List(Vec<Json<'a>>),
    Object(Vec<(&'a str, Json<'a>)>),
    /// One or more items of a list, with the commas between them.
    Encoded(Arc<Vec<u8>>),
}

fn write_plain(value: &impl Serialize, bytes: &mut Vec<u8>) {
    serde_json::to_writer(bytes, value).expect("its keys are strings");
}

fn write_each<T>(ends: &[u8; 2], items: impl Iterator<Item = T>, bytes: &mut Vec<u8>, write: impl Fn(T, &mut Vec<u8>)) {
    bytes.push(ends[0]);
    for (place, item) in items.enumerate() {
        bytes.extend((place > 0).then_some(b','));
        write(item, bytes);
    }
    bytes.push(ends[1]);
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
conversions!(&'a Value => Kept, &'a RawValue => Raw, Vec<Json<'a>> => List);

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

    /// Of a message that [`Turns`] has made.
    pub fn last_part(&mut self) -> Option<&mut Self> {
        let Self::Object(fields) = self else { return None };
        if let (_, Self::List(parts)) = fields.last_mut()? { parts.last_mut() } else { None }
    }

    pub fn write_to(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Absent => write_plain(&(), bytes),
            Self::Flag(flag) => write_plain(flag, bytes),
            Self::Number(number) => write_plain(number, bytes),
            Self::Text(text) => write_plain(text, bytes),
            Self::Kept(value) => write_plain(value, bytes),
            Self::Raw(value) => bytes.extend_from_slice(value.get().as_bytes()),
            Self::List(items) => write_each(b"[]", items.iter(), bytes, Self::write_to),
            Self::Object(fields) => {
                let present =
                    fields.iter().filter(|(_, value)| !matches!(value, Self::Absent | Self::Kept(Value::Null)));
                write_each(b"{}", present, bytes, |(name, value), bytes| {
                    write_plain(name, bytes);
                    bytes.push(b':');
                    value.write_to(bytes);
                });
            }
            Self::Encoded(items) => {
                // With room for what follows, so that the largest part is copied once.
                bytes.reserve(items.len() + bytes.capacity());
                bytes.extend_from_slice(items);
            }
        }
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
