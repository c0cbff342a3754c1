//! Mistakes on the command line.

use crate::support::*;

#[tokio::test]
async fn all_mistakes_are_named_at_once_with_status_2() {
    let scene = Scene::new().await;
    let mistakes = [
        ("--concurrency", "many"),
        ("--timeout", "soon"),
        ("--to", "ftp://127.0.0.1/"),
        ("--parent", "sku=prodcut:/product_id"),
        ("--id-from", "nonsense"),
        ("--unmatched", "drop"),
        ("--store", "oracle://127.0.0.1/db"),
    ];
    let flags = mistakes
        .map(|(flag, value)| format!("{flag} {value}"))
        .join(" ");
    let output = run(
        &mut scene.run_command(&format!("--kind sku --kind product {flags}")),
        "",
    )
    .await;
    assert_eq!((output.code, &*output.stdout), (Some(2), ""));
    for (flag, _) in mistakes {
        assert!(
            output.stderr.contains(flag),
            "{flag} is not named in:\n{}",
            output.stderr
        );
    }
}

#[tokio::test]
async fn missing_flags_are_named() {
    let output = run(
        kinrelay().args(["run", "--store", &postgres_url(), "--amqp", &amqp_url()]),
        "",
    )
    .await;
    assert_eq!(output.code, Some(2));
    for flag in ["--queue", "--to", "--name"] {
        assert!(
            output.stderr.contains(flag),
            "{flag} is not named in:\n{}",
            output.stderr
        );
    }
}

#[tokio::test]
async fn no_password_is_shown_in_a_mistake_or_in_help() {
    let scene = Scene::new().await;
    let urls = ["amqp", "postgres", "redis"]
        .map(|scheme| format!("{scheme}://me:s3cret@127.0.0.1:no-port/"));
    let flags = format!("--amqp {} --store {} --redis {}", urls[0], urls[1], urls[2]);
    let mistake = run(&mut scene.run_command(&flags), "").await;
    assert_eq!(mistake.code, Some(2));
    assert!(!mistake.stderr.contains("s3cret"), "{}", mistake.stderr);

    let variables = ["KINRELAY_AMQP", "KINRELAY_STORE", "KINRELAY_REDIS"]
        .into_iter()
        .zip(&urls);
    let help = run(kinrelay().args(["run", "--help"]).envs(variables), "")
        .await
        .success();
    assert!(help.contains("--amqp") && !help.contains("s3cret"));
}

#[tokio::test]
async fn a_fatal_error_has_a_status_other_than_0() {
    let (scene, taken) = (Scene::new().await, Port::reserve());
    let _listener = taken.listen().await;
    let output = run(
        &mut scene.run_command(&format!("--listen {}", taken.address())),
        "",
    )
    .await;
    assert_eq!(output.code, Some(1));
    assert!(
        output.stderr.contains(&taken.address().to_string()),
        "{}",
        output.stderr
    );
}

#[tokio::test]
async fn a_log_that_cannot_be_written_changes_no_exit_status() {
    let scene = Scene::new().await;
    for (flags, code) in [
        ("--concurrency many", 2),
        ("--store sqlite:///no/such/folder/kinrelay.db", 1),
    ] {
        let full = std::fs::File::options()
            .write(true)
            .open("/dev/full")
            .unwrap();
        let status = scene
            .run_command(flags)
            .stderr(full)
            .status()
            .await
            .unwrap();
        assert_eq!(status.code(), Some(code), "{flags}");
    }
}
