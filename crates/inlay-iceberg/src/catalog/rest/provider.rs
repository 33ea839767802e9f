//! AWS's servers of the protocol, and the signatures that they and some gateways ask for.

use url::Url;

use crate::aws::{Identity, Signer};
use crate::error::invalid;
use crate::{Properties, Result};

/// Whose server it is. AWS's say nothing of what they lack.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Provider {
    /// It stages no table, and chooses no folder for one.
    Glue,
    /// It stages no table, chooses every folder, and deletes a table's files with it.
    S3Tables,
    Other,
}

/// The service and the region in a host such as `glue.eu-west-1.amazonaws.com`.
fn parts_of(uri: &Url) -> Option<(&str, &str)> {
    let host = uri.host_str()?;
    let own = (host.strip_suffix(".amazonaws.com")).or(host.strip_suffix(".amazonaws.com.cn"))?;
    own.split_once('.')
        .filter(|(service, region)| ["glue", "s3tables"].contains(service) && !region.contains('.'))
}

/// What signs the requests, if they are to be signed.
pub(super) async fn signer_for(uri: &Url, properties: &Properties) -> Result<Option<Signer>> {
    let (service, region) = parts_of(uri).unzip();
    let is_signed = match (
        properties.get("rest.auth.type"),
        properties.get("rest.sigv4-enabled"),
    ) {
        (Some(kind), _) if kind.eq_ignore_ascii_case("sigv4") => true,
        (_, Some(_)) => properties.is_true("rest.sigv4-enabled"),
        _ => service.is_some(),
    };
    if !is_signed {
        return Ok(None);
    }
    let identity = Identity::find(properties, "rest").await?;
    let region = properties.get("rest.signing-region").or(region);
    let region = (region.or(identity.region.as_deref()).map(str::to_owned))
        .ok_or_else(|| invalid!("SigV4 needs a region; set rest.signing-region or AWS_REGION"))?;
    let service = properties.get("rest.signing-name").or(service);
    Ok(Some(Signer {
        identity,
        region,
        service: service.unwrap_or("execute-api").to_owned(),
    }))
}

impl Provider {
    pub(super) fn of(signer: Option<&Signer>, properties: &Properties) -> Self {
        // Glue also serves table buckets, as catalogs of this name.
        let is_bucket =
            (properties.get("warehouse")).is_some_and(|name| name.contains("s3tablescatalog"));
        match signer.map(|signer| signer.service.as_str()) {
            Some("glue") if !is_bucket => Self::Glue,
            Some("glue" | "s3tables") => Self::S3Tables,
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hosts_of_aws_name_a_service_and_a_region() {
        for (host, parts) in [
            ("glue.eu-west-1.amazonaws.com", Some(("glue", "eu-west-1"))),
            (
                "s3tables.cn-north-1.amazonaws.com.cn",
                Some(("s3tables", "cn-north-1")),
            ),
            ("glue.eu-west-1.elb.amazonaws.com", None),
            ("glue.eu-west-1.amazonaws.com.example.com", None),
            ("abc.execute-api.eu-west-1.amazonaws.com", None),
        ] {
            let uri = Url::parse(&format!("https://{host}/iceberg")).unwrap();
            assert_eq!(parts_of(&uri), parts, "{host}");
        }
    }
}
