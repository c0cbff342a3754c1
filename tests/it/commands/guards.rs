//! `migrate`, `completions`, `--help`, and what keeps a command from the wrong rows.

use super::{NODES, assert_fails, node, shell};
use crate::support::*;

on_every_engine!(
    the_printed_schema_is_the_one_that_migrate_makes,
    a_wrong_store_or_name_is_not_taken_for_an_empty_one
);

async fn the_printed_schema_is_the_one_that_migrate_makes(scene: Scene) {
    let schema = scene.command("migrate --print").await.success();
    if let Some(file) = scene.store.url().strip_prefix("sqlite://") {
        std::fs::File::create_new(file).unwrap();
    }
    scene.store.execute(&schema).await;
    assert!(scene.list("dead").await.is_empty());

    let other = Database::create(scene.store.engine()).await;
    for _ in 0..2 {
        run(kinrelay().args(["migrate", "--store", other.url()]), "")
            .await
            .success();
    }
    let versions = "kinrelay_migrations";
    assert_eq!(
        other.count(versions).await,
        scene.store.count(versions).await
    );
}

async fn a_wrong_store_or_name_is_not_taken_for_an_empty_one(scene: Scene) {
    for command in [
        "status",
        "list dead",
        "why node 1",
        "forget node 1",
        "discard dead --all",
    ] {
        assert_fails(&scene.command(command).await, 1, "there is no store at");
    }
    let _relay = scene.relay(NODES);
    scene.queue.wait_for_consumers(1).await;
    assert_fails(&scene.command("status --name other").await, 1, &scene.name);
}

#[tokio::test]
async fn the_relay_s_variables_neither_filter_nor_destroy() {
    let scene = Scene::new().await;
    let _relay = scene.relay(NODES);
    scene.queue.publish(node(1, 2)).await;
    scene.wait_for_list("orphans", 1).await;

    let stray =
        "KINRELAY_KIND=sku=Sku KINRELAY_ALL=true KINRELAY_FORCE=true KINRELAY_ID=1 kinrelay";
    assert_eq!(
        shell(&scene, &format!("{stray} list orphans --json"))
            .await
            .json_lines()
            .len(),
        1
    );
    assert_fails(
        &shell(&scene, &format!("{stray} discard orphans")).await,
        2,
        "--all",
    );
    assert!(
        shell(
            &scene,
            "KINRELAY_LIST_KIND=sku kinrelay list orphans --json"
        )
        .await
        .json_lines()
        .is_empty()
    );
}

#[tokio::test]
async fn every_mistake_is_reported_at_once() {
    let flags = "list dead --reason stale --status x --since soon --waits-for a:1 --after zz --store postgres://db/shop";
    let output = run(kinrelay().args(flags.split(' ')), "").await;
    for flag in [
        "--reason",
        "--status",
        "--since",
        "--waits-for",
        "--after",
        "--name",
    ] {
        assert_fails(&output, 2, &format!("error: {flag}: "));
    }
}

#[tokio::test]
async fn help_begins_with_an_example_and_completions_know_every_command() {
    let script = run(kinrelay().args(["completions", "bash"]), "")
        .await
        .success();
    for command in
        "status list why replay release discard forget import requeue migrate completions"
            .split(' ')
    {
        let help = run(kinrelay().args([command, "--help"]), "")
            .await
            .success();
        assert!(
            help.starts_with("Example:") && help.contains(&format!("kinrelay {command} ")),
            "{help}"
        );
        assert!(script.contains(command), "{command}");
    }
}
