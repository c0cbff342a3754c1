//! Messages that carry many changes, through the binary and on every database.

use crate::support::Request;

/// Makes a test on each database of each `async fn(Scene)`.
macro_rules! on_every_database {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::support::{Engine, Queue, Scene};

            async fn on(engine: Engine) {
                super::$test(Scene::with(Queue::classic().await, engine).await).await;
            }

            #[tokio::test]
            async fn sqlite() {
                on(Engine::Sqlite).await;
            }

            #[tokio::test]
            async fn postgres() {
                on(Engine::Postgres).await;
            }

            #[tokio::test]
            async fn mysql() {
                on(Engine::MySql).await;
            }
        }
    )*};
}

mod batches;
mod child_lists;

/// Each as "create line 7".
fn steps(requests: &[Request]) -> Vec<String> {
    let step =
        |request: &Request| format!("{} {}", request.header("kinrelay-op"), request.entity());
    requests.iter().map(step).collect()
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}
