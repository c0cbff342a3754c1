//! Takes the place of the list of public authorities, and lists none.
//!
//! sqlx adds a CA file to its built-in authorities, and has no way to leave those out. With none
//! built in, it trusts exactly what `src/database_url` gives it.

pub const TLS_SERVER_ROOTS: &[rustls_pki_types::TrustAnchor<'static>] = &[];
