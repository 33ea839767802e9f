//! What variables, properties and a profile say about a bucket of S3.

use crate::Properties;
use crate::aws::Identity;

/// The settings of `object_store`, by their names.
pub(super) fn s3_settings(
    bucket: &str,
    properties: &Properties,
    identity: Option<&Identity>,
) -> Result<Properties, &'static str> {
    let mut settings = variables("AWS_");
    let all = &mut settings.0;
    // Of several spellings of the endpoint, the last here counts.
    for spelling in ["aws_endpoint_url", "aws_endpoint_url_s3"] {
        let endpoint = all.remove(spelling);
        all.extend(endpoint.map(|endpoint| ("aws_endpoint".to_owned(), endpoint)));
    }
    if let Some(Identity {
        region, endpoint, ..
    }) = identity
    {
        for (setting, value) in [("aws_region", region), ("aws_endpoint", endpoint)] {
            if let Some(value) = value {
                all.entry(setting.into()).or_insert(value.clone());
            }
        }
    }
    if identity.is_some() || properties.get("s3.access-key-id").is_some() {
        all.retain(|key, _| {
            !["aws_session_token", "aws_token", "aws_skip_signature"].contains(&key.as_str())
        });
    }
    for (property, setting) in [
        ("s3.access-key-id", "aws_access_key_id"),
        ("s3.secret-access-key", "aws_secret_access_key"),
        ("s3.session-token", "aws_session_token"),
        ("s3.endpoint", "aws_endpoint"),
        ("client.region", "aws_region"),
        ("s3.region", "aws_region"),
    ] {
        all.extend(
            properties
                .get(property)
                .map(|value| (setting.to_owned(), value.to_owned())),
        );
    }
    for (setting, value) in encryption(properties)? {
        all.insert(setting.to_owned(), value.to_owned());
    }
    if let Some(endpoint) = all.get_mut("aws_endpoint") {
        let url = url::Url::parse(endpoint)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or("the endpoint of S3 must be an http:// or https:// URL")?;
        let is_virtual = properties
            .get("s3.path-style-access")
            .is_some_and(|style| style.eq_ignore_ascii_case("false"));
        *endpoint = url.as_str().trim_end_matches('/').to_owned();
        if is_virtual && url.domain().is_some() {
            *endpoint = endpoint.replacen("://", &format!("://{bucket}."), 1);
            all.insert("aws_virtual_hosted_style_request".into(), "true".into());
        }
        if url.scheme() == "http" {
            all.entry("aws_allow_http".into()).or_insert("true".into());
        }
    }
    // `object_store` panics on what it cannot put into a URL or a header.
    let is_plain = |text: &str, more: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || more.contains(c))
    };
    let is_header = |key| {
        settings
            .get(key)
            .is_none_or(|text| text.chars().all(|c| c.is_ascii_graphic()))
    };
    if bucket.is_empty() || !is_plain(bucket, "-._") {
        return Err("this is not the name of a bucket");
    }
    if !["aws_access_key_id", "aws_session_token"]
        .into_iter()
        .all(is_header)
        || !["aws_region", "aws_default_region"]
            .into_iter()
            .filter_map(|key| settings.get(key))
            .all(|region| is_plain(region, "-_"))
    {
        return Err(
            "the key id, the session token or the region of S3 has a character that none can have",
        );
    }
    Ok(settings)
}

/// Whether the credentials are keys, or come from a source that a variable names.
pub(super) fn has_plain_source(properties: &Properties) -> bool {
    let settings = variables("AWS_");
    let sources = [
        "aws_access_key_id",
        "aws_web_identity_token_file",
        "aws_container_credentials_relative_uri",
        "aws_container_credentials_full_uri",
    ];
    let is_in_variables = sources.iter().any(|key| settings.get(key).is_some())
        || settings.is_true("aws_skip_signature");
    let has_key = |prefix| properties.get(&format!("{prefix}.access-key-id")).is_some();
    !Identity::is_named_in(properties, "s3")
        && (has_key("s3") || is_in_variables && !has_key("client"))
}

/// The settings of `object_store` that `s3.sse.*` stands for.
fn encryption(properties: &Properties) -> Result<Vec<(&'static str, &str)>, &'static str> {
    let kind = properties.get("s3.sse.type").map(str::to_lowercase);
    let (name, setting) = match kind.as_deref() {
        None | Some("none") => return Ok(Vec::new()),
        Some("s3") => ("AES256", None),
        Some("kms") => ("aws:kms", Some("aws_sse_kms_key_id")),
        Some("dsse-kms") => ("aws:kms:dsse", Some("aws_sse_kms_key_id")),
        Some("custom") => ("sse-c", Some("aws_sse_customer_key_base64")),
        Some(_) => return Err("s3.sse.type must be none, s3, kms, dsse-kms or custom"),
    };
    let key = setting.zip(properties.get("s3.sse.key"));
    Ok([("aws_server_side_encryption", name)]
        .into_iter()
        .chain(key)
        .collect())
}

/// The variables that begin so, by their names in lower case.
pub(super) fn variables(prefix: &str) -> Properties {
    let all = std::env::vars_os()
        .filter_map(|(key, value)| Some((key.into_string().ok()?, value.into_string().ok()?)));
    let own = all.filter(|(key, value)| key.starts_with(prefix) && !value.is_empty());
    own.map(|(key, value)| (key.to_lowercase(), value))
        .collect()
}
