//! How to ask whether the service already has an entity.

use std::sync::Arc;

use super::per_kind::{Kinds, split_kind};
use super::request::url;
use super::secure::Secure;
use super::{Mistakes, values};
use crate::message::Condition;
use crate::target::{Database, Endpoint, ExtraHeader, HttpLookup, Lookup, Names, Path, SqlLookup};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Existing data")]
pub struct LookupFlags {
    /// Ask this URL, or this path of --to, about a parent that the ledger does not know, as in
    /// 'product=/products/{id}'. 2xx is there; 404 and 410 are not
    #[arg(long, value_name = "[KIND=]URL")]
    exists: Vec<String>,

    /// A 2xx to --exists is a yes only if this holds, as in /found==true; repeats
    #[arg(long, value_name = "[KIND=]COND")]
    exists_when: Vec<String>,

    /// Ask --exists-db instead, as in 'product=SELECT 1 FROM products WHERE id = ?'
    #[arg(long, value_name = "KIND=QUERY")]
    exists_sql: Vec<String>,

    /// The service's own database, or @FILE that holds its URL. It is only read
    #[arg(long, value_name = "URL")]
    exists_db: Option<String>,
}

/// `--to`, and `--header`.
type Service<'a> = Option<(&'a Endpoint, &'a Arc<[ExtraHeader]>)>;

impl LookupFlags {
    pub(super) fn check(
        &self,
        names: Names,
        service: Service,
        secure: &mut Secure,
        mistakes: &mut Mistakes,
    ) -> Vec<(String, Lookup)> {
        self.check_pairs(names, mistakes);
        let database = self.exists_db.as_ref().and_then(|text| {
            let database = values::secret(text).and_then(|url| Database::new(&url));
            mistakes.check("--exists-db", database).map(Arc::new)
        });
        let declared = names.declared;
        let mut flags = Kinds { declared, mistakes };
        let urls = flags.one("--exists", &self.exists, |it| Ok(it.to_owned()));
        let queries = flags.one("--exists-sql", &self.exists_sql, |it| Ok(it.to_owned()));
        let when = flags.many(
            "--exists-when",
            &self.exists_when,
            Condition::parse_for_answer,
        );

        let mut http = |text: String, mistakes: &mut Mistakes| {
            let lookup = place(&text, names, service).and_then(|(mut endpoint, path, headers)| {
                secure.apply(&mut endpoint, mistakes);
                HttpLookup::new(endpoint, path, headers)
            });
            mistakes.check("--exists", lookup)
        };
        let default = urls.default().and_then(|text| http(text, mistakes));
        let lookup = |&kind: &&str| {
            let mut lookup = match (urls.own(kind), queries.own(kind)) {
                (Some(_), Some(_)) => {
                    mistakes.add("--exists-sql", format!("{kind} has --exists too; keep one"));
                    return None;
                }
                (None, Some(sql)) => {
                    let lookup = SqlLookup::new(&sql, database.as_ref());
                    let lookup = mistakes.check("--exists-sql", lookup)??;
                    return Some((kind.to_owned(), Lookup::Sql(lookup)));
                }
                (Some(text), None) => http(text, mistakes)?,
                (None, None) => default.clone()?,
            };
            lookup.conditions = match when.all(Some(kind)) {
                own if own.is_empty() => when.all(None),
                own => own,
            };
            Some((kind.to_owned(), Lookup::Http(lookup)))
        };
        declared.iter().filter_map(lookup).collect()
    }

    fn check_pairs(&self, names: Names, mistakes: &mut Mistakes) {
        let (http, sql) = (!self.exists.is_empty(), !self.exists_sql.is_empty());
        let (when, database) = (!self.exists_when.is_empty(), self.exists_db.is_some());
        for (flag, given, needed, present) in [
            ("--exists", http, "--kind", !names.declared.is_empty()),
            ("--exists-when", when, "--exists", http),
            ("--exists-sql", sql, "--exists-db", database),
            ("--exists-db", database, "--exists-sql", sql),
        ] {
            if given && !present {
                mistakes.add(flag, format!("it does nothing without {needed}; add that"));
            }
        }
        if self.exists_sql.iter().any(|it| split_kind(it).0.is_none()) {
            mistakes.add(
                "--exists-sql",
                "put the kind first, as in 'product=SELECT …'",
            );
        }
    }
}

/// The socket, login and headers of the service go to no other origin.
fn place(
    text: &str,
    names: Names,
    service: Service,
) -> Result<(Endpoint, Path, Arc<[ExtraHeader]>), String> {
    let (mut endpoint, path) = match (text.starts_with('/'), service) {
        (true, Some((endpoint, _))) => (endpoint.clone(), Path::parse(text, names)?),
        (true, None) => return Err("a path alone needs --to; or write the whole URL".to_owned()),
        (false, _) => url(text, names)?,
    };
    let Some((own, headers)) = service.filter(|it| it.0.origin() == endpoint.origin()) else {
        return Ok((endpoint, path, Arc::default()));
    };
    endpoint.join(own);
    Ok((endpoint, path, headers.clone()))
}
