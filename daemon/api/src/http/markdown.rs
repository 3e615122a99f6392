//! A model's Markdown as HTML that can do nothing but be read.
//!
//! The only markup is what the renderer writes for plain structure, and links to the web and to mail. Raw HTML
//! stays text, and an image becomes a link, since fetching it would tell its server what the model put in the URL.

use maud::html;
use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};
use url::Url;

pub(super) fn to_html(markdown: &str) -> String {
    // For each open link or image, whether it was given an `a` element.
    let mut anchors = Vec::new();
    let events =
        Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).map(|event| match event {
            Event::Html(raw) | Event::InlineHtml(raw) => Event::Text(raw),
            Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
            Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
            Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) => {
                let url =
                    Url::parse(&[if link_type == LinkType::Email { "mailto:" } else { "" }, &dest_url].concat()).ok();
                let url =
                    url.filter(|url| matches!(url.scheme(), "http" | "https" | "mailto") && !anchors.contains(&true));
                anchors.push(url.is_some());
                let element =
                    url.map(|url| html! { a href=(url) target="_blank" rel="noopener noreferrer" {} }.into_string());
                Event::InlineHtml(element.unwrap_or_default().trim_end_matches("</a>").to_owned().into())
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                Event::InlineHtml(if anchors.pop() == Some(true) { "</a>" } else { "" }.into())
            }
            Event::SoftBreak => Event::HardBreak,
            plain => plain,
        });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::to_html;

    #[test]
    fn links_stay_and_images_become_links() {
        assert_eq!(
            to_html("[a](javascript:alert(1)) ![b](https://x.test/?q=\"1\"&r) <i>"),
            "<p>a <a href=\"https://x.test/?q=%221%22&amp;r\" target=\"_blank\" rel=\"noopener noreferrer\">b</a> &lt;i&gt;</p>\n"
        );
    }

    const PIECES: [&str; 22] = [
        "<script>",
        "<img src=x onerror=y>",
        "[",
        "![",
        "]",
        "](",
        "javascript:x",
        "https://a.test/\"x",
        ")",
        "\n",
        "\n\n",
        "```",
        "x\" id=\"y",
        "|a|b|\n|:-|-:|\n",
        "# ",
        "{#id}",
        "<a@b.test>",
        "<!--",
        "3. ",
        "> ",
        "*",
        "`",
    ];
    const ELEMENTS: &str =
        "p a br hr em strong del code pre ul ol li blockquote table thead tbody tr th td h1 h2 h3 h4 h5 h6";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(24), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn nothing_but_plain_elements_comes_out(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..20)) {
            let html = to_html(&pieces.concat());
            for tag in html.split('<').skip(1).map(|rest| rest.split('>').next().unwrap()) {
                let (name, attributes) = tag.trim_matches(['/', ' ']).split_once(' ').unwrap_or((tag.trim_matches(['/', ' ']), ""));
                prop_assert!(ELEMENTS.split(' ').any(|known| known == name), "{html}");
                let names: Vec<_> = attributes.split('"').step_by(2).map(str::trim).filter(|name| !name.is_empty()).collect();
                prop_assert!(matches!(names[..], [] | ["start="] | ["href=", "target=", "rel="]), "{html}");
                prop_assert!(!attributes.contains("href=\"javascript"), "{html}");
            }
        }
    }
}
