//! The flow as stacked bars.

use maud::{Markup, html};

use super::flow::{CHARTED, Counts, STEP, STEPS};
use super::page::{document, grouped};

/// `missing` is why the relay is not ready.
pub fn page(steps: &[Counts], missing: &[String]) -> Markup {
    let seconds = STEP.as_secs();
    let highest = steps.iter().map(|step| step.iter().sum::<u64>()).max();
    let top_rate = round_up(highest.unwrap_or(0).div_ceil(seconds));
    let head = html! { meta http-equiv="refresh" content=(seconds); };
    let body = html! {
        body.flow {
            header {
                h2 { "Flow" }
                @if missing.is_empty() {
                    span.pill.accepted { "ready" }
                } @else {
                    span.pill.dead { (missing.join(" · ")) }
                }
                ul.legend {
                    @for (index, outcome) in CHARTED.iter().enumerate() {
                        li class=(outcome.as_str()) {
                            b { (grouped(steps.iter().map(|step| step[index]).sum())) }
                            " " (outcome.as_str())
                        }
                    }
                }
            }
            p.axis { (grouped(top_rate)) " a second" }
            (bars(steps, top_rate * seconds))
            p.axis {
                span { (STEPS as u64 * seconds / 60) " minutes ago" }
                span { "this relay only" }
                span { "now" }
            }
        }
    };
    document("Flow", head, body)
}

/// Ten units wide for each step, and 100 high.
fn bars(steps: &[Counts], top: u64) -> Markup {
    let height = |count: u64| 100.0 * count as f64 / top as f64;
    html! {
        svg viewBox={ "0 0 " (10 * STEPS) " 100" } preserveAspectRatio="none"
            role="img" aria-label="Outcomes a second" {
            @for y in [0, 50, 100] { line x1="0" x2=(10 * STEPS) y1=(y) y2=(y) {} }
            @for (place, step) in (STEPS - steps.len()..).zip(steps) {
                @for (index, outcome) in CHARTED.iter().enumerate() {
                    @if step[index] > 0 {
                        @let reach = height(step[..=index].iter().sum());
                        // One dead letter among thousands still shows.
                        @let own = height(step[index]).max(1.0);
                        rect class=(outcome.as_str()) x=(10 * place + 1) width="8"
                            y=(format!("{:.1}", 100.0 - reach.max(own)))
                            height=(format!("{own:.1}")) {}
                    }
                }
            }
        }
    }
}

/// To one significant digit, and at least 1.
fn round_up(number: u64) -> u64 {
    let unit = 10_u64.pow(number.max(1).ilog10());
    number.max(1).next_multiple_of(unit)
}
