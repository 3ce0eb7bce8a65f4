//! Reads the plan's types out of a tree. A scalar is text until the type asks for more.

use std::marker::PhantomData;
use std::rc::Rc;
use std::str::FromStr;
use std::{fmt, slice};

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, IntoDeserializer, MapAccess, SeqAccess, Visitor};

use super::error::{PlanError, Position};
use super::tree::{Kind, Pair, Tree};

/// For any value but a hook's.
const MAX_VALUE: usize = 4096;

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    tree: &'a Tree,
    /// Absent where `${NAME}` stays as it is written.
    environment: Option<Environment<'a>>,
}

impl<'a> Reader<'a> {
    pub fn new(tree: &'a Tree, environment: Environment<'a>) -> Self {
        Self { tree, environment: Some(environment) }
    }

    fn text(self, expected: &str) -> Result<String, PlanError> {
        match (self.tree.text(), self.environment) {
            (None, _) if matches!(self.tree.kind, Kind::Null) => {
                Err(PlanError::new("a value is missing here", "add it, or remove the line"))
            }
            (Some(text), _) if text.contains('\0') => {
                Err(PlanError::new("this value holds a NUL character", "remove it"))
            }
            (Some(text), Some(environment)) => match expand(text, environment)? {
                text if text.len() > MAX_VALUE => {
                    Err(PlanError::new(format!("this value is longer than {MAX_VALUE} bytes"), "shorten it"))
                }
                text => Ok(text),
            },
            (Some(text), None) => Ok(text.to_owned()),
            (None, _) => Err(self.mismatch(expected)),
        }
    }

    fn mismatch(self, expected: &str) -> PlanError {
        let found = match &self.tree.kind {
            Kind::Null => de::Unexpected::Unit,
            Kind::Text(_) => de::Unexpected::Other("a single value"),
            Kind::List(_) => de::Unexpected::Seq,
            Kind::Keys(_) => de::Unexpected::Map,
        };
        de::Error::invalid_type(found, &expected)
    }

    fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, PlanError> {
        seed.deserialize(self).map_err(|error| error.at(self.tree.position))
    }
}

fn expand(text: &str, environment: Environment<'_>) -> Result<String, PlanError> {
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let Some((name, rest)) = piece.split_once('}').filter(|(name, _)| is_name(name)) else {
            let cause = "`${` is not followed by a variable's name and `}`";
            return Err(PlanError::new(cause, "write it as ${NAME}, with no default value"));
        };
        let unset = || {
            let cause = format!("the environment variable {name} is not set");
            PlanError::new(cause, "export it, or write the value in the plan")
        };
        expanded += &environment(name).ok_or_else(unset)?;
        expanded += rest;
    }
    Ok(expanded)
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = PlanError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PlanError> {
        match &self.tree.kind {
            Kind::Null => visitor.visit_unit(),
            Kind::Text(_) => self.deserialize_string(visitor),
            Kind::List(_) => self.deserialize_seq(visitor),
            Kind::Keys(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PlanError> {
        visitor.visit_string(self.text("a single value")?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PlanError> {
        match self.text("true or false")?.to_lowercase().as_str() {
            "true" | "yes" | "on" => visitor.visit_bool(true),
            "false" | "no" | "off" => visitor.visit_bool(false),
            other => Err(PlanError::new(format!("`{other}` is neither true nor false"), "write true or false")),
        }
    }

    fn deserialize_u16<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PlanError> {
        let text = self.text("a number")?;
        let number = text.parse().ok().filter(|&number| number != 0);
        visitor.visit_u16(
            number
                .ok_or_else(|| PlanError::new(format!("`{text}` is not a port"), "write a number from 1 to 65535"))?,
        )
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PlanError> {
        if matches!(self.tree.kind, Kind::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PlanError> {
        match &self.tree.kind {
            Kind::Null => visitor.visit_seq(Items(self, [].iter())),
            Kind::List(items) => visitor.visit_seq(Items(self, items.iter())),
            _ => Err(self.mismatch("a list: [a, b], or one `- item` on each line")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, PlanError> {
        match &self.tree.kind {
            Kind::Null => visitor.visit_map(Pairs(self, [].iter(), None)),
            Kind::Keys(pairs) => visitor.visit_map(Pairs(self, pairs.iter(), None)),
            _ => Err(self.mismatch("keys and values, as in `key: value`")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, PlanError> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: &[&str], visitor: V) -> Result<V::Value, PlanError> {
        visitor.visit_enum(self.text(&variants.join(" or "))?.into_deserializer())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, PlanError> {
        visitor.visit_newtype_struct(self)
    }

    /// `Placed` is the plan's only tuple.
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, PlanError> {
        visitor.visit_seq(PlacedAccess(self, 0))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct tuple_struct identifier ignored_any
    }
}

struct Items<'a>(Reader<'a>, slice::Iter<'a, Rc<Tree>>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = PlanError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, PlanError> {
        self.1.next().map(|tree| Reader { tree, ..self.0 }.read(seed)).transpose()
    }
}

struct Pairs<'a>(Reader<'a>, slice::Iter<'a, Pair>, Option<&'a Pair>);

impl<'de> MapAccess<'de> for Pairs<'_> {
    type Error = PlanError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, PlanError> {
        self.2 = self.1.next();
        self.2.map(|(key, _)| Reader { tree: key, environment: None }.read(seed)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, PlanError> {
        let (key, tree) = self.2.ok_or_else(|| <PlanError as de::Error>::custom("a value has no key"))?;
        // A hook is a shell command, and its variables are the shell's to expand.
        let reader = Reader { tree, environment: self.0.environment.filter(|_| key.text() != Some("hooks")) };
        // An empty value has no position of its own.
        let position = if matches!(tree.kind, Kind::Null) { key.position } else { tree.position };
        seed.deserialize(reader).map_err(|error| error.at(position))
    }
}

/// A value with its position, for errors that show only once the whole plan is read.
#[derive(Clone, Debug)]
pub struct Placed<T> {
    pub position: Position,
    pub value: T,
}

/// Hands `Placed` a line, a column and then the value.
struct PlacedAccess<'a>(Reader<'a>, usize);

impl<'de> SeqAccess<'de> for PlacedAccess<'_> {
    type Error = PlanError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, PlanError> {
        let Position { line, column } = self.0.tree.position;
        self.1 += 1;
        match self.1 {
            1 => seed.deserialize(line.into_deserializer()).map(Some),
            2 => seed.deserialize(column.into_deserializer()).map(Some),
            _ => seed.deserialize(self.0).map(Some),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Placed<T> {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (line, column, value) = Deserialize::deserialize(deserializer)?;
        Ok(Self { position: Position { line, column }, value })
    }
}

/// A value that may be written as one word, or as keys.
#[derive(Clone, Debug)]
pub struct WordOrKeys<T>(pub T);

impl<'de, T: Deserialize<'de> + FromStr<Err = String>> Deserialize<'de> for WordOrKeys<T> {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + FromStr<Err = String>> Visitor<'de> for Either<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a single value, or keys and values")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(Either(PhantomData)).map(Self)
    }
}
