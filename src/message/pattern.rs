//! Text in which `*` stands for anything.

#[derive(Debug, Clone, PartialEq)]
pub struct Pattern(String);

impl Pattern {
    pub(super) fn new(text: String) -> Self {
        Self(text)
    }

    /// The values of `a,b`. A value in quotes may hold commas and outer spaces.
    pub fn list(text: &str) -> Result<Vec<Self>, String> {
        let mut patterns = Vec::new();
        let mut rest = text;
        loop {
            rest = rest.trim_start();
            let (value, after) = match rest.chars().next() {
                Some(mark @ ('"' | '\'')) => rest[1..]
                    .split_once(mark)
                    .ok_or_else(|| format!("a {mark} in {text:?} is not closed"))?,
                _ => {
                    let (value, after) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
                    if value.contains("&&") || value.contains("||") {
                        return Err(format!(
                            "{text:?} joins conditions; repeat the flag for alternatives, \
                             or put the value in quotes"
                        ));
                    }
                    (value.trim_end(), after)
                }
            };
            patterns.push(Self(value.into()));
            match after.trim_start() {
                "" => return Ok(patterns),
                after => {
                    let problem = || format!("a comma must follow a quoted value in {text:?}");
                    rest = after.strip_prefix(',').ok_or_else(problem)?;
                }
            }
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn matches(&self, text: &str) -> bool {
        let Some((first, others)) = self.0.split_once('*') else {
            return self.0 == text;
        };
        let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
        let between = text
            .strip_prefix(first)
            .and_then(|it| it.strip_suffix(last));
        let pass = |rest, piece| str::split_once(rest, piece).map(|(_, after)| after);
        between.is_some_and(|text| middle.split('*').try_fold(text, pass).is_some())
    }
}
