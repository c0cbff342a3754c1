//! Lists of server URLs, which may hold passwords. No error quotes one.

use super::values;

/// One URL for each server in `text`, or in the file that `@path` names. URLs are set apart by
/// commas or lines, and each may list several hosts: `amqp://user:password@a,b:5673/vhost`.
/// `usual` is the scheme that is suggested for a URL without one.
pub fn servers(text: &str, usual: &str) -> Result<Vec<String>, String> {
    let text = values::secret(text)?;
    let mut urls: Vec<String> = Vec::new();
    for line in text.lines().map(|line| line.trim().trim_end_matches(',')) {
        for (position, part) in line.split(',').enumerate() {
            match urls.last_mut() {
                Some(url) if position > 0 && !has_scheme(part.trim()) => {
                    *url += &format!(",{part}")
                }
                _ if line.is_empty() => {}
                _ => urls.push(part.trim_start().to_owned()),
            }
        }
    }
    if urls.is_empty() {
        return Err("the URL is empty".to_owned());
    }
    let each = urls.iter().map(|url| for_each_host(url.trim(), usual));
    Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
}

fn has_scheme(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| {
        !scheme.is_empty() && scheme.chars().all(|c| c.is_ascii_alphabetic() || c == '+')
    })
}

fn for_each_host(url: &str, usual: &str) -> Result<Vec<String>, String> {
    let Some((scheme, rest)) = url.split_once("://").filter(|_| has_scheme(url)) else {
        return Err(format!(
            "the URL has no scheme; write it like {usual}://host:port"
        ));
    };
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    // The start of such a password would be taken for a host, and logged as one.
    if path.contains('@') {
        return Err("write /, ? and # in a password as %2F, %3F and %23, \
                    and @ after the host as %40"
            .to_owned());
    }
    let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let url = |host: &str| format!("{scheme}://{user}{}{path}", host.trim());
    Ok(hosts.split(',').map(url).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_list_servers_gives_the_same() {
        for text in [
            "amqp://u:p,@w@a:1/v,amqp://u:p,@w@b/v",
            " amqp://u:p,@w@a:1/v , amqp://u:p,@w@b/v,",
            "amqp://u:p,@w@a:1/v\r\n\r\namqp://u:p,@w@b/v\r\n",
            "amqp://u:p,@w@a:1, b/v",
        ] {
            let expected = ["amqp://u:p,@w@a:1/v", "amqp://u:p,@w@b/v"];
            assert_eq!(servers(text, "amqp").unwrap(), expected, "{text:?}");
        }
    }

    #[test]
    fn a_password_that_would_be_misread_is_refused_unquoted() {
        for text in [
            "amqp://u:12/hunter2@a",
            "u:hunter2@a",
            "amqp://u:#hunter2@a",
        ] {
            assert!(!servers(text, "amqp").unwrap_err().contains("hunter2"));
        }
    }
}
