//! Schemas, rights, TLS and lost connections.

use url::Url;

use super::replica;
use crate::support::catalogue::*;
use crate::support::*;

on_every_engine!(
    servers:
    replicas_that_start_together_migrate_once,
    a_user_without_ddl_rights_runs_on_the_printed_schema,
    lost_connections_lose_and_repeat_nothing,
    a_commit_that_meets_a_deadlock_is_tried_again,
    it_speaks_tls_and_checks_the_certificate,
);

async fn replicas_that_start_together_migrate_once(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    let relays = [(); 5].map(|()| scene.listening_relay(&replica()));
    scene.queue.wait_for_consumers(5).await;
    scene
        .queue
        .publish_all([product(10, 1, 1), category(1, 1)])
        .await;
    scene.finish(relays, 2).await;
    let versions = scene
        .store
        .numbers("SELECT version FROM kinrelay_migrations ORDER BY version")
        .await;
    assert_eq!(versions, Vec::from_iter(1..=*versions.last().unwrap()));
}

async fn a_user_without_ddl_rights_runs_on_the_printed_schema(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    scene
        .store
        .execute(&scene.command("migrate --print").await.success())
        .await;
    let (user, rights) = (unique("user"), "SELECT, INSERT, UPDATE, DELETE");
    let grant = match engine {
        Engine::Postgres => format!(
            "CREATE USER {user} PASSWORD 'p@ss/word'; GRANT {rights} ON ALL TABLES IN SCHEMA public TO {user};
             REVOKE CREATE ON SCHEMA public FROM PUBLIC"
        ),
        _ => format!("CREATE USER {user} IDENTIFIED BY 'p@ss/word'; GRANT {rights} ON * TO {user}"),
    };
    scene.store.execute(&grant).await;
    let mut url = Url::parse(scene.store.url()).unwrap();
    url.set_username(&user).unwrap();
    url.set_password(Some("p@ss/word")).unwrap();

    let history = History::shuffled(1, 4);
    scene
        .relay_all(
            &format!("{CATALOGUE} --store {url}"),
            history.messages.clone(),
        )
        .await;
    history.assert_kept(&scene.service.requests());
}

#[tokio::test]
async fn a_newer_schema_is_refused() {
    for engine in [Engine::Sqlite, Engine::Postgres, Engine::MySql] {
        let scene = Scene::with(Queue::classic().await, engine).await;
        scene.command("migrate").await.success();
        scene
            .store
            .execute("UPDATE kinrelay_migrations SET version = version + 1000")
            .await;
        scene.queue.publish_all(events(1)).await;
        for mut command in [scene.run_command(""), scene.store_command("list dead")] {
            let output = run(&mut command, "").await;
            assert_eq!(output.code, Some(1), "{engine:?}");
            assert!(output.stderr.contains("newer"), "{}", output.stderr);
        }
        assert_eq!(scene.queue.depth().await, 1);
    }
}

async fn lost_connections_lose_and_repeat_nothing(engine: Engine) {
    let scene = Scene::with(Queue::quorum().await, engine).await;
    let mut store = Proxy::to(scene.store.url()).await;
    let relay = scene.listening_relay(&format!("{} --store {}", replica(), store.url()));
    relay.wait_until_ready().await;
    let history = History::shuffled(10, 5);
    for part in history.messages.chunks(100) {
        scene.queue.publish_all(part.to_vec()).await;
        store.cut().await;
        scene.queue.wait_for_depth(0).await;
    }
    eventually("all is delivered", async || {
        history.is_delivered(&scene.service.requests())
    })
    .await;
    scene.drain([relay]).await;
    history.assert_kept(&scene.service.requests());
}

/// A trigger raises the server's own error for a deadlock, for the first three rows.
async fn a_commit_that_meets_a_deadlock_is_tried_again(engine: Engine) {
    const POSTGRES: &str = "
        CREATE SEQUENCE tries;
        CREATE FUNCTION deadlock() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('tries') <= 3 THEN RAISE deadlock_detected; END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER deadlock BEFORE INSERT ON kinrelay_ledger
            FOR EACH ROW EXECUTE FUNCTION deadlock()";
    const MYSQL: &str = "
        CREATE TABLE tries (n BIGINT AUTO_INCREMENT PRIMARY KEY);
        CREATE TRIGGER deadlock BEFORE INSERT ON kinrelay_ledger FOR EACH ROW BEGIN
            INSERT INTO tries VALUES (NULL);
            IF LAST_INSERT_ID() <= 3 THEN
                SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213;
            END IF;
        END";
    let (trigger, tries) = match engine {
        Engine::Postgres => (POSTGRES, "SELECT last_value FROM tries"),
        _ => (MYSQL, "SELECT MAX(n) FROM tries"),
    };
    let scene = Scene::with(Queue::classic().await, engine).await;
    scene.command("migrate").await.success();
    scene.store.execute(trigger).await;
    scene
        .relay_all(&replica(), [category(1, 1), product(10, 1, 1)])
        .await;
    assert_eq!(scene.service.labels(), ["category 1 v1", "product 10 v1"]);
    assert!(scene.store.numbers(tries).await[0] > 3);
}

async fn it_speaks_tls_and_checks_the_certificate(engine: Engine) {
    let authority = Authority::new();
    let identity = authority.issue();
    let postgres = engine == Engine::Postgres;
    let mut server = Server::prepare(if postgres {
        ServerKind::Postgres
    } else {
        ServerKind::MySql
    });
    let (certificate, key) = (
        server.write("tls.crt", &identity.certificate),
        server.write("tls.key", &identity.key),
    );
    let (settings, verify) = if postgres {
        let rules = server.write("hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256\n");
        let settings = format!(
            "ssl = on\nssl_cert_file = '{certificate}'\nssl_key_file = '{key}'\nhba_file = '{rules}'\n"
        );
        (settings, "sslmode=verify-full&sslrootcert")
    } else {
        let settings =
            format!("ssl-cert = {certificate}\nssl-key = {key}\nrequire-secure-transport = ON\n");
        (settings, "ssl-mode=verify_identity&ssl-ca")
    };
    server.write("extra.conf", &settings);
    server.resume().await;
    let scene = Scene::new().await;
    let store =
        |authority: &Authority| format!("--store {}?{verify}={}", server.url(), authority.path());

    let other = Authority::new();
    let stranger = scene.command(&format!("migrate {}", store(&other))).await;
    assert!(
        stranger.code == Some(1) && stranger.stderr.contains("certificate"),
        "{stranger:?}"
    );
    scene
        .relay_all(
            &format!("{CATALOGUE} {}", store(&authority)),
            [product(10, 1, 1), category(1, 1)],
        )
        .await;
    assert_eq!(scene.service.labels(), ["category 1 v1", "product 10 v1"]);
}
