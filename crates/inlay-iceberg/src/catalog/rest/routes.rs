//! The routes of the protocol, as a server lists them under `endpoints`.

/// A method, a path, and what a server that lacks it cannot do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Route(
    pub(super) &'static str,
    pub(super) &'static str,
    pub(super) &'static str,
);

pub(super) const LIST_NAMESPACES: Route = Route("GET", "namespaces", "listing schemas");
pub(super) const CREATE_NAMESPACE: Route = Route("POST", "namespaces", "creating a schema");
pub(super) const LOAD_NAMESPACE: Route = Route("GET", "namespaces/{namespace}", "loading a schema");
pub(super) const DROP_NAMESPACE: Route =
    Route("DELETE", "namespaces/{namespace}", "dropping a schema");
pub(super) const LIST_TABLES: Route =
    Route("GET", "namespaces/{namespace}/tables", "listing tables");
pub(super) const CREATE_TABLE: Route =
    Route("POST", "namespaces/{namespace}/tables", "creating a table");
pub(super) const LOAD_TABLE: Route = Route(
    "GET",
    "namespaces/{namespace}/tables/{table}",
    "loading a table",
);
pub(super) const COMMIT_TABLE: Route = Route(
    "POST",
    "namespaces/{namespace}/tables/{table}",
    "writing to a table",
);
pub(super) const DROP_TABLE: Route = Route(
    "DELETE",
    "namespaces/{namespace}/tables/{table}",
    "dropping a table",
);
pub(super) const REGISTER_TABLE: Route =
    Route("POST", "namespaces/{namespace}/register", "register_table");
pub(super) const RENAME_TABLE: Route = Route("POST", "tables/rename", "renaming a table");
pub(super) const COMMIT_TABLES: Route =
    Route("POST", "transactions/commit", "a commit to several tables");
pub(super) const LIST_VIEWS: Route = Route("GET", "namespaces/{namespace}/views", "listing views");
pub(super) const CREATE_VIEW: Route =
    Route("POST", "namespaces/{namespace}/views", "creating a view");
pub(super) const LOAD_VIEW: Route = Route(
    "GET",
    "namespaces/{namespace}/views/{view}",
    "loading a view",
);
pub(super) const REPLACE_VIEW: Route = Route(
    "POST",
    "namespaces/{namespace}/views/{view}",
    "replacing a view",
);
pub(super) const DROP_VIEW: Route = Route(
    "DELETE",
    "namespaces/{namespace}/views/{view}",
    "dropping a view",
);
pub(super) const RENAME_VIEW: Route = Route("POST", "views/rename", "renaming a view");

impl Route {
    /// A server that lists no routes has all but those of views, unless it says that it has those too.
    pub(super) fn is_among(self, listed: Option<&[String]>, has_views: bool) -> bool {
        let Self(method, path, _) = self;
        match listed {
            Some(listed) => {
                let spellings = [
                    format!("{method} /v1/{{prefix}}/{path}"),
                    format!("{method} /v1/{path}"),
                ];
                listed
                    .iter()
                    .any(|route| spellings.contains(&route.replacen(" v1/", " /v1/", 1)))
            }
            None => has_views || !path.contains("views"),
        }
    }
}
