//! Cuts text into blocks of rows.

use super::{
    Head,
    block::Block,
    dialect::{Reach, lines},
    feed::Feed,
    shape::Shape,
};
use crate::{Error, Options, Reject, Result, error::shown, typing::Rules};

/// A longer row this near the top may be the header, below a title that was taken for it.
const EARLY_LINES: u64 = 200;

impl Head {
    /// Up to `rows` rows, of those that start at or before the position `last`. `None` after them.
    pub(super) fn cut(&self, feed: &mut Feed, options: &Options, rows: usize, last: u64) -> Result<Option<Block>> {
        while feed.position <= last && !(feed.is_last && feed.text.is_empty()) {
            let last = (last - feed.position).min(feed.text.len() as u64) as usize;
            let mut block = Block {
                text: feed.text.clone(),
                first_line: feed.line,
                lines: 0,
                dialect: self.dialect,
                width: self.names.len(),
                edges: Vec::with_capacity(rows.saturating_mul(self.names.len() + 1).min(last + 1)),
                is_simple: true,
                rejects: Vec::new(),
            };
            if self.cut_quickly(&mut block, feed.is_last, rows, last).is_none() {
                block.edges.clear();
                self.cut_carefully(&mut block, feed, options, rows, last)?;
            }
            if block.text.is_empty() {
                feed.extend()?;
                continue;
            }
            feed.advance(block.text.len(), block.lines);
            if options.rejects && !options.declared.is_empty() {
                block.reject_misfits(&self.names, &options.declared, &Rules::new(options));
            }
            return Ok(Some(block));
        }
        Ok(None)
    }

    fn cut_carefully(&self, block: &mut Block, feed: &Feed, options: &Options, rows: usize, last: usize) -> Result<()> {
        let text = &feed.text[..];
        let (mut start, mut counted, mut line) = (0, 0, feed.line);
        for _ in 0..rows {
            if start > last || start == text.len() {
                break;
            }
            let row = block.edges.len();
            let next = match self.dialect.record(text, start, feed.is_last, &mut block.edges) {
                Reach::To(next) => next,
                Reach::Further => {
                    block.edges.truncate(row);
                    break;
                }
                Reach::Unclosed(at) => {
                    let cause = format!(
                        "the quote that opens {} is never closed; if it is text, say quote => ''",
                        shown(&text[at..])
                    );
                    return Err(Error::at_line(&*feed.source, feed.line + lines(&text[..at]), cause));
                }
            };
            match self.shape(text, start..next, &block.edges[row..], options) {
                Shape::Row => {
                    // Fields that the row lacks are empty.
                    block.edges.truncate(row + block.width + 1);
                    while block.edges.len() <= row + block.width {
                        block.edges.push(block.edges[row..].last().map_or(start as u32, |edge| edge + 1));
                    }
                }
                Shape::Nothing => block.edges.truncate(row),
                Shape::Bad(cause) => {
                    (line, counted) = (line + lines(&text[counted..start]), start);
                    if !options.rejects {
                        let is_wider = block.edges.len() - row > self.most_fields + 1;
                        let hint = match is_wider && line < EARLY_LINES && options.skip.is_none() {
                            true => format!(", or skip => {} if the table starts here", line - 1),
                            false => String::new(),
                        };
                        return Err(Error::at_line(&*feed.source, line, cause + &hint));
                    }
                    let record = &text[start..block.edges.last().map_or(next, |&edge| edge as usize - 1)];
                    block.rejects.push(Reject { line, text: String::from_utf8_lossy(record).into(), cause });
                    block.edges.truncate(row);
                }
            }
            start = next;
        }
        block.text.truncate(start);
        block.lines = lines(&block.text);
        block.is_simple = self.dialect.quote.is_none_or(|quote| !block.text.contains(&quote));
        Ok(())
    }
}
