//! The meaning of answers.

use std::time::Duration;

use bytes::Bytes;

use crate::message::Condition;

/// What came of one request.
#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    Accepted,
    /// A delete has met a 404 or a 410. Its work is done, unless the service says so of everything.
    Absent(Reply),
    /// The message is at fault, and no retry will help.
    Rejected(Reply),
    /// The service is at fault, and did not do the work.
    Unwell {
        reply: Reply,
        retry_after: Option<Duration>,
    },
    /// The request never left.
    Unreachable(Reply),
    /// The service answered with a failure that may pass.
    Failed(Reply),
    /// A timeout or a cut connection: the service may have done the work.
    Unanswered(Reply),
}

impl Answer {
    /// The reply, where neither the service has taken the request nor the message is at fault.
    pub fn failure(&self) -> Option<&Reply> {
        match self {
            Self::Accepted | Self::Absent(_) | Self::Rejected(_) => None,
            Self::Unwell { reply, .. }
            | Self::Unreachable(reply)
            | Self::Failed(reply)
            | Self::Unanswered(reply) => Some(reply),
        }
    }
}

/// What is kept of a failure.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    pub status: Option<u16>,
    /// With a status, the start of the answer's body, which must stay out of logs.
    /// Without one, the cause.
    pub text: String,
}

impl Reply {
    pub(super) fn is_not_found(&self) -> bool {
        matches!(self.status, Some(404 | 410))
    }

    /// How much of an answer's body is kept.
    pub const EXCERPT: usize = 1024;

    pub fn cause(cause: impl Into<String>) -> Self {
        Self {
            status: None,
            text: cause.into(),
        }
    }
}

/// What the service said.
#[derive(Debug, Default)]
pub struct Response {
    pub status: u16,
    pub content_type: Option<Bytes>,
    pub retry_after: Option<Duration>,
    /// Only its start, unless a condition reads it.
    pub body: Bytes,
    /// Why the body was not read to its end.
    pub cut_short: Option<&'static str>,
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self.status, 404 | 410)
    }

    /// An error if none holds and one needs JSON that the body is not.
    pub fn meets(&self, conditions: &[Condition]) -> Result<bool, String> {
        let content_type = self.content_type.as_deref();
        Condition::any_holds_for_answer(conditions, self.status, content_type, &self.body)
    }

    fn reply(&self) -> Reply {
        let start = &self.body[..self.body.len().min(Reply::EXCERPT)];
        Reply {
            status: Some(self.status),
            text: String::from_utf8_lossy(start).into_owned(),
        }
    }
}

/// `--ok-when`, `--dead-when` and `--pause-when`, over the table of statuses.
#[derive(Debug, Default)]
pub struct Criteria {
    pub ok: Vec<Condition>,
    pub dead: Vec<Condition>,
    pub pause: Vec<Condition>,
}

impl Criteria {
    pub fn read_body(&self) -> bool {
        let mut all = self.ok.iter().chain(&self.dead).chain(&self.pause);
        all.any(Condition::reads_body)
    }

    /// `absence_is_done` for a delete at a URL that is known to be right.
    pub fn judge(&self, response: &Response, absence_is_done: bool) -> Answer {
        let success = response.is_success();
        let gone = absence_is_done && response.is_not_found();
        let unwell = matches!(response.status, 401 | 403 | 429 | 502 | 503);
        if let Some(cause) = response.cut_short.filter(|_| success && self.read_body()) {
            return Answer::Unanswered(Reply::cause(cause));
        }

        // A condition on the body alone was written for the service's usual answers. `!/error`
        // must not accept a gateway's error page, nor `/error` make dead letters of an outage.
        let met = |conditions: &[Condition], usual: bool| {
            let mut applicable = conditions.iter().filter(|it| usual || it.reads_status());
            applicable.any(|it| response.meets(std::slice::from_ref(it)) == Ok(true))
        };
        let pause = || Answer::Unwell {
            reply: response.reply(),
            retry_after: response.retry_after,
        };
        match response.status {
            _ if met(&self.pause, true) => pause(),
            _ if met(&self.dead, !unwell && !gone) => Answer::Rejected(response.reply()),
            _ if gone => Answer::Absent(response.reply()),
            _ if success && self.ok.is_empty() => Answer::Accepted,
            _ if met(&self.ok, success) => Answer::Accepted,
            _ if unwell => pause(),
            400 | 413 | 415 | 422 => Answer::Rejected(response.reply()),
            _ => Answer::Failed(response.reply()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn criteria(ok: &[&str], dead: &[&str], pause: &[&str]) -> Criteria {
        let parse = |text: &&str| Condition::parse_for_answer(text).unwrap();
        let [ok, dead, pause] = [ok, dead, pause].map(|all| all.iter().map(parse).collect());
        Criteria { ok, dead, pause }
    }

    fn response(status: u16, body: &'static str) -> Response {
        Response {
            status,
            body: body.into(),
            ..Response::default()
        }
    }

    fn name(answer: Answer) -> &'static str {
        match answer {
            Answer::Accepted => "accepted",
            Answer::Absent(_) => "absent",
            Answer::Rejected(_) => "dead",
            Answer::Unwell { .. } => "unwell",
            Answer::Unreachable(_) => "unreachable",
            Answer::Failed(_) => "failed",
            Answer::Unanswered(_) => "unanswered",
        }
    }

    #[test]
    fn statuses_follow_the_table() {
        let table: [(&[u16], &str); 4] = [
            (&[200, 201, 204, 299], "accepted"),
            (&[400, 413, 415, 422], "dead"),
            (&[401, 403, 429, 502, 503], "unwell"),
            (&[101, 301, 302, 404, 409, 410, 500, 504, 999], "failed"),
        ];
        for (statuses, expected) in table {
            for &status in statuses {
                let judge = |delete| name(Criteria::default().judge(&response(status, ""), delete));
                let absent = matches!(status, 404 | 410);
                assert_eq!(judge(false), expected, "{status}");
                assert_eq!(judge(true), if absent { "absent" } else { expected });
            }
        }
    }

    #[test]
    fn conditions_see_failures_inside_a_200() {
        let criteria = criteria(&["/ok==true", "status==409"], &["/code==7"], &["/code==1"]);
        for (status, body, expected) in [
            (200, r#"{"ok":true}"#, "accepted"),
            (200, r#"{"ok":false}"#, "failed"),
            (200, "<html>log in</html>", "failed"),
            (200, r#"{"ok":true,"code":7}"#, "dead"),
            (200, r#"{"code":1}"#, "unwell"),
            (400, r#"{"code":1}"#, "unwell"),
            (409, "<html>", "accepted"),
            (422, "", "dead"),
            (500, r#"{"code":7}"#, "dead"),
            (503, "", "unwell"),
        ] {
            let answer = criteria.judge(&response(status, body), false);
            assert_eq!(name(answer), expected, "{status} {body}");
        }
    }

    #[test]
    fn a_status_may_be_a_class_or_a_range() {
        let criteria = criteria(
            &["status==2xx,40X", "status,/code=='41x,twice'"],
            &["status==500-504"],
            &[],
        );
        let judge = |status| name(criteria.judge(&response(status, r#"{"code":"twice"}"#), false));
        assert_eq!([200, 299, 409, 418].map(judge), ["accepted"; 4]);
        assert_eq!([500, 504].map(judge), ["dead"; 2]);
        assert_eq!([300, 499, 505].map(judge), ["failed"; 3]);
    }

    #[test]
    fn a_status_that_no_answer_has_is_refused() {
        for value in [
            "ok", "20", "2000", "2x", "0xx", "599-500", "200-", "a*", "200,", "200 OK",
        ] {
            let problem = Condition::parse_for_answer(&format!("status=={value}")).unwrap_err();
            assert!(problem.contains("matches no status"), "{value}");
        }
        assert!(Condition::parse_for_answer("status,/code==400,twice").is_err());
    }

    #[test]
    fn a_tuple_tests_the_status_and_the_body_together() {
        let criteria = criteria(&["status==2*", "status,/code=='400,duplicate'"], &[], &[]);
        let judge = |status, body| name(criteria.judge(&response(status, body), false));
        assert_eq!(judge(204, ""), "accepted");
        assert_eq!(judge(400, r#"{"code":"duplicate"}"#), "accepted");
        assert_eq!(judge(400, r#"{"code":"invalid"}"#), "dead");
    }

    #[test]
    fn conditions_on_the_body_do_not_misjudge_an_outage() {
        let criteria = criteria(&["!/error"], &["/error"], &[]);
        let judge = |status, body| name(criteria.judge(&response(status, body), true));
        assert_eq!(judge(500, "{}"), "failed");
        assert_eq!(judge(200, "<html>log in</html>"), "failed");
        assert_eq!(judge(503, r#"{"error":"down"}"#), "unwell");
        assert_eq!(judge(404, r#"{"error":"no such row"}"#), "absent");
    }

    #[test]
    fn a_body_that_is_cut_short_matters_only_to_conditions_on_it() {
        let cut = Response {
            cut_short: Some("cut"),
            ..response(200, r#"{"error":"#)
        };
        let judge = |criteria: Criteria| name(criteria.judge(&cut, false));
        assert_eq!(judge(criteria(&["status==200"], &[], &[])), "accepted");
        assert_eq!(judge(criteria(&[], &["/error"], &[])), "unanswered");
    }
}
