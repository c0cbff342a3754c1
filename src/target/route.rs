//! Which method and URL each change goes to.

use http::Method;

use super::{Names, Path};
use crate::message::Op;

#[derive(Debug, Clone, PartialEq)]
pub struct Route {
    pub method: Method,
    pub path: Path,
}

impl Route {
    /// `METHOD /path?query`.
    pub fn parse(text: &str, names: Names) -> Result<Self, String> {
        let form = || "write a method and a path, as in 'sku.update=PUT /skus/{id}'".to_owned();
        let (method, path) = text.split_once(char::is_whitespace).ok_or_else(form)?;
        let path = Some(path.trim()).filter(|path| path.starts_with('/'));
        let path = Path::parse(path.ok_or_else(form)?, names)?;
        match Method::from_bytes(method.to_ascii_uppercase().as_bytes()) {
            Ok(method @ (Method::GET | Method::POST | Method::PUT | Method::PATCH))
            | Ok(method @ Method::DELETE) => Ok(Self { method, path }),
            _ => Err("the method is one of POST, PUT, PATCH, DELETE and GET".to_owned()),
        }
    }
}

#[derive(Debug)]
pub struct Routes {
    /// No two are equal. The first is the default.
    routes: Vec<Route>,
    /// A kind, an op or all of them, and the number of their route.
    choices: Vec<(String, Option<Op>, usize)>,
}

impl Routes {
    pub fn new(default: Route) -> Self {
        Self {
            routes: vec![default],
            choices: Vec::new(),
        }
    }

    pub fn add(&mut self, kind: &str, op: Option<Op>, route: Route) {
        let number = self.routes.iter().position(|it| *it == route);
        let number = number.unwrap_or_else(|| {
            self.routes.push(route);
            self.routes.len() - 1
        });
        self.choices.push((kind.to_owned(), op, number));
    }

    /// Equal for equal routes.
    pub(super) fn number(&self, kind: &str, op: Op) -> usize {
        let chosen = |op| self.choices.iter().find(|it| it.1 == op && it.0 == kind);
        let choice = chosen(Some(op)).or_else(|| chosen(None));
        choice.map_or(0, |(_, _, number)| *number)
    }

    pub(super) fn of(&self, kind: &str, op: Op) -> &Route {
        &self.routes[self.number(kind, op)]
    }
}
