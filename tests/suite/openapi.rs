//! REST APIs as integrations.

use crate::support::*;

const DOCUMENT: &str = r##"
openapi: 3.0.3
info: {title: Library, version: "1"}
servers: [{url: "/{base}", variables: {base: {default: v2}}}]
paths:
  /shelves/{shelf}/books:
    parameters: [{$ref: "#/components/parameters/Shelf"}]
    get:
      operationId: listBooks
      parameters:
        - {name: tag, in: query, schema: {type: array, items: {type: string}}}
        - {name: filter, in: query, style: deepObject, schema: {type: object}}
        - {name: X-Trace, in: header, schema: {type: string}}
        - {name: X-Library-Key, in: header, schema: {type: string}}
    post:
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Book"}}}
  /loans:
    post:
      operationId: lend
      requestBody:
        content: {application/x-www-form-urlencoded: {schema: {properties: {to: {type: object}, no: {type: boolean}}}}}
    delete:
      operationId: broken
      parameters: [{$ref: "other.yaml#/Id"}]
components:
  securitySchemes: {key: {type: apiKey, in: header, name: X-Library-Key}}
  parameters: {Shelf: {name: shelf, in: path, required: true, schema: {type: string}}}
  schemas:
    Book:
      type: object
      required: [id, title]
      properties:
        id: {type: integer, readOnly: true}
        title: {type: string}
        pages: {type: integer, minimum: 0, exclusiveMinimum: true, nullable: true}
        sequel: {$ref: "#/components/schemas/Book"}
"##;

fn library() -> (World, Upstream) {
    let (world, upstream) = (World::owned(), Upstream::start());
    upstream.state().answers.insert("GET /openapi.yaml".into(), (200, DOCUMENT.into()));
    let ran =
        world.run(&format!("integrations add mail --openapi {}/openapi.yaml --token library-secret", upstream.url));
    assert_has(ran.stderr, "`broken` is left out: `other.yaml#/Id` is not in the document");
    world.allow_all();
    (world, upstream)
}

#[test]
fn each_operation_is_a_tool_and_each_argument_goes_to_its_place() {
    let (world, upstream) = library();
    assert_eq!(column(&world.json("tools list"), "tool_name"), ["lend", "listBooks", "post_shelves_shelf_books"]);
    let sent = |tool: &str, arguments: Value| {
        assert_eq!(world.json(&call(tool, arguments))["status_code"], 200);
        upstream.state().received.pop().unwrap()
    };
    let get =
        sent("listBooks", json!({"shelf": "a/b?c", "tag": ["x&y", "z"], "filter": {"year": 1999}, "X-Trace": "t1"}));
    assert_eq!(get.line, "GET /v2/shelves/a%2Fb%3Fc/books?tag=x%26y&tag=z&filter%5Byear%5D=1999");
    assert_eq!([&get.headers["x-trace"], &get.headers["x-library-key"]], ["t1", "library-secret"]);
    let book = sent(
        "post_shelves_shelf_books",
        json!({"shelf": "a", "title": "One", "pages": null, "sequel": {"title": "Two"}}),
    );
    assert_eq!(book.body, r#"{"title":"One","pages":null,"sequel":{"title":"Two"}}"#);
    assert_eq!(sent("lend", json!({"to": {"name": "Sam L"}, "no": true})).body, "to%5Bname%5D=Sam%20L&no=true");
    world.assert_hides("library-secret");
}

#[test]
fn arguments_cannot_leave_their_place() {
    let (world, upstream) = library();
    for (tool, arguments, said) in [
        ("listBooks", json!({"shelf": ".."}), "`shelf` cannot be `..`"),
        ("listBooks", json!({"shelf": "a", "X-Trace": "t\r\nX-Admin: 1"}), "cannot be sent in a header"),
        ("listBooks", json!({"shelf": "a", "X-Library-Key": "mine"}), "X-Library-Key"),
        (
            "post_shelves_shelf_books",
            json!({"shelf": "a", "title": "One", "sequel": {"title": "Two", "pages": 0}}),
            "sequel/pages",
        ),
    ] {
        assert_has(world.fails(&call(tool, arguments)), said);
    }
    assert_eq!(upstream.state().received.len(), 1, "only the document was fetched");
}

#[test]
fn an_error_exits_1_and_a_redirect_elsewhere_gets_nothing() {
    let ((world, upstream), elsewhere) = (library(), Upstream::start());
    for (status, body, said) in [
        (404, "no such shelf", "no such shelf"),
        (401, "bad key library-secret", "bad key [secret]"),
        (307, &elsewhere.url, "not followed"),
    ] {
        upstream.state().answers.insert("POST /v2/loans".into(), (status, body.into()));
        assert_has(world.fails(&call("lend", json!({}))), said);
    }
    assert_eq!((upstream.state().received.len(), elsewhere.state().received.len()), (4, 0));
}

#[test]
fn a_file_as_windows_saves_it_works_and_a_bad_one_says_why() {
    let (world, upstream) = (World::owned(), Upstream::start());
    world.write(
        "api.yaml",
        format!("\u{feff}{}", DOCUMENT.replace('\n', "\r\n"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    assert_has(world.fails("integrations add mail --openapi api.yaml"), "--base-url");
    assert_eq!(
        world.json(&format!("integrations add mail --openapi api.yaml --base-url {}", upstream.url))["tools"],
        3
    );
    for (text, said) in [
        ("{\"swagger\": \"2.0\"}", "Swagger 2"),
        ("{\n\"openapi\": ", "not valid JSON"),
        ("openapi: 3.1.0\npaths: {}", "no operations"),
    ] {
        world.write("bad", text);
        assert_has(world.fails("integrations add other --openapi bad"), said);
    }
}

#[test]
fn resend_installs_from_the_catalog_and_sends_an_email() {
    let (world, upstream) = (World::owned(), Upstream::start());
    world.ok(&format!("integrations add resend --auth token --token re_0123456789 --base-url {}", upstream.url));
    world.as_owner("tools allow --integration resend --tool send_email");
    let email = json!({"from": "a@example.test", "to": ["b@example.test"], "subject": "Hi", "text": "Hello"});
    world.ok(&call("send_email", email.clone()).replace("mail --tool", "resend --tool"));
    let sent = upstream.state().received.pop().unwrap();
    assert_eq!(
        (sent.line.as_str(), sent.headers["authorization"].to_str().unwrap(), sent.body),
        ("POST /emails", "Bearer re_0123456789", email.to_string())
    );
}

#[test]
fn styles_encodings_servers_and_the_required_scheme_are_obeyed() {
    let (world, upstream) = (World::owned(), Upstream::start());
    let document = r##"
openapi: 3.0.3
servers: [{url: "http://127.0.0.1:{port}/v1", variables: {port: {default: PORT}}}]
security: [{key: []}]
components: {securitySchemes: {basic: {type: http, scheme: basic}, key: {type: apiKey, in: query, name: key}}}
paths:
  /apart: {$ref: "other.yaml"}
  /away: {servers: [{url: "http://localhost:1"}], get: {operationId: away}}
  /m/{a}/{b}:
    servers: [{url: /v2}]
    get:
      operationId: styles
      parameters:
        - {name: a, in: path, style: matrix}
        - {name: b, in: path, style: label, schema: {pattern: '^[\w-.]+$'}}
        - {name: csv, in: query, explode: false}
  /form:
    post:
      operationId: form
      requestBody: {content: {application/x-www-form-urlencoded: {schema: {properties: {u: {}, c: {}}}, encoding: {c: {explode: false}}}}}
    put:
      operationId: xml
      requestBody: {content: {application/xml: {schema: {properties: {a: {}}}}}}
"##;
    world.write("api.yaml", document.replace("PORT", upstream.url.rsplit(':').next().unwrap()));
    let warned = world.run("integrations add mail --openapi api.yaml --token abcdefgh+/12=").stderr;
    assert!(
        warned.contains("`/apart` is left out") && warned.contains("`away` is left out: it is at another"),
        "{warned}"
    );
    world.allow_all();
    upstream.state().answers.insert("PUT /v1/form".into(), (200, "for ?key=abcdefgh%2B%2F12%3D".into()));
    for (tool, arguments, line, body) in [
        ("styles", json!({"a": [1, 2], "b": "x", "csv": ["a,b", "c"]}), "GET /v2/m/;a=1,2/.x?csv=a%2Cb,c&", ""),
        ("form", json!({"u": ["1", "2"], "c": [1, 2]}), "POST /v1/form?", "u=1&u=2&c=1,2"),
        ("xml", json!({"body": "<a/>"}), "PUT /v1/form?", "<a/>"),
    ] {
        assert_lacks(world.ok(&call(tool, arguments)), "abcdefgh");
        let sent = upstream.state().received.pop().unwrap();
        assert_eq!((sent.line, sent.body.as_str()), (format!("{line}key=abcdefgh%2B%2F12%3D"), body));
    }
    assert_has(world.fails(&call("styles", json!({"a": null, "b": "x"}))), "`a` is missing");
}
