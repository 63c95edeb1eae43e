//! The text of loops, branches and functions.

use super::super::program::{Body, Branch, Id, Loop, Steps};
use super::{DIMENSIONS, Writer, commas, name, names};

/// One name, or a tuple of several.
fn tuple(ids: &[Id]) -> String {
    match ids {
        [id] => name(*id),
        _ => format!("({})", names(ids)),
    }
}

impl Writer<'_> {
    fn line(&mut self, depth: usize, text: impl AsRef<str>) {
        self.text += &format!("{}{}\n", "    ".repeat(depth), text.as_ref());
    }

    fn declare(&mut self, ids: &[Id], first: &[Id], depth: usize) {
        for (id, first) in ids.iter().zip(first) {
            self.text += &format!("{} mut v{id} = v{first};\n", self.start_of_let(depth));
        }
    }

    /// Writes `body`, which assigns its results to the `targets`, or without any gives them.
    fn nested(&mut self, body: &Body, targets: Option<&[Id]>, depth: usize) {
        self.statements(&body.statements, depth);
        let results = tuple(&body.results);
        match targets {
            Some(targets) => self.line(depth, format!("{} = {results};", tuple(targets))),
            None => self.line(depth, results),
        }
    }

    pub(super) fn repeat(&mut self, repeated: &Loop, depth: usize) {
        let (counter, carried) = (name(repeated.counter), &repeated.carried[..]);
        self.declare(carried, &repeated.first, depth);
        match &repeated.steps {
            Steps::Count { start, count } => {
                let range = match start {
                    1 => format!("1..={count}"),
                    _ => format!("{start}..{}", count.with('+', *start)),
                };
                self.line(depth, format!("for {counter} in {range} {{"));
            }
            Steps::Between { ends, is_inclusive } => {
                let ends = ends.each_ref().map(|end| self.expr(end, 1));
                let range = ends.join(if *is_inclusive { "..=" } else { ".." });
                self.line(depth, format!("for {counter} in {range} {{"));
            }
            Steps::While {
                test,
                most,
                is_loop,
            } => {
                let test = format!("{} & {counter} < {most}", self.expr(test, 3));
                self.line(depth, format!("let mut {counter} = 0;"));
                match is_loop {
                    true => self.line(depth, format!("loop {{ if !({test}) {{ break; }}")),
                    false => self.line(depth, format!("while {test} {{")),
                }
                self.line(depth + 1, format!("{counter} += 1;"));
            }
        }
        self.nested(&repeated.body, Some(carried), depth + 1);
        if let Some(jump) = &repeated.jump {
            let word = if jump.breaks { "break" } else { "continue" };
            self.line(
                depth + 1,
                format!("if {} {{ {word}; }}", self.expr(&jump.test, 1)),
            );
            self.nested(&jump.rest, Some(carried), depth + 1);
        }
        self.line(depth, "}");
    }

    pub(super) fn branch(&mut self, branch: &Branch, depth: usize) {
        let targets = branch.first.as_ref().map(|_| &branch.ids[..]);
        let mut start = match &branch.first {
            Some(first) => {
                self.declare(&branch.ids, first, depth);
                String::new()
            }
            None => format!(
                "{} {} = ",
                self.start_of_let(depth).trim(),
                tuple(&branch.ids)
            ),
        };
        for (test, side) in &branch.arms {
            self.line(depth, format!("{start}if {} {{", self.expr(test, 1)));
            self.nested(side, targets, depth + 1);
            start = "} else ".to_owned();
        }
        if targets.is_none() || !branch.otherwise.statements.is_empty() {
            self.line(depth, "} else {");
            self.nested(&branch.otherwise, targets, depth + 1);
        }
        self.line(depth, if targets.is_some() { "}" } else { "};" });
    }

    /// It takes each dimension as a `usize`, since its parameters may not determine them.
    pub(super) fn function(&mut self, position: usize) {
        let function = &self.program.functions[position];
        let tensors = function
            .parameters
            .iter()
            .map(|(id, ty)| format!("v{id}: {ty}"));
        let sizes = self.dimensions().map(|name| format!("{name}: usize"));
        let (parameters, result) = (commas(tensors.chain(sizes)), &function.parameters[0].1);
        let attribute = if function.recomputes {
            "#[recompute] "
        } else {
            ""
        };
        self.line(
            0,
            format!("{attribute}fn f{position}({parameters}) -> {result} {{"),
        );
        self.nested(&function.body, None, 1);
        self.line(0, "}");
    }

    pub(super) fn call(&self, function: usize, x: Id, times: usize) -> String {
        let others = self.program.functions[function].parameters[1..].iter();
        let others = Vec::from_iter(others.map(|(id, _)| name(*id)).chain(self.dimensions()));
        (0..times).fold(name(x), |x, _| {
            format!("f{function}({})", commas([&x].into_iter().chain(&others)))
        })
    }

    fn dimensions(&self) -> impl Iterator<Item = String> {
        let names = &DIMENSIONS[..self.program.dimensions.len()];
        names.iter().map(ToString::to_string)
    }
}
