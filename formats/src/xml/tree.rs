//! An XML document as elements. No entity is resolved but XML's own five, so nothing is ever fetched.

use memchr::memchr_iter;
use quick_xml::{
    Reader, XmlVersion,
    escape::resolve_xml_entity,
    events::{BytesStart, Event},
};

const MOST_DEPTH: usize = 100;
const MOST_NODES: usize = 4_000_000;

/// An attribute is a child that has only text.
#[derive(Default)]
pub(super) struct Element {
    /// Without its namespace.
    pub(super) name: String,
    pub(super) text: String,
    pub(super) children: Vec<Element>,
    pub(super) line: u64,
    pub(super) is_attribute: bool,
    pub(super) is_nil: bool,
}

/// The root, if there is one. An error has its line.
pub(super) fn parse(text: &str) -> Result<Option<Element>, (u64, String)> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut tree = Tree { open: vec![Element::default()], nodes: 0 };
    let (mut counted, mut line) = (0, 1);
    loop {
        let position = reader.buffer_position() as usize;
        line += memchr_iter(b'\n', &text.as_bytes()[counted..position]).count() as u64;
        counted = position;
        match reader.read_event().map_err(|cause| (line, format!("not XML: {cause}")))? {
            Event::Eof => break,
            event => tree.add(event, line).map_err(|cause| (line, cause))?,
        }
    }
    match tree.open.pop().unwrap_or_default() {
        Element { name, line, .. } if !tree.open.is_empty() => Err((line, format!("<{name}> is never closed"))),
        document if !document.text.trim().is_empty() => Err((1, "not XML: there is text outside the root".into())),
        mut document if document.children.len() < 2 => Ok(document.children.pop()),
        // Logs are often records with no root.
        document => Ok(Some(document)),
    }
}

struct Tree {
    /// The document, and each element that is not yet closed.
    open: Vec<Element>,
    nodes: usize,
}

impl Tree {
    fn add(&mut self, event: Event, line: u64) -> Result<(), String> {
        let text = match event {
            Event::Start(tag) => return self.start(&tag, line),
            Event::End(_) => {
                let closed = self.open.pop();
                self.open.last_mut().into_iter().zip(closed).for_each(|(parent, child)| parent.children.push(child));
                return Ok(());
            }
            Event::Text(text) => text.xml10_content(),
            Event::CData(text) => text.xml10_content(),
            Event::GeneralRef(name) => match name.resolve_char_ref().map_err(|cause| format!("not XML: {cause}"))? {
                Some(letter) => letter.to_string().into(),
                None => resolve_xml_entity(&name)
                    .ok_or_else(|| {
                        format!("&{}; is not one of XML's own entities, and no others are read", name.escape_debug())
                    })?
                    .into(),
            },
            _ => return Ok(()),
        };
        if let Some(element) = self.open.last_mut().filter(|it| !it.text.is_empty() || !text.trim().is_empty()) {
            element.text += &text;
        }
        Ok(())
    }

    fn start(&mut self, tag: &BytesStart, line: u64) -> Result<(), String> {
        let mut element = Element { name: tag.local_name().as_ref().to_owned(), line, ..Element::default() };
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(|cause| format!("not XML: {cause}"))?;
            let text =
                attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|cause| format!("not XML: {cause}"))?;
            let (key, name) = (attribute.key, attribute.key.local_name().as_ref().to_owned());
            if key.0.starts_with("xsi:") {
                element.is_nil |= name == "nil" && matches!(&*text, "true" | "1");
            } else if key.as_namespace_binding().is_none() && key.0 != "xml:space" {
                element.children.push(Element {
                    name,
                    text: text.into(),
                    line,
                    is_attribute: true,
                    ..Element::default()
                });
            }
        }
        self.nodes += 1 + element.children.len();
        if self.open.len() > MOST_DEPTH {
            return Err(format!("elements are nested more than {MOST_DEPTH} deep"));
        } else if self.nodes > MOST_NODES {
            return Err(format!("there are more than {MOST_NODES} elements and attributes"));
        }
        self.open.push(element);
        Ok(())
    }
}
