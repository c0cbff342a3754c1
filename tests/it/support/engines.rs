//! One test on several databases.

use super::{Engine, Queue, Scene};

/// What such a test takes.
pub trait Subject {
    async fn on(engine: Engine) -> Self;
}

impl Subject for Engine {
    async fn on(engine: Engine) -> Self {
        engine
    }
}

impl Subject for Scene {
    async fn on(engine: Engine) -> Self {
        Scene::with(Queue::classic().await, engine).await
    }
}

/// Through a function, the type follows from the test.
pub async fn subject<S: Subject>(engine: Engine) -> S {
    S::on(engine).await
}

/// Makes a test on each database of each `async fn(Engine)` or `async fn(Scene)`. After
/// `servers:`, SQLite is left out.
#[allow(unused_macros, reason = "each test binary uses a part")]
macro_rules! on_every_engine {
    (@$test:ident $($name:ident $engine:ident)+) => {
        mod $test {
            use crate::support::{Engine, subject};
            $(
                #[tokio::test]
                async fn $name() {
                    super::$test(subject(Engine::$engine).await).await;
                }
            )+
        }
    };
    (servers: $($test:ident),+ $(,)?) => {
        $(on_every_engine!(@$test postgres Postgres mysql MySql);)+
    };
    ($($test:ident),+ $(,)?) => {
        $(on_every_engine!(@$test sqlite Sqlite postgres Postgres mysql MySql);)+
    };
}
pub(crate) use on_every_engine;
