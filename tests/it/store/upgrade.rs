//! A store of format 1, beside the 0.1.0 relays that use it. The tests do to it what those do.

use std::fs::File;

use kinrelay::message::Digest;

use crate::support::catalogue::*;
use crate::support::*;

on_every_engine!(
    nothing_migrates_while_an_older_relay_has_any_name,
    commands_that_only_read_leave_format_1_as_it_is,
    an_older_relay_gets_no_name_after_the_migration,
    a_name_that_an_older_relay_still_has_is_not_shared,
);
on_every_engine!(servers: ddl_that_is_applied_by_hand_stops_at_an_older_relay);

const OLDER: &str = "an older kinrelay runs on this store";
const FOR_GOOD: i64 = 1 << 60;

/// With what release 0.1.0 wrote under the name "shop".
async fn scene(engine: Engine) -> Scene {
    let scene = Scene::with(Queue::classic().await, engine).await;
    let file = format!("{engine:?}.sql").to_lowercase();
    let path = format!("{}/tests/stores/0.1.0/{file}", env!("CARGO_MANIFEST_DIR"));
    let dump = std::fs::read_to_string(path).unwrap();
    scene.store.execute(&dump).await;
    scene
}

async fn version(scene: &Scene) -> i64 {
    scene.store.count("kinrelay_migrations").await
}

async fn lease_until(scene: &Scene, time: i64) {
    let sql = format!("UPDATE kinrelay_names SET held_until = {time}");
    scene.store.execute(&sql).await;
}

/// Takes "shop" as a relay without Redis does: by its file on SQLite, and else by a lease.
async fn take_name(scene: &Scene) -> Option<File> {
    let Some(database) = scene.store.url().strip_prefix("sqlite://") else {
        lease_until(scene, FOR_GOOD).await;
        return None;
    };
    let digest = Digest::of(&[b"shop"]).to_string();
    let file = File::create(format!("{database}-{digest:.8}.lock")).unwrap();
    file.lock().unwrap();
    Some(file)
}

async fn nothing_migrates_while_an_older_relay_has_any_name(engine: Engine) {
    let scene = scene(engine).await;
    let lock = take_name(&scene).await;
    for command in [
        "migrate",
        "import category",
        "forget category 1 --name shop",
        "replay dead --all --name shop",
        "discard dead --all --name shop",
        "release --all --name shop",
    ] {
        let output = run(&mut scene.store_command(command), "1\n").await;
        assert_eq!(output.code, Some(1), "{command}: {output:?}");
        let why = format!("{OLDER} under --name shop");
        assert!(output.stderr.contains(&why), "{command}: {output:?}");
    }
    scene.queue.publish_all([category(1, 1)]).await;
    let relay = scene.listening_relay(CATALOGUE);
    relay.wait_for_log(OLDER).await;
    let probe = relay.get("/readyz").await;
    assert!(probe.status == 503 && probe.text.contains(OLDER));
    assert_eq!((version(&scene).await, scene.queue.depth().await), (1, 1));

    drop(lock);
    lease_until(&scene, 0).await;
    scene.finish([relay], 1).await;
    assert_eq!(scene.service.labels(), ["category 1 v1"]);
    assert_eq!(version(&scene).await, 2);
}

async fn commands_that_only_read_leave_format_1_as_it_is(engine: Engine) {
    let scene = scene(engine).await;
    for (command, shown) in [
        ("status", "dead"),
        ("list orphans", "missing-parent"),
        ("why category 3", "no such name"),
        ("migrate --pending", "kinrelay_notes"),
    ] {
        let output = scene.command(&format!("{command} --name shop")).await;
        assert!(output.success().contains(shown), "{command}");
    }
    let mistyped = scene.command("discard dead --all --name shpo").await;
    assert_eq!((mistyped.code, version(&scene).await), (Some(1), 1));

    let _lock = take_name(&scene).await;
    let relay = scene.listening_relay(&format!("{CATALOGUE} --name shop"));
    eventually("a relay that stands by counts the orphans", async || {
        let page = relay.get("/metrics").await;
        page.text.contains("kinrelay_held{") && page.metric("kinrelay_held", &["orphan"]) == 3.0
    })
    .await;
}

async fn an_older_relay_gets_no_name_after_the_migration(engine: Engine) {
    let scene = scene(engine).await;
    // Each of its claims starts by naming these columns.
    let claim = "INSERT INTO kinrelay_names (name, token, holder, held_until, nudges) \
        SELECT name, holder, holder, 0, 0 FROM kinrelay_names WHERE 1 = 0";
    scene.store.execute(claim).await;
    scene.command("migrate").await.success();
    let refusal = scene.store.attempt(claim).await.unwrap_err();
    assert!(refusal.to_string().contains("token"), "{refusal}");
}

async fn a_name_that_an_older_relay_still_has_is_not_shared(engine: Engine) {
    let scene = scene(engine).await;
    scene.command("migrate").await.success();
    let template = format!("{}:{{kind}}:{{id}}", scene.name);
    let holder = format!("relays with --redis and --lock-key {template:?}");
    let sql = format!("UPDATE kinrelay_names SET holder = '{holder}'");
    scene.store.execute(&sql).await;
    lease_until(&scene, FOR_GOOD).await;
    let flags = format!("--name shop --redis {} --lock-key {template}", redis_url());
    let relay = scene.listening_relay(&format!("{CATALOGUE} {flags}"));
    relay.wait_for_log("is held by relays with --redis").await;
    assert!(!relay.is_ready().await);
}

async fn ddl_that_is_applied_by_hand_stops_at_an_older_relay(engine: Engine) {
    let scene = scene(engine).await;
    let pending = scene.command("migrate --pending").await.success();
    take_name(&scene).await;
    let refusal = scene.store.attempt(&pending).await.unwrap_err();
    assert!(refusal.to_string().contains(OLDER), "{refusal}");
    assert_eq!(version(&scene).await, 1);
    // The older relay can go on renewing its lease.
    let renewal = "UPDATE kinrelay_names SET token = token, held_until = 0";
    scene.store.execute(renewal).await;

    scene.store.execute(&pending).await;
    assert_eq!(scene.command("migrate --pending").await.success(), "");
    scene.relay_all(CATALOGUE, [category(1, 1)]).await;
}

#[tokio::test]
async fn mysql_resumes_a_migration_that_was_interrupted_anywhere() {
    let ddl = include_str!("../../../migrations/mysql/0002_logs.sql");
    for (end, _) in ddl.match_indices(";\n\n") {
        let scene = scene(Engine::MySql).await;
        scene.store.execute(&ddl[..end]).await;
        lease_until(&scene, FOR_GOOD).await;
        assert!(scene.command("migrate").await.stderr.contains(OLDER));
        lease_until(&scene, 0).await;
        scene.command("migrate").await.success();
        let columns = "SELECT ledger_id, epoch FROM kinrelay_names, kinrelay_receipts WHERE 1 = 0";
        scene.store.execute(columns).await;
        assert_eq!(version(&scene).await, 2);
    }
}
