//! The TLS options of a database's URL, against servers with right and wrong authorities.

use kinrelay::message::Key;
use url::Url;

use crate::requests::adapters;
use crate::support::*;

on_every_engine!(servers: a_ca_file_is_checked_and_alone, a_client_certificate_is_presented);

/// It takes only TLS, and from the user `certified` only with a certificate.
async fn server(engine: Engine, authority: &Authority) -> Server {
    let postgres = engine == Engine::Postgres;
    let kind = if postgres {
        ServerKind::Postgres
    } else {
        ServerKind::MySql
    };
    let (mut server, identity) = (Server::prepare(kind), authority.issue());
    let cert = server.write("tls.crt", &identity.certificate);
    let key = server.write("tls.key", &identity.key);
    let ca = server.write(
        "ca.crt",
        &std::fs::read_to_string(authority.path()).unwrap(),
    );
    let settings = if postgres {
        let rules = server.write(
            "hba.conf",
            "hostssl all certified 127.0.0.1/32 password clientcert=verify-ca\n\
             hostssl all all 127.0.0.1/32 password\n",
        );
        format!(
            "ssl = on\nssl_cert_file = '{cert}'\nssl_key_file = '{key}'\nssl_ca_file = '{ca}'\nhba_file = '{rules}'\n"
        )
    } else {
        format!(
            "ssl-cert = {cert}\nssl-key = {key}\nssl-ca = {ca}\nrequire-secure-transport = ON\n"
        )
    };
    server.write("extra.conf", &settings);
    server.resume().await;
    server
}

async fn migrate(url: &str, variables: &[(&str, &str)]) -> Output {
    let mut command = kinrelay();
    command.env_clear().envs(variables.iter().copied());
    run(command.args(["migrate", "--store", url]), "").await
}

async fn a_ca_file_is_checked_and_alone(engine: Engine) {
    let (right, wrong) = (Authority::new(), Authority::new());
    let server = server(engine, &right).await;
    let (right, wrong) = (right.path(), wrong.path());
    let url = server.url();
    let (option, ca, require, verify_ca, verify_host) = match engine {
        Engine::Postgres => (
            "sslmode",
            "sslrootcert",
            "require",
            "verify-ca",
            "verify-full",
        ),
        _ => (
            "ssl-mode",
            "ssl-ca",
            "REQUIRED",
            "VERIFY_CA",
            "VERIFY_IDENTITY",
        ),
    };
    // The same server, by a name that its certificate lacks.
    let alias = match engine {
        Engine::Postgres => "host=alias.test&hostaddr=127.0.0.1",
        _ => "tls-sni-servername=alias.test",
    };
    let system = |file| vec![("SSL_CERT_FILE", file)];
    let mut cases = vec![
        (String::new(), system(wrong), true),
        (format!("{option}={require}"), system(wrong), true),
        (format!("{option}={verify_host}"), system(right), true),
        (format!("{option}={verify_host}"), system(wrong), false),
        (
            format!("{option}={verify_ca}&{ca}={right}&{alias}"),
            vec![],
            true,
        ),
        (
            format!("{option}={verify_host}&{ca}={right}&{alias}"),
            vec![],
            false,
        ),
    ];
    let modes = [require, verify_ca, verify_host].map(|mode| format!("{option}={mode}&"));
    for mode in modes.into_iter().chain([String::new()]) {
        cases.push((format!("{mode}{ca}={right}"), system(wrong), true));
        cases.push((format!("{mode}{ca}={wrong}"), system(right), false));
    }
    let home = tempfile::tempdir().unwrap();
    if engine == Engine::Postgres {
        std::fs::create_dir(home.path().join(".postgresql")).unwrap();
        std::fs::copy(wrong, home.path().join(".postgresql/root.crt")).unwrap();
        let home = home.path().to_str().unwrap();
        let variables = |file| vec![("PGSSLMODE", "require"), ("PGSSLROOTCERT", file)];
        cases.extend([
            (String::new(), variables(right), true),
            (String::new(), variables(wrong), false),
            (format!("{ca}={right}"), variables(wrong), true),
            ("sslmode=require".to_owned(), vec![("HOME", home)], false),
            ("sslrootcert=system".to_owned(), system(right), true),
            (format!("sslrootcert=system&{alias}"), system(right), false),
        ]);
    }
    for (query, variables, connects) in cases {
        let output = migrate(&format!("{url}?{query}"), &variables).await;
        let as_expected = match connects {
            true => output.code == Some(0),
            false => output.code == Some(1) && output.stderr.contains("invalid peer certificate"),
        };
        assert!(as_expected, "{query} {variables:?}: {output:?}");
    }

    for (file, connects) in [(right, true), (wrong, false)] {
        let database = format!("--exists-db={url}?{ca}={file}");
        let query = "--exists-sql=product=SELECT 1 FROM kinrelay_migrations WHERE version = ?";
        let (_, lookups) = adapters(&["--to=http://unused", query, &database]);
        match lookups.exists(&Key::new("product", "1")).await {
            Ok(found) => assert!(found && connects),
            Err(cause) => assert!(!connects && cause.contains("certificate"), "{cause}"),
        }
    }
}

async fn a_client_certificate_is_presented(engine: Engine) {
    let authority = Authority::new();
    let server = server(engine, &authority).await;
    let database = Database::create_on(engine, server.url()).await;
    let user = match engine {
        Engine::Postgres => "CREATE USER certified SUPERUSER PASSWORD 'word'",
        _ => "CREATE USER certified IDENTIFIED BY 'word' REQUIRE X509; GRANT ALL ON * TO certified",
    };
    database.execute(user).await;
    let mut url = Url::parse(database.url()).unwrap();
    url.set_username("certified").unwrap();
    url.set_password(Some("word")).unwrap();
    assert_eq!(migrate(url.as_str(), &[]).await.code, Some(1));

    let identity = authority.issue();
    let cert = server.write("client.crt", &identity.certificate);
    let key = server.write("client.key", &identity.key);
    let both = server.write("client.pem", &(identity.certificate + &identity.key));
    for query in [
        format!("ssl-cert={cert}&ssl-key={key}"),
        format!("ssl-cert={both}"),
    ] {
        migrate(&format!("{url}?{query}"), &[]).await.success();
    }
}

#[tokio::test]
async fn an_unknown_option_is_refused_before_any_connection() {
    for url in [
        postgres_url() + "?sslpassword=hunter2",
        mysql_url() + "?sslMode=hunter2",
    ] {
        let output = migrate(&url, &[]).await;
        assert_eq!(output.code, Some(2), "{output:?}");
        assert!(output.stderr.contains("is not supported") && !output.stderr.contains("hunter2"));
    }
}
