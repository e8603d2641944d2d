//! Puts Avro's binary encoding onto a tape.

use stoa_schemas::{Meaning, Node, NodeId, Primitive, Role, Scalar, Shape};

use crate::input::{Input, Scanned, malformed};
use crate::tape::{Span, Tape, Token, integer_of};

struct Scanner<'a> {
    tape: &'a mut Tape,
    shape: &'a Shape,
    event: &'a [u8],
    input: Input<'a>,
}

/// `event` must be exactly one value.
pub(crate) fn scan(tape: &mut Tape, shape: &Shape, event: &[u8]) -> Scanned {
    let mut scanner = Scanner { tape, shape, event, input: Input::new(event, 0..event.len()) };
    scanner.value(shape.root, 0)?;
    if scanner.input.rest().is_empty() {
        Ok(())
    } else {
        malformed("there are bytes after its end")
    }
}

impl Scanner<'_> {
    #[inline(always)]
    fn value(&mut self, id: NodeId, depth: usize) -> Scanned {
        match self.shape.node(id) {
            Node::Scalar(scalar) => self.scalar(scalar),
            _ => self.composite(id, depth),
        }
    }

    fn composite(&mut self, id: NodeId, depth: usize) -> Scanned {
        let shape = self.shape;
        match shape.node(id) {
            Node::Union(branches) => match branches.get(self.input.zigzag()? as usize) {
                Some(branch) => self.value(*branch, depth)?,
                None => return malformed("a union has no such branch"),
            },
            Node::Record(record) if record.role == Role::VariableDecimal => {
                let (scale, length) = (self.input.zigzag()?, self.input.zigzag()? as u64);
                self.tape.push_decimal(integer_of(&self.event[self.input.take(length)?])?, scale)?
            }
            Node::Record(record) => {
                let at = self.tape.open(depth)?;
                self.tape.spend(record.name_steps)?;
                for field in &record.fields {
                    self.value(field.node, depth + 1).map_err(|fault| fault.inside(&field.name))?;
                }
                self.tape.close(at, |inner| Token::Record(id, inner));
            }
            Node::List(item) => self.blocks(&[*item], depth, Token::List)?,
            Node::Map(key, value) => self.blocks(&[*key, *value], depth, Token::Map)?,
            Node::Null | Node::Json | Node::Scalar(_) => self.tape.push(Token::Null)?,
        }
        Ok(())
    }

    /// Items come in blocks, each after its count. A negative count is followed by the block's size.
    fn blocks(&mut self, item: &[NodeId], depth: usize, token: fn(u32) -> Token) -> Scanned {
        let at = self.tape.open(depth)?;
        loop {
            let count = self.input.zigzag()?;
            if count == 0 {
                self.tape.close(at, token);
                return Ok(());
            }
            let size = if count < 0 { Some(self.input.zigzag()?) } else { None };
            let start = self.input.position();
            for _ in 0..count.unsigned_abs() {
                item.iter().try_for_each(|part| self.value(*part, depth + 1))?;
            }
            if size.is_some_and(|size| size != (self.input.position() - start) as i64) {
                return malformed("a block's size is wrong");
            }
        }
    }

    #[inline(always)]
    fn scalar(&mut self, Scalar { primitive, meaning, .. }: &Scalar) -> Scanned {
        let (tape, input) = (&mut *self.tape, &mut self.input);
        match primitive {
            Primitive::ZigZag64 => tape.push_integer(input.zigzag()?, meaning),
            Primitive::Text => {
                let length = input.zigzag()? as u64;
                tape.push_text(input.take(length)?, self.event)
            }
            Primitive::Double => tape.push(Token::Double(f64::from_le_bytes(input.array()?))),
            Primitive::Float => tape.push(Token::Float(f32::from_le_bytes(input.array()?))),
            Primitive::Boolean => match input.array()? {
                [byte @ (0 | 1)] => tape.push(Token::Boolean(byte == 1)),
                _ => malformed("a boolean is neither 0 nor 1"),
            },
            Primitive::Bytes => {
                let length = input.zigzag()? as u64;
                tape.push_bytes(Span::of(input.take(length)?), self.event, meaning)
            }
            Primitive::Fixed(length) => {
                tape.push_bytes(Span::of(input.take(*length as u64)?), self.event, meaning)
            }
            _ => match (i32::try_from(input.zigzag()?), meaning) {
                (Err(_), _) => malformed("an int has more than 32 bits"),
                (Ok(number), Meaning::Enum(symbols)) if number as usize >= symbols.names.len() => {
                    malformed("an enum has no such symbol")
                }
                (Ok(number), _) => tape.push_integer(number.into(), meaning),
            },
        }
    }
}
