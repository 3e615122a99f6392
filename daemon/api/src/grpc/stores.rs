//! `roost.v1.Stores`.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use roost_proto::{
    Document, DocumentPage, ExportRequest, GetDocumentRequest, Json, QueryRequest, StoreList, StoreScope, StoreSummary,
    stores_server::Stores,
};
use roost_runtime::{
    Version,
    mounts::Mount,
    stores::{Query, Row, Rows},
};
use tonic::{Request, Response, Status};

use super::{Api, Replies, Reply, limit_or, status};

#[derive(Clone)]
struct Within {
    mount: Arc<Mount>,
    version: Arc<Version>,
    scope: String,
}

impl Within {
    async fn of(api: &Api, request: Option<StoreScope>) -> Result<Self, Status> {
        let StoreScope { mount, scope } = request.unwrap_or_default();
        let mount = api.mount(mount)?;
        Ok(Self {
            version: mount.version().await.map_err(status)?,
            scope: mount.scope(scope.as_deref()).map_err(status)?,
            mount,
        })
    }

    fn rows(&self, store: &str) -> roost_runtime::Result<Rows<'_>> {
        self.mount.rows(&self.version, store, &self.scope)
    }
}

fn document(rows: &Rows, row: Row) -> Document {
    Document {
        store: rows.def.name.clone(),
        stale: rows.is_stale(&row),
        payload: Some(Json::of(&row.payload)),
        key: row.key,
        version: row.version,
        written_at: Some(row.written_at.into()),
    }
}

#[tonic::async_trait]
impl Stores for Api {
    type ExportStream = Replies<Document>;

    async fn list(&self, request: Request<StoreScope>) -> Reply<StoreList> {
        let within = Within::of(self, Some(request.into_inner())).await?;
        let mut stores = Vec::new();
        for (name, def) in &within.version.bundle.stores {
            let documents = within.rows(name).map_err(status)?.count().await.map_err(status)? as u64;
            stores.push(StoreSummary { name: name.clone(), key: def.key.clone(), documents });
        }
        Ok(Response::new(StoreList { stores }))
    }

    async fn get(&self, request: Request<GetDocumentRequest>) -> Reply<Document> {
        let GetDocumentRequest { within, store, key } = request.into_inner();
        let within = Within::of(self, within).await?;
        let rows = within.rows(&store).map_err(status)?;
        Ok(Response::new(document(&rows, rows.require(&key).await.map_err(status)?)))
    }

    async fn query(&self, request: Request<QueryRequest>) -> Reply<DocumentPage> {
        let QueryRequest { within, store, equals, sort, limit, offset } = request.into_inner();
        let within = Within::of(self, within).await?;
        let rows = within.rows(&store).map_err(status)?;
        let equals = equals.into_iter().map(|(field, text)| (field, Some(text))).collect();
        let query = Query { equals, sort, limit: limit_or(limit, Query::default().limit), offset: offset as usize };
        let found = rows.query(&query).await.map_err(status)?;
        let documents = found.rows.into_iter().map(|row| document(&rows, row)).collect();
        Ok(Response::new(DocumentPage { documents, total: found.total as u64, has_more: found.has_more }))
    }

    async fn export(&self, request: Request<ExportRequest>) -> Reply<Self::ExportStream> {
        let ExportRequest { within, store } = request.into_inner();
        let within = Within::of(self, within).await?;
        let names = store.map_or_else(|| within.version.bundle.stores.keys().cloned().collect(), |name| vec![name]);
        let of_store = move |name: String| {
            let (all, within) = (within.rows(&name)?.all(), within.clone());
            roost_runtime::Result::Ok(all.map(move |row| Ok(document(&within.rows(&name)?, row?))))
        };
        self.stream(stream::iter(names).map(of_store).try_flatten())
    }
}
