//! The page, read by a strict parser, and users' words in every output.

use quick_xml::Reader;
use quick_xml::events::Event;
use serde_json::json;

use crate::objects::*;

const HOSTILE: &str = "</li><script>alert(\"&\")</script>\u{1b}[2J\u{9b}\u{202e}\n";

#[derive(Default)]
struct Page {
    /// Each element's name and attributes.
    elements: Vec<(String, Vec<(String, String)>)>,
    text: String,
}

impl Page {
    fn parse(html: &str) -> Self {
        let (mut reader, mut page, mut depth) = (Reader::from_str(html), Self::default(), 0);
        loop {
            let event = reader.read_event().unwrap();
            depth += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
            match event {
                Event::Start(tag) | Event::Empty(tag) => {
                    let attributes = tag.attributes().map(Result::unwrap);
                    let attributes = attributes.map(|it| (owned_text(it.key.0), owned_text(&*it.value)));
                    page.elements.push((owned_text(tag.name().0), attributes.collect()));
                }
                Event::Text(text) => page.text += &owned_text(&*text),
                Event::GeneralRef(name) => {
                    page.text += quick_xml::escape::resolve_predefined_entity(&owned_text(&*name)).unwrap();
                }
                Event::Eof => break,
                _ => {}
            }
        }
        assert_eq!(depth, 0);
        page
    }

    fn bar_widths(&self) -> Vec<&str> {
        let attributes = self.elements.iter().filter(|(name, _)| name == "rect").flat_map(|(_, all)| all);
        attributes.filter(|(name, _)| name == "width").map(|(_, value)| value.as_str()).collect()
    }

    fn assert_self_contained(&self) {
        const ELEMENTS: &str = "html head meta title style body main header section div h1 h2 p span small \
                                strong ul li dl dt dd table tr th td svg rect";
        const ATTRIBUTES: &str = "lang charset name content http-equiv class role aria-label width height rx";
        for (element, attributes) in &self.elements {
            assert!(ELEMENTS.split(' ').any(|known| known == element), "{element}");
            for (name, _) in attributes {
                assert!(ATTRIBUTES.split(' ').any(|known| known == name), "{name}");
            }
        }
        assert!(!self.text.contains("url(") && !self.text.contains("@import"));
    }
}

fn owned_text(text: &(impl AsRef<[u8]> + ?Sized)) -> String {
    String::from_utf8(text.as_ref().to_vec()).unwrap()
}

#[test]
fn the_charts_are_drawn_to_the_figures() {
    let page = Page::parse(&report(&cluster()).to_html("of a test"));
    page.assert_self_contained();
    assert!(page.text.contains("The plan costs $421 a month (75%) less than today's fleet"));
    assert!(page.text.contains("m5.2xlarge2 nodes, $561"));
    let [price, cpu, types] = [["100.00%", "25.00%"], ["12.50%", "51.02%"], ["100.00%", "25.00%"]];
    let widths = page.bar_widths();
    assert_eq!([&widths[..2], &widths[2..4], &widths[6..8]], [price, cpu, types]);
}

#[test]
fn a_page_is_whole_with_no_fleet_today_with_no_pods_and_with_many_types() {
    let sizes = ["large", "xlarge", "2xlarge", "4xlarge", "8xlarge"];
    let types =
        ["m5", "r5", "m6i"].into_iter().flat_map(|family| sizes.map(|size| format!("{family}.{size}")));
    let nodes = types.map(|name| labelled(node(&name), json!({"node.kubernetes.io/instance-type": name})));
    for (objects, expected) in [
        (vec![pool(), pod("one", "", "1")], "The planned fleet costs $70 a month"),
        (vec![pool()], "The planned fleet costs $0 a month"),
        (nodes.chain([pool()]).collect(), "4 other types4 nodes"),
    ] {
        let html = report(&objects).to_html("");
        assert!(Page::parse(&html).text.contains(expected), "{html}");
        assert!(!html.contains("NaN"));
    }
}

#[test]
fn names_and_labels_stay_text_in_the_page_the_table_and_the_json() {
    let mut objects = cluster();
    objects[1] = labelled(node("a"), json!({"topology.kubernetes.io/zone": HOSTILE}));
    objects.push(with(pod("odd", "", "1"), json!({"spec": {"nodeSelector": {HOSTILE: HOSTILE}}})));
    objects.push(object("a.b/v1", HOSTILE, HOSTILE, json!({})));
    let report = report(&objects);

    let html = report.to_html(HOSTILE);
    let page = Page::parse(&html);
    page.assert_self_contained();
    // The origin, the zone, the reason and the note.
    assert!(page.text.matches(r#"</li><script>alert("&")</script>\u{1b}[2J"#).count() >= 4, "{}", page.text);
    let (table, json) = (report.to_string(), report.to_json().unwrap());
    for output in [&html, &table, &json, &report.notes.concat()] {
        assert!(output.contains("alert(") && !output.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{output}");
    }
    assert_eq!(crate::json_of(&report)["nodes"][0]["zone"], HOSTILE);
    let coloured = report.to_coloured_table();
    let plain = ["1", "1;32", "33", "0"]
        .iter()
        .fold(coloured.clone(), |text, code| text.replace(&format!("\x1b[{code}m"), ""));
    assert!(coloured != table && plain == table);
}
