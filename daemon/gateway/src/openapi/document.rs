//! Reading an OpenAPI 3 document.

use std::{collections::BTreeSet, sync::LazyLock};

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Map, Value, json};
use url::Url;

use super::{
    Layout,
    operation::{Body, Operation, Parameter, Place, plain},
    schema::{Converter, resolve},
};
use crate::{
    Failure,
    integrations::{TokenPlace, ToolDef, ToolList, web_url},
};

const METHODS: [&str; 7] = ["get", "post", "put", "patch", "delete", "head", "options"];
const MAX_DESCRIPTION_CHARS: usize = 1000;
/// OpenAPI says that parameters for these are to be ignored.
const OWN_HEADERS: [&str; 3] = ["accept", "content-type", "authorization"];

/// The schema of a body that is sent as the caller wrote it, such as XML.
static TEXT: LazyLock<Value> = LazyLock::new(|| json!({"type": "string"}));

pub(crate) struct Document {
    pub title: String,
    pub server: Option<Url>,
    pub token_place: Option<TokenPlace>,
    pub oauth_endpoints: Option<(String, String)>,
    pub tools: ToolList,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl Document {
    /// `from` is where it was fetched, which a server's URL may be relative to.
    pub fn parse(source: &str, from: Option<&Url>, layout: Layout) -> crate::Result<Self> {
        let source = source.trim_start_matches('\u{feff}');
        let root: Result<Value, String> = match source.trim_start().starts_with('{') {
            true => serde_json::from_str(source).map_err(|why| format!("it is not valid JSON: {why}")),
            false => serde_saphyr::from_str_with_options(source, yaml_options())
                .map_err(|why| format!("it is not valid YAML: {why}")),
        };
        let unusable = |why: &str| Failure::Invalid(format!("the OpenAPI document cannot be used: {why:.500}"));
        let root = root.map_err(|why| unusable(&why))?;
        if !root["openapi"].to_string().trim_start_matches('"').starts_with('3') {
            return Err(unusable(if root["swagger"].is_null() {
                "it has no `openapi: 3.x` field"
            } else {
                "it is Swagger 2; convert it to OpenAPI 3"
            }));
        }
        let schemes: Vec<_> = entries(&root["components"]["securitySchemes"])
            .filter_map(|(_, scheme)| resolve(&root, scheme).ok())
            .collect();
        let operations = entries(&root["paths"]).flat_map(|(_, item)| entries(item)).map(|(_, operation)| operation);
        let required =
            [&root].into_iter().chain(operations).flat_map(|holder| items(&holder["security"])).flat_map(entries);
        let required =
            required.filter_map(|(name, _)| resolve(&root, &root["components"]["securitySchemes"][name]).ok());
        let token_place = required.chain(schemes.iter().copied()).find_map(token_place);
        let server = server(&root["servers"][0], from);
        let flows = schemes
            .iter()
            .flat_map(|scheme| [&scheme["flows"]["authorizationCode"], &scheme["flows"]["clientCredentials"]]);
        let oauth_endpoints = flows.into_iter().find_map(|flow| {
            let token = flow["tokenUrl"].as_str()?;
            Some((flow["authorizationUrl"].as_str().unwrap_or(token).to_owned(), token.to_owned()))
        });

        let (mut tools, mut warnings, mut names) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (path, item) in entries(&root["paths"]).filter(|(path, _)| path.starts_with('/')) {
            let Ok(item) = resolve(&root, item).map_err(|why| warnings.push(format!("`{path}` is left out: {why}")))
            else {
                continue;
            };
            for (method, operation) in entries(item).filter(|(method, _)| METHODS.contains(&method.as_str())) {
                let name =
                    unique_name(&mut names, operation["operationId"].as_str().unwrap_or(&format!("{method} {path}")));
                match (Reader { root: &root, token_place: &token_place, server: server.as_ref(), layout })
                    .tool(&name, method, path, item, operation)
                {
                    Ok(tool) => tools.push(tool),
                    Err(why) => warnings.push(format!("`{name}` is left out: {why}")),
                }
            }
        }
        let mut tools = ToolList::new(tools, None);
        tools.warnings.extend(warnings);
        if tools.tools.is_empty() {
            return Err(unusable(tools.warnings.first().map_or("it has no operations", String::as_str)));
        }
        Ok(Self { title: text(&root["info"]["title"]).into(), server, token_place, oauth_endpoints, tools })
    }
}

/// The parser's own limits are meant for configuration files, and a large API is far beyond them.
fn yaml_options() -> serde_saphyr::Options {
    let budget = serde_saphyr::budget! { max_nodes: 10_000_000, max_events: 20_000_000, max_depth: 100 };
    serde_saphyr::options! { budget: budget, strict_booleans: true, with_snippet: false }
}

fn token_place(scheme: &Value) -> Option<TokenPlace> {
    let name = text(&scheme["name"]).to_owned();
    match (text(&scheme["type"]), text(&scheme["in"])) {
        ("http", _) if text(&scheme["scheme"]).eq_ignore_ascii_case("basic") => Some(TokenPlace::Basic),
        ("http", _) => Some(TokenPlace::Bearer),
        ("apiKey", "header") => Some(TokenPlace::Header { name, format: "{token}".into() }),
        ("apiKey", "cookie") => Some(TokenPlace::Header { name: "cookie".into(), format: format!("{name}={{token}}") }),
        ("apiKey", "query") => Some(TokenPlace::Query(name)),
        _ => None,
    }
}

fn server(server: &Value, from: Option<&Url>) -> Option<Url> {
    let fill = |url: String, (name, variable): (&String, &Value)| {
        url.replace(&format!("{{{name}}}"), &plain(&variable["default"]))
    };
    let url = entries(&server["variables"]).fold(server["url"].as_str().unwrap_or("/").to_owned(), fill);
    web_url(&url).ok().or_else(|| from?.join(&url).ok())
}

/// An operation's id, or its method and path, as the name of a tool.
pub(crate) fn tool_name(id: &str) -> String {
    let words = id.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

fn unique_name(taken: &mut BTreeSet<String>, wanted: &str) -> String {
    let stem = format!("{:.120}", tool_name(wanted));
    let mut names = (1..).map(|number| if number == 1 { stem.clone() } else { format!("{stem}_{number}") });
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

fn parameter(argument: String, name: &str, place: Place, declared: &Value) -> Parameter {
    let style = declared["style"].as_str().unwrap_or(if matches!(place, Place::Query | Place::Cookie) {
        "form"
    } else {
        "simple"
    });
    let explode = declared["explode"].as_bool().unwrap_or(style == "form");
    Parameter { argument, name: name.into(), place, style: style.into(), explode }
}

struct Reader<'a> {
    root: &'a Value,
    token_place: &'a Option<TokenPlace>,
    server: Option<&'a Url>,
    layout: Layout,
}

/// The schema of a tool's arguments while it is put together.
struct Signature<'a> {
    converter: Converter<'a>,
    properties: Map<String, Value>,
    required: Vec<Value>,
}

impl<'a> Signature<'a> {
    /// Returns the argument's name, which is `name` unless that is taken.
    fn add(&mut self, name: &str, schema: &'a Value, about: &Value, is_required: bool) -> String {
        let mut argument = name.to_owned();
        while self.properties.contains_key(&argument) {
            argument.push('_');
        }
        let mut schema = self.converter.convert(schema);
        if let (Some(schema), Some(description)) = (schema.as_object_mut(), about["description"].as_str()) {
            schema.insert("description".into(), description.into());
        }
        self.properties.insert(argument.clone(), schema);
        self.required.extend(is_required.then(|| argument.as_str().into()));
        argument
    }
}

impl<'a> Reader<'a> {
    fn tool(
        &self,
        name: &str,
        method: &str,
        path: &str,
        item: &'a Value,
        operation: &'a Value,
    ) -> Result<ToolDef, String> {
        let mut signature =
            Signature { converter: Converter::new(self.root), properties: Map::new(), required: Vec::new() };
        let mut parameters = Vec::<Parameter>::new();
        // An operation's own parameters come first, since they replace the path's.
        for declared in items(&operation["parameters"]).chain(items(&item["parameters"])) {
            let declared = resolve(self.root, declared)?;
            let place: Place = serde_json::from_value(declared["in"].clone())
                .map_err(|_| format!("a parameter is `in: {}`", declared["in"]))?;
            let name = text(&declared["name"]);
            if self.is_credential(place, name)
                || parameters.iter().any(|known| (known.place, known.name.as_str()) == (place, name))
            {
                continue;
            }
            let as_json = entries(&declared["content"]).next().map(|(_, media)| &media["schema"]);
            let argument = signature.add(
                &self.layout.argument(text(&declared["in"]), name),
                as_json.unwrap_or(&declared["schema"]),
                declared,
                place == Place::Path || declared["required"] == true,
            );
            let parameter = parameter(argument, name, place, declared);
            parameters.push(if as_json.is_some() {
                Parameter { style: "json".into(), ..parameter }
            } else {
                parameter
            });
        }
        let undeclared =
            |name: &&str| !parameters.iter().any(|known| known.place == Place::Path && known.name == *name);
        for name in path
            .split('{')
            .skip(1)
            .filter_map(|rest| Some(rest.split_once('}')?.0))
            .filter(undeclared)
            .collect::<Vec<_>>()
        {
            let argument = signature.add(&self.layout.argument("path", name), &Value::Null, &Value::Null, true);
            parameters.push(parameter(argument, name, Place::Path, &Value::Null));
        }
        let (body, is_open) = self.body(resolve(self.root, &operation["requestBody"])?, &mut signature)?;

        let mut schema = self.layout.schema(signature.properties, &signature.required, is_open);
        if let Some(definitions) =
            Some(signature.converter.definitions()?).filter(|definitions| !definitions.is_empty())
        {
            schema["$defs"] = definitions.into();
        }
        let method = method.to_uppercase();
        let said: Vec<_> = ["summary", "description"]
            .iter()
            .map(|field| text(&operation[field]).trim())
            .filter(|text| !text.is_empty())
            .collect();
        let description = if self.layout == Layout::Grouped {
            format!("{method} {path} {:.MAX_DESCRIPTION_CHARS$}", said.join("\n\n"))
        } else if said.is_empty() {
            format!("{method} {path}")
        } else {
            format!("{:.MAX_DESCRIPTION_CHARS$}", said.join("\n\n"))
        };
        let mut tool = Tool::new(name.to_owned(), description, schema.as_object().cloned().unwrap_or_default());
        tool.annotations =
            Some(ToolAnnotations::new().read_only(matches!(method.as_str(), "GET" | "HEAD" | "OPTIONS")));
        let answers = entries(&operation["responses"]).filter_map(|(_, answer)| resolve(self.root, answer).ok());
        let accept = answers
            .flat_map(|answer| entries(&answer["content"]))
            .map(|(kind, _)| kind)
            .find(|kind| kind.contains("json"));
        let (base_path, accept) = (self.base_path(item, operation)?, accept.map(|kind| format!("{kind}, */*;q=0.5")));
        Ok(ToolDef::new(tool, Some(Operation { method, path: path.into(), base_path, parameters, body, accept })))
    }

    /// For an operation with a server of its own. The credential stays at the document's origin.
    fn base_path(&self, item: &Value, operation: &Value) -> Result<Option<String>, String> {
        let own = items(&operation["servers"]).chain(items(&item["servers"])).next();
        // A connection's base URL stands for all of them.
        match own.filter(|_| self.layout == Layout::Flat).and_then(|own| server(own, self.server)) {
            Some(own) if Some(&own) == self.server => Ok(None),
            Some(own) if self.server.is_some_and(|main| main.origin() == own.origin()) => Ok(Some(own.path().into())),
            Some(own) => Err(format!("it is at another server, {}", own.origin().ascii_serialization())),
            None => Ok(None),
        }
    }

    /// A caller must not be able to set what carries the token.
    fn is_credential(&self, place: Place, name: &str) -> bool {
        match (place, self.token_place) {
            (Place::Query, Some(TokenPlace::Query(own))) => own == name,
            (Place::Header, Some(TokenPlace::Header { name: own, .. })) if own.eq_ignore_ascii_case(name) => true,
            (Place::Header, _) => OWN_HEADERS.contains(&name.to_lowercase().as_str()),
            _ => false,
        }
    }

    /// The fields of a plain object become arguments themselves; any other body is the argument `body`. Also says
    /// whether arguments that were not declared have a place to go.
    fn body(&self, declared: &'a Value, signature: &mut Signature<'a>) -> Result<(Option<Body>, bool), String> {
        let preference = |media_type: &str| {
            ["json", "x-www-form-urlencoded", "form-data", ""].iter().position(|kind| media_type.contains(kind))
        };
        let Some((media_type, media)) =
            entries(&declared["content"]).min_by_key(|(media_type, _)| preference(media_type))
        else {
            return Ok((None, false));
        };
        let media_type = if media_type.contains('*') { "application/json" } else { media_type }.to_owned();
        let (schema, is_required) = (resolve(self.root, &media["schema"])?, declared["required"] == true);
        let encodings =
            entries(&media["encoding"]).map(|(name, how)| parameter(name.clone(), name, Place::Query, how)).collect();
        let has_fields = preference(&media_type) < preference("");
        let is_plain = has_fields
            && self.layout == Layout::Flat
            && schema["properties"].is_object()
            && ["allOf", "anyOf", "oneOf"].iter().all(|key| schema[key].is_null());
        if !is_plain || entries(&schema["properties"]).any(|(name, _)| signature.properties.contains_key(name)) {
            let argument =
                signature.add("body", if has_fields { &media["schema"] } else { &TEXT }, declared, is_required);
            return Ok((Some(Body { media_type, argument: Some(argument), is_required, encodings }), false));
        }
        for (name, property) in entries(&schema["properties"]) {
            let is_wanted = items(&schema["required"])
                .any(|required| required == name && !signature.converter.is_read_only(schema, required));
            signature.add(name, property, &Value::Null, is_wanted && declared["required"] != false);
        }
        Ok((
            Some(Body { media_type, argument: None, is_required, encodings }),
            !matches!(schema["additionalProperties"], Value::Null | Value::Bool(false)),
        ))
    }
}
