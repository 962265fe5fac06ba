//! Writes SVG.

use std::collections::BTreeMap;

/// With more attempts than this, a drawing tells of each agent's together, and so stays small.
pub(crate) const MOST_TOLD_APART: usize = 400;

/// As the text of an element or a quoted attribute, in HTML or XML.
pub fn escape(text: &str) -> String {
    let is_unwritable = |c: char| c < ' ' && !matches!(c, '\t' | '\n' | '\r') || matches!(c, '\u{fffe}' | '\u{ffff}');
    let text = text.replace(is_unwritable, "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[derive(Clone, Copy)]
pub(crate) struct Area {
    pub(crate) left: f64,
    pub(crate) right: f64,
    pub(crate) top: f64,
    pub(crate) height: f64,
}

#[derive(Default)]
pub(crate) struct Svg(String);

impl Svg {
    pub(crate) fn text(&mut self, class: &str, x: f64, y: f64, text: &str) {
        self.0 += &format!("<text class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\">{}</text>", escape(text));
    }

    pub(crate) fn path(&mut self, class: &str, steps: &str, tip: &str) {
        self.0 += &match tip {
            "" => format!("<path class=\"{class}\" d=\"{steps}\"/>"),
            _ => format!("<path class=\"{class}\" d=\"{steps}\"><title>{}</title></path>", escape(tip)),
        };
    }

    pub(crate) fn fill(&mut self, class: &str, areas: &[Area], tip: &str) {
        let steps =
            |Area { left, right, top, height }: &Area| format!("M{left:.1} {top:.1}H{right:.1}v{height:.1}H{left:.1}z");
        self.path(class, &areas.iter().map(steps).collect::<String>(), tip);
    }

    /// Areas with the same class and tip become one shape, and those that touch in a row become one area.
    pub(crate) fn fill_each(&mut self, areas: impl Iterator<Item = (String, String, Area)>) {
        let mut shapes = BTreeMap::<_, Vec<Area>>::new();
        areas.for_each(|(class, tip, area)| shapes.entry((class, tip)).or_default().push(area));
        for ((class, tip), mut areas) in shapes {
            areas.sort_by(|a, b| a.top.total_cmp(&b.top).then(a.left.total_cmp(&b.left)));
            areas.dedup_by(|next, last| {
                let touches = (next.top, next.height) == (last.top, last.height) && next.left <= last.right + 0.05;
                if touches {
                    last.right = last.right.max(next.right);
                }
                touches
            });
            self.fill(&class, &areas, &tip);
        }
    }

    /// It stretches to whatever height a page gives it.
    pub(crate) fn finish(self, class: &str, label: &str, width: f64, height: f64) -> String {
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"drawing {class}\" role=\"img\" aria-label=\"{}\" \
             viewBox=\"0 0 {width:.0} {height:.0}\" preserveAspectRatio=\"none\">{}</svg>",
            escape(label),
            self.0
        )
    }
}
