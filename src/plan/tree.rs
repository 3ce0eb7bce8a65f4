//! YAML as a tree that keeps every scalar's text and position, so that `1.30` is never 1.3 and
//! any error can name its line.

use std::collections::HashMap;
use std::rc::Rc;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError};

use super::error::{PlanError, Position};

const MAX_DEPTH: usize = 32;
/// Counted with every alias expanded. A plan of 5,000 nodes has about 50,000.
const MAX_VALUES: usize = 400_000;
const MAX_TEXT: usize = 16 << 20;

#[derive(Debug)]
pub struct Tree {
    pub position: Position,
    pub kind: Kind,
    size: Size,
}

#[derive(Debug)]
pub enum Kind {
    Null,
    Text(String),
    List(Vec<Rc<Tree>>),
    Keys(Vec<Pair>),
}

/// A key and its value.
pub type Pair = (Rc<Tree>, Rc<Tree>);

#[derive(Clone, Copy, Debug, Default)]
struct Size {
    values: usize,
    text: usize,
}

impl Tree {
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Text(text) => Some(text),
            _ => None,
        }
    }
}

pub fn parse(source: &str) -> Result<Rc<Tree>, PlanError> {
    // The scanner reads a whole bracketed list ahead, before any of its values can be counted.
    if source.matches([',', '[', '{']).count() > MAX_VALUES {
        return Err(PlanError::new(format!("the plan has more than {MAX_VALUES} values"), "check that it is the plan"));
    }
    let mut reader =
        Reader { source, events: Parser::new_from_str(source), anchors: HashMap::new(), total: Size::default() };
    let mut document: Option<Rc<Tree>> = None;
    loop {
        let tree = match reader.next()? {
            (Event::StreamEnd, _) => break,
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => continue,
            (event, position) => reader.value(event, position, 0)?,
        };
        if !matches!(tree.kind, Kind::Null) && document.replace(tree.clone()).is_some() {
            return Err(
                PlanError::new("a second YAML document starts here", "keep one plan in a file").at(tree.position)
            );
        }
    }
    document.ok_or_else(|| PlanError::new("the plan is empty", "it needs `version`, and `controlPlane` or `workers`"))
}

struct Reader<'a> {
    source: &'a str,
    events: Parser<'a, saphyr_parser::StrInput<'a>>,
    anchors: HashMap<usize, Rc<Tree>>,
    total: Size,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Position), PlanError> {
        match self.events.next() {
            Some(Ok((event, span))) => Ok((event, position(&span.start))),
            Some(Err(error)) => Err(syntax(self.source, &error)),
            None => Err(PlanError::new("the file ends too early", "check that it was saved whole")),
        }
    }

    fn value(&mut self, event: Event<'a>, position: Position, depth: usize) -> Result<Rc<Tree>, PlanError> {
        if depth > MAX_DEPTH {
            let cause = format!("the plan nests deeper than {MAX_DEPTH} levels");
            return Err(PlanError::new(cause, "check its brackets and indentation").at(position));
        }
        let before = self.total;
        let (kind, anchor) = match event {
            Event::Scalar(.., Some(tag)) | Event::SequenceStart(_, Some(tag)) | Event::MappingStart(_, Some(tag))
                if !tag.is_yaml_core_schema() =>
            {
                let cause = format!("YAML reads `{}{}` as a tag, which a plan has no use for", tag.handle, tag.suffix);
                return Err(PlanError::new(cause, "put a value that begins with `!` in quotes").at(position));
            }
            Event::Alias(anchor) => {
                let unfinished = || {
                    PlanError::new("this alias refers to a value that holds it", "point it at an earlier anchor")
                        .at(position)
                };
                let tree = self.anchors.get(&anchor).cloned().ok_or_else(unfinished)?;
                self.grow(tree.size, position)?;
                return Ok(tree);
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, None)
                if matches!(&*text, "" | "~" | "null" | "Null" | "NULL") =>
            {
                (Kind::Null, anchor)
            }
            Event::Scalar(text, _, anchor, _) => (Kind::Text(text.into_owned()), anchor),
            Event::SequenceStart(anchor, _) => (Kind::List(self.children(depth)?), anchor),
            Event::MappingStart(anchor, _) => (Kind::Keys(keys(&self.children(depth)?)?), anchor),
            _ => return Err(PlanError::new("a value is missing here", "add it").at(position)),
        };
        let text = if let Kind::Text(text) = &kind { text.len() } else { 0 };
        self.grow(Size { values: 1, text }, position)?;
        let size = Size { values: self.total.values - before.values, text: self.total.text - before.text };
        let tree = Rc::new(Tree { position, kind, size });
        if anchor != 0 {
            self.anchors.insert(anchor, tree.clone());
        }
        Ok(tree)
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Rc<Tree>>, PlanError> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, _) => return Ok(children),
                (event, position) => children.push(self.value(event, position, depth + 1)?),
            }
        }
    }

    fn grow(&mut self, by: Size, position: Position) -> Result<(), PlanError> {
        self.total = Size { values: self.total.values + by.values, text: self.total.text + by.text };
        if self.total.values > MAX_VALUES || self.total.text > MAX_TEXT {
            let cause =
                format!("with its aliases expanded, the plan passes {MAX_VALUES} values or {} MiB", MAX_TEXT >> 20);
            return Err(PlanError::new(cause, "make it smaller, or use fewer aliases").at(position));
        }
        Ok(())
    }
}

/// Pairs keys with values. A key that is written out wins over one that `<<` merges in.
fn keys(children: &[Rc<Tree>]) -> Result<Vec<Pair>, PlanError> {
    let (mut pairs, mut merged) = (Vec::new(), Vec::new());
    let mut seen: HashMap<&str, Position> = HashMap::new();
    for [key, value] in children.as_chunks::<2>().0 {
        let name = key.text().ok_or_else(|| {
            let hint = "write `key: value`, and put a value that holds `{`, `[` or `:` in quotes";
            PlanError::new("this key is not a word", hint).at(key.position)
        })?;
        if let Some(first) = seen.insert(name, key.position) {
            let cause = format!("`{name}` is given twice, first on line {}", first.line);
            return Err(PlanError::new(cause, "keep one of them").at(key.position));
        }
        match &value.kind {
            Kind::List(sources) if name == "<<" => merged.extend(sources),
            _ if name == "<<" => merged.push(value),
            _ => pairs.push((key.clone(), value.clone())),
        }
    }
    for source in merged {
        let Kind::Keys(more) = &source.kind else {
            return Err(
                PlanError::new("`<<` merges only a set of keys", "point it at an anchor on one").at(source.position)
            );
        };
        pairs.extend(
            more.iter().filter(|(key, _)| seen.insert(key.text().unwrap_or_default(), key.position).is_none()).cloned(),
        );
    }
    Ok(pairs)
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}

fn syntax(source: &str, error: &ScanError) -> PlanError {
    let mut at = position(error.marker());
    if let Some((index, last)) = source.lines().enumerate().last().filter(|(index, _)| at.line > index + 1) {
        at = Position { line: index + 1, column: last.chars().count() + 1 };
    }
    let tab = |(index, line): (usize, &str)| {
        let column = line.chars().take_while(|c| c.is_whitespace()).position(|c| c == '\t')? + 1;
        Some(Position { line: index + 1, column })
    };
    // The scanner may complain a line before or after the tab itself.
    match source.lines().enumerate().skip(at.line.saturating_sub(2)).take(3).find_map(tab) {
        Some(tab) => PlanError::new("this line is indented with a tab", "YAML allows only spaces there").at(tab),
        None => PlanError::new(
            format!("this is not valid YAML: {}", error.info()),
            "check the indentation, quotes and brackets on and before this line",
        )
        .at(at),
    }
}
