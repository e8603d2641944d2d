//! Arrow Flight SQL. Whoever mounts it puts the [`Principal`] and the [`Session`] in each request's extensions.
//!
//! A query runs when its ticket is redeemed. A change runs as soon as it is asked for, because a
//! client that expects no rows may never fetch them.

mod information;
mod metadata;
mod prepared;
mod status;
mod transfer;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::sql::server::{FlightSqlService, PeekableFlightDataStream};
use arrow_flight::sql::{self, ProstMessageExt, TableExistsOption, TableNotExistOption};
use arrow_flight::{
    Action, FlightDescriptor, FlightEndpoint, FlightInfo, HandshakeRequest, HandshakeResponse,
    Ticket,
};
use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use stoa_engine::access::Principal;
use stoa_engine::catalog::{CatalogError, DEFAULT_SCHEMA, TableName, View};
use tonic::{Request, Response, Status, Streaming};

use crate::change::Existing;
use crate::encoding::{Chunk, schema_bytes};
use crate::error::SqlError;
use crate::server::output::Output;
use crate::server::service::Sql;
use crate::session::Session;
use crate::tokens::MAX_TEXT_BYTES;
use prepared::{Prepared, Statements};
use transfer::one_batch;

type Info = Result<Response<FlightInfo>, Status>;
type Rows = Result<Response<<Flight as FlightService>::DoGetStream>, Status>;

/// A gRPC service, for an HTTP/2 server to mount.
pub fn flight_service(sql: Sql) -> FlightServiceServer<impl FlightService> {
    FlightServiceServer::new(Flight { sql, statements: Statements::default() })
        .max_decoding_message_size(4 * MAX_TEXT_BYTES)
}

struct Flight {
    sql: Sql,
    statements: Statements,
}

fn sender<T>(request: &Request<T>) -> Principal {
    request.extensions().get().cloned().unwrap_or_default()
}

fn session<T>(request: &Request<T>) -> Session {
    request.extensions().get().cloned().unwrap_or_default()
}

fn info(
    schema: &Schema,
    ticket: &impl ProstMessageExt,
    request: Request<FlightDescriptor>,
) -> Info {
    let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(ticket.as_any().encode_to_vec()));
    let info = FlightInfo::new().try_with_schema(schema).map_err(SqlError::from)?;
    Ok(Response::new(info.with_endpoint(endpoint).with_descriptor(request.into_inner())))
}

fn statement_ticket(text: String) -> sql::TicketStatementQuery {
    sql::TicketStatementQuery { statement_handle: text.into() }
}

/// The rows that a change added. A query is run to its end, and adds none.
async fn count(mut output: Output) -> Result<i64, SqlError> {
    while output.try_next().await?.is_some() {}
    Ok(output.added_rows.unwrap_or(0) as i64)
}

/// The answer to a change that has been made: a ticket that only repeats its count.
async fn changed(output: Output, request: Request<FlightDescriptor>) -> Info {
    let (schema, count) = (output.schema(), count(output).await?);
    info(&schema, &statement_ticket(format!("SELECT {count} AS count")), request)
}

impl Flight {
    fn view<T>(&self, request: &Request<T>) -> Result<Arc<View>, SqlError> {
        let (principal, catalog) = (sender(request), self.sql.engine().catalog());
        let whole = catalog.view(principal.view())?;
        Ok(whole.rights(&principal).visible_part().map_or_else(|| whole.clone(), Arc::new))
    }

    fn metadata_info<C: ProstMessageExt + Clone>(
        &self,
        command: C,
        request: Request<FlightDescriptor>,
        answer: fn(C, &View) -> Result<RecordBatch, FlightError>,
    ) -> Info {
        info(&answer(command.clone(), &*self.view(&request)?)?.schema(), &command, request)
    }

    fn run<'a, T>(
        &'a self,
        request: &Request<T>,
        text: &'a str,
        parameters: Vec<Chunk>,
    ) -> impl Future<Output = Result<Output, SqlError>> + use<'a, T> {
        let (principal, session) = (sender(request), session(request));
        async move { self.sql.run(&principal, &session, text, None, parameters).await }
    }
}

#[async_trait]
impl FlightSqlService for Flight {
    type FlightService = Flight;

    /// The password has been checked before this, and the token is added to the answer after it.
    async fn do_handshake(
        &self,
        _: Request<Streaming<HandshakeRequest>>,
    ) -> Result<Response<BoxStream<'static, Result<HandshakeResponse, Status>>>, Status> {
        Ok(Response::new(futures::stream::iter([Ok(HandshakeResponse::default())]).boxed()))
    }

    async fn get_flight_info_statement(
        &self,
        command: sql::CommandStatementQuery,
        request: Request<FlightDescriptor>,
    ) -> Info {
        match self
            .sql
            .describe(&sender(&request), &session(&request), &command.query)
            .await?
            .columns
        {
            Some(columns) => info(&columns, &statement_ticket(command.query), request),
            None => changed(self.run(&request, &command.query, Vec::new()).await?, request).await,
        }
    }

    async fn do_get_statement(
        &self,
        ticket: sql::TicketStatementQuery,
        request: Request<Ticket>,
    ) -> Rows {
        Ok(transfer::result(
            self.run(&request, &String::from_utf8_lossy(&ticket.statement_handle), Vec::new())
                .await?,
        ))
    }

    async fn do_put_statement_update(
        &self,
        command: sql::CommandStatementUpdate,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        Ok(count(self.run(&request, &command.query, Vec::new()).await?).await?)
    }

    async fn do_put_statement_ingest(
        &self,
        command: sql::CommandStatementIngest,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        let (principal, view, options) = (
            sender(&request),
            self.view(&request)?,
            command.table_definition_options.unwrap_or_default(),
        );
        if command.temporary
            || command.catalog.is_some_and(|catalog| !catalog.is_empty() && catalog != view.name)
        {
            return Err(Status::invalid_argument(format!(
                "no table is temporary, and the only catalog here is {:?}",
                view.name
            )));
        }
        let name = TableName::new(
            command.schema.as_deref().filter(|schema| !schema.is_empty()).unwrap_or(DEFAULT_SCHEMA),
            &command.table,
        );
        let existing = match options.if_exists() {
            TableExistsOption::Append => None,
            TableExistsOption::Replace => Some(Existing::Replace),
            TableExistsOption::Fail | TableExistsOption::Unspecified => Some(Existing::Refuse),
        };
        let input = transfer::input(request).map_err(|status| {
            SqlError::Invalid(format!(
                "the data broke off, so nothing was added: {}",
                status.message()
            ))
        });
        match self
            .sql
            .ingest(
                &principal,
                name,
                options.if_not_exist() != TableNotExistOption::Fail,
                existing,
                input.boxed(),
            )
            .await
        {
            Err(SqlError::Catalog(error @ CatalogError::Exists(_))) => {
                Err(Status::already_exists(error.to_string()))
            }
            added => Ok(added? as i64),
        }
    }

    async fn do_action_create_prepared_statement(
        &self,
        action: sql::ActionCreatePreparedStatementRequest,
        request: Request<Action>,
    ) -> Result<sql::ActionCreatePreparedStatementResult, Status> {
        let principal = sender(&request);
        let description = self.sql.describe(&principal, &session(&request), &action.query).await?;
        let statement = Prepared {
            owner: principal,
            text: action.query,
            is_update: description.columns.is_none(),
            parameters: Vec::new(),
        };
        Ok(sql::ActionCreatePreparedStatementResult {
            // JDBC takes a statement without columns for a change.
            dataset_schema: schema_bytes(
                description.columns.as_deref().unwrap_or(&Schema::empty()),
            )
            .map_err(SqlError::from)?,
            parameter_schema: schema_bytes(&transfer::parameters_for(
                &request,
                &description.parameters,
            ))
            .map_err(SqlError::from)?,
            prepared_statement_handle: self.statements.store(None, statement),
        })
    }

    async fn do_action_close_prepared_statement(
        &self,
        action: sql::ActionClosePreparedStatementRequest,
        request: Request<Action>,
    ) -> Result<(), Status> {
        self.statements.remove(&sender(&request), &action.prepared_statement_handle);
        Ok(())
    }

    async fn do_put_prepared_statement_query(
        &self,
        command: sql::CommandPreparedStatementQuery,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<sql::DoPutPreparedStatementResult, Status> {
        let before = self.statements.get(&sender(&request), &command.prepared_statement_handle)?;
        let (owner, text, parameters) =
            (before.owner.clone(), before.text.clone(), transfer::parameters(request).await?);
        let handle = self.statements.store(
            Some(command.prepared_statement_handle),
            Prepared { owner, text, parameters, ..*before },
        );
        Ok(sql::DoPutPreparedStatementResult { prepared_statement_handle: Some(handle) })
    }

    async fn do_put_prepared_statement_update(
        &self,
        command: sql::CommandPreparedStatementUpdate,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        let statement =
            self.statements.get(&sender(&request), &command.prepared_statement_handle)?;
        let (principal, session, parameters) =
            (sender(&request), session(&request), transfer::parameters(request).await?);
        Ok(count(self.sql.run(&principal, &session, &statement.text, None, parameters).await?)
            .await?)
    }

    async fn get_flight_info_prepared_statement(
        &self,
        command: sql::CommandPreparedStatementQuery,
        request: Request<FlightDescriptor>,
    ) -> Info {
        let statement =
            self.statements.get(&sender(&request), &command.prepared_statement_handle)?;
        if statement.is_update {
            return changed(
                self.run(&request, &statement.text, statement.parameters.clone()).await?,
                request,
            )
            .await;
        }
        // Parameters can change the columns' types, so the rows alone tell them.
        let endpoint =
            FlightEndpoint::new().with_ticket(Ticket::new(command.as_any().encode_to_vec()));
        Ok(Response::new(
            FlightInfo::new().with_endpoint(endpoint).with_descriptor(request.into_inner()),
        ))
    }

    async fn do_get_prepared_statement(
        &self,
        command: sql::CommandPreparedStatementQuery,
        request: Request<Ticket>,
    ) -> Rows {
        let statement =
            self.statements.get(&sender(&request), &command.prepared_statement_handle)?;
        Ok(transfer::result(
            self.run(&request, &statement.text, statement.parameters.clone()).await?,
        ))
    }

    async fn get_flight_info_catalogs(
        &self,
        command: sql::CommandGetCatalogs,
        request: Request<FlightDescriptor>,
    ) -> Info {
        self.metadata_info(command, request, metadata::catalogs)
    }

    async fn do_get_catalogs(
        &self,
        command: sql::CommandGetCatalogs,
        request: Request<Ticket>,
    ) -> Rows {
        Ok(one_batch(metadata::catalogs(command, &*self.view(&request)?)?))
    }

    async fn get_flight_info_schemas(
        &self,
        command: sql::CommandGetDbSchemas,
        request: Request<FlightDescriptor>,
    ) -> Info {
        self.metadata_info(command, request, metadata::schemas)
    }

    async fn do_get_schemas(
        &self,
        command: sql::CommandGetDbSchemas,
        request: Request<Ticket>,
    ) -> Rows {
        Ok(one_batch(metadata::schemas(command, &*self.view(&request)?)?))
    }

    async fn get_flight_info_tables(
        &self,
        command: sql::CommandGetTables,
        request: Request<FlightDescriptor>,
    ) -> Info {
        self.metadata_info(command, request, metadata::tables)
    }

    async fn do_get_tables(
        &self,
        command: sql::CommandGetTables,
        request: Request<Ticket>,
    ) -> Rows {
        Ok(one_batch(metadata::tables(command, &*self.view(&request)?)?))
    }

    async fn get_flight_info_table_types(
        &self,
        command: sql::CommandGetTableTypes,
        request: Request<FlightDescriptor>,
    ) -> Info {
        self.metadata_info(command, request, metadata::table_types)
    }

    async fn do_get_table_types(
        &self,
        command: sql::CommandGetTableTypes,
        request: Request<Ticket>,
    ) -> Rows {
        Ok(one_batch(metadata::table_types(command, &*self.view(&request)?)?))
    }

    async fn get_flight_info_sql_info(
        &self,
        command: sql::CommandGetSqlInfo,
        request: Request<FlightDescriptor>,
    ) -> Info {
        self.metadata_info(command, request, information::server)
    }

    async fn do_get_sql_info(
        &self,
        command: sql::CommandGetSqlInfo,
        request: Request<Ticket>,
    ) -> Rows {
        Ok(one_batch(information::server(command, &*self.view(&request)?)?))
    }

    async fn get_flight_info_xdbc_type_info(
        &self,
        command: sql::CommandGetXdbcTypeInfo,
        request: Request<FlightDescriptor>,
    ) -> Info {
        self.metadata_info(command, request, information::types)
    }

    async fn do_get_xdbc_type_info(
        &self,
        command: sql::CommandGetXdbcTypeInfo,
        request: Request<Ticket>,
    ) -> Rows {
        Ok(one_batch(information::types(command, &*self.view(&request)?)?))
    }

    async fn get_flight_info_primary_keys(
        &self,
        command: sql::CommandGetPrimaryKeys,
        request: Request<FlightDescriptor>,
    ) -> Info {
        self.metadata_info(command, request, metadata::primary_keys)
    }

    async fn do_get_primary_keys(
        &self,
        command: sql::CommandGetPrimaryKeys,
        request: Request<Ticket>,
    ) -> Rows {
        Ok(one_batch(metadata::primary_keys(command, &*self.view(&request)?)?))
    }

    async fn get_flight_info_exported_keys(
        &self,
        command: sql::CommandGetExportedKeys,
        request: Request<FlightDescriptor>,
    ) -> Info {
        self.metadata_info(command, request, metadata::foreign_keys)
    }

    async fn do_get_exported_keys(
        &self,
        command: sql::CommandGetExportedKeys,
        request: Request<Ticket>,
    ) -> Rows {
        Ok(one_batch(metadata::foreign_keys(command, &*self.view(&request)?)?))
    }

    async fn get_flight_info_imported_keys(
        &self,
        command: sql::CommandGetImportedKeys,
        request: Request<FlightDescriptor>,
    ) -> Info {
        self.metadata_info(command, request, metadata::foreign_keys)
    }

    async fn do_get_imported_keys(
        &self,
        command: sql::CommandGetImportedKeys,
        request: Request<Ticket>,
    ) -> Rows {
        Ok(one_batch(metadata::foreign_keys(command, &*self.view(&request)?)?))
    }

    async fn get_flight_info_cross_reference(
        &self,
        command: sql::CommandGetCrossReference,
        request: Request<FlightDescriptor>,
    ) -> Info {
        self.metadata_info(command, request, metadata::foreign_keys)
    }

    async fn do_get_cross_reference(
        &self,
        command: sql::CommandGetCrossReference,
        request: Request<Ticket>,
    ) -> Rows {
        Ok(one_batch(metadata::foreign_keys(command, &*self.view(&request)?)?))
    }

    async fn register_sql_info(&self, _: i32, _: &sql::SqlInfo) {}
}
