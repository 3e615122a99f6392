//! The functions behind the prelude's Web globals. `js/native.d.ts` declares them.

use encoding_rs::Encoding;
use jiff::{Timestamp, tz::TimeZone};
use ring::{digest, hmac};
use rquickjs::{Ctx, Exception, Function, IntoJs, Object, Result, TypedArray, Value};
use url::{Url, quirks};

type Bytes<'js> = TypedArray<'js, u8>;

pub(crate) fn functions<'js>(ctx: &Ctx<'js>) -> Result<Object<'js>> {
    let object = Object::new(ctx.clone())?;
    object.set("parseUrl", Function::new(ctx.clone(), parse_url)?)?;
    object.set("setUrl", Function::new(ctx.clone(), set_url)?)?;
    object.set("encode", Function::new(ctx.clone(), |ctx: Ctx<'js>, text: String| Bytes::new_copy(ctx, text))?)?;
    object.set("encodingName", Function::new(ctx.clone(), encoding_name)?)?;
    object.set("decode", Function::new(ctx.clone(), decode)?)?;
    object.set("random", Function::new(ctx.clone(), random)?)?;
    object.set("digest", Function::new(ctx.clone(), hash)?)?;
    object.set("hmac", Function::new(ctx.clone(), sign)?)?;
    object.set("zone", Function::new(ctx.clone(), zone)?)?;
    Ok(object)
}

fn or_null<'js>(ctx: &Ctx<'js>, value: Option<impl IntoJs<'js>>) -> Result<Value<'js>> {
    value.map_or_else(|| Ok(Value::new_null(ctx.clone())), |value| value.into_js(ctx))
}

#[expect(unsafe_code, reason = "the engine has no other way to a typed array's bytes")]
fn copied(bytes: &Bytes) -> Result<Vec<u8>> {
    // SAFETY: no script runs, and so none can change or detach the buffer, before it is copied.
    unsafe { bytes.as_bytes() }.map(<[u8]>::to_vec).ok_or(rquickjs::Error::new_from_js("a detached buffer", "bytes"))
}

fn parts<'js>(ctx: &Ctx<'js>, url: Option<Url>) -> Result<Value<'js>> {
    let object = url.map(|url| {
        let object = Object::new(ctx.clone())?;
        object.set("origin", quirks::origin(&url))?;
        for (name, part) in [
            ("href", quirks::href(&url)),
            ("protocol", quirks::protocol(&url)),
            ("username", quirks::username(&url)),
            ("password", quirks::password(&url)),
            ("host", quirks::host(&url)),
            ("hostname", quirks::hostname(&url)),
            ("port", quirks::port(&url)),
            ("pathname", quirks::pathname(&url)),
            ("search", quirks::search(&url)),
            ("hash", quirks::hash(&url)),
        ] {
            object.set(name, part)?;
        }
        Result::Ok(object)
    });
    or_null(ctx, object.transpose()?)
}

fn parse_url(ctx: Ctx<'_>, input: String, base: Option<String>) -> Result<Value<'_>> {
    parts(&ctx, base.map_or_else(|| Url::parse(&input), |base| Url::parse(&base)?.join(&input)).ok())
}

/// As in a browser, a value that does not fit changes nothing.
fn set_url(ctx: Ctx<'_>, href: String, part: String, value: String) -> Result<Value<'_>> {
    let mut url = Url::parse(&href).ok();
    if let Some(url) = &mut url {
        match part.as_str() {
            "protocol" => _ = quirks::set_protocol(url, &value),
            "username" => _ = quirks::set_username(url, &value),
            "password" => _ = quirks::set_password(url, &value),
            "host" => _ = quirks::set_host(url, &value),
            "hostname" => _ = quirks::set_hostname(url, &value),
            "port" => _ = quirks::set_port(url, &value),
            "pathname" => quirks::set_pathname(url, &value),
            "search" => quirks::set_search(url, &value),
            _ => quirks::set_hash(url, &value),
        }
    }
    parts(&ctx, url)
}

fn encoding_name(ctx: Ctx<'_>, label: String) -> Result<Value<'_>> {
    or_null(&ctx, Encoding::for_label_no_replacement(label.as_bytes()).map(|found| found.name().to_lowercase()))
}

fn decode<'js>(ctx: Ctx<'js>, bytes: Bytes<'js>, label: String, is_fatal: bool) -> Result<Value<'js>> {
    let (bytes, encoding) = (copied(&bytes)?, Encoding::for_label(label.as_bytes()).unwrap_or(encoding_rs::UTF_8));
    let (text, is_malformed) = encoding.decode_without_bom_handling(&bytes);
    or_null(&ctx, (!is_fatal || !is_malformed).then_some(&*text))
}

fn random(ctx: Ctx<'_>, length: u32) -> Result<Bytes<'_>> {
    let mut bytes = vec![0; length.min(1 << 16) as usize];
    getrandom::fill(&mut bytes).map_err(|error| Exception::throw_internal(&ctx, &error.to_string()))?;
    Bytes::new_copy(ctx, bytes)
}

fn algorithm(name: &str) -> hmac::Algorithm {
    match name {
        "SHA-1" => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
        "SHA-384" => hmac::HMAC_SHA384,
        "SHA-512" => hmac::HMAC_SHA512,
        _ => hmac::HMAC_SHA256,
    }
}

fn hash<'js>(ctx: Ctx<'js>, name: String, bytes: Bytes<'js>) -> Result<Bytes<'js>> {
    Bytes::new_copy(ctx, digest::digest(algorithm(&name).digest_algorithm(), &copied(&bytes)?))
}

fn sign<'js>(ctx: Ctx<'js>, name: String, key: Bytes<'js>, bytes: Bytes<'js>) -> Result<Bytes<'js>> {
    Bytes::new_copy(ctx, hmac::sign(&hmac::Key::new(algorithm(&name), &copied(&key)?), &copied(&bytes)?))
}

fn zone(ctx: Ctx<'_>, milliseconds: f64, name: Option<String>) -> Result<Value<'_>> {
    let Ok(zone) = name.map_or_else(|| Ok(TimeZone::system()), |name| TimeZone::get(&name)) else {
        return Ok(Value::new_null(ctx));
    };
    let info = zone.to_offset_info(Timestamp::from_millisecond(milliseconds as i64).unwrap_or_default());
    let object = Object::new(ctx)?;
    object.set("name", zone.iana_name().unwrap_or("UTC"))?;
    object.set("offsetSeconds", info.offset().seconds())?;
    object.set("abbreviation", info.abbreviation())?;
    Ok(object.into_value())
}
