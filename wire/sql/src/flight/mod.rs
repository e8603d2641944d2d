//! Arrow Flight SQL. Whoever mounts it puts the [`Principal`] in each request's extensions.
//!
//! A query runs when its ticket is redeemed. A change runs as soon as it is asked for, because a
//! client that expects no rows may never fetch them.

mod metadata;
mod prepared;

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, Schema, SchemaRef};
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::sql::server::{FlightSqlService, PeekableFlightDataStream};
use arrow_flight::sql::{self, ProstMessageExt};
use arrow_flight::{
    Action, FlightDescriptor, FlightEndpoint, FlightInfo, HandshakeRequest, HandshakeResponse,
    IpcMessage, SchemaAsIpc, Ticket,
};
use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::ScalarValue;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use prost::Message;
use stoa_engine::access::Principal;
use stoa_engine::catalog::{CatalogError, View};
use tonic::{Request, Response, Status, Streaming};

use crate::error::SqlError;
use crate::run::{Results, Sql, count_batch};
use crate::statement::MAX_TEXT_BYTES;
use prepared::{Prepared, Statements};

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

impl From<SqlError> for Status {
    fn from(error: SqlError) -> Status {
        let status = match &error {
            SqlError::Catalog(CatalogError::Storage(_)) | SqlError::Internal(_) => Status::internal,
            SqlError::Denied(_) | SqlError::Catalog(CatalogError::Denied(_)) => {
                Status::permission_denied
            }
            SqlError::Invalid(_) | SqlError::Catalog(_) => Status::invalid_argument,
            SqlError::OutOfMemory(_) | SqlError::Busy => Status::resource_exhausted,
            SqlError::TimedOut(_) => Status::deadline_exceeded,
            SqlError::Storage(_) => Status::data_loss,
            SqlError::Append(_) | SqlError::Unavailable(_) => Status::unavailable,
        };
        // The message travels in a header, and clients drop a response whose headers are large.
        let message = error.to_string();
        status(message[..message.floor_char_boundary(2000)].to_owned())
    }
}

fn sender<T>(request: &Request<T>) -> Principal {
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

fn encode(
    schema: SchemaRef,
    batches: impl Stream<Item = Result<RecordBatch, SqlError>> + Send + 'static,
) -> Response<<Flight as FlightService>::DoGetStream> {
    let batches = batches.map_err(|error| FlightError::from(Status::from(error)));
    Response::new(
        FlightDataEncoderBuilder::new()
            .with_schema(schema)
            .build(batches)
            .map_err(Status::from)
            .boxed(),
    )
}

fn one_batch(batch: RecordBatch) -> Response<<Flight as FlightService>::DoGetStream> {
    encode(batch.schema(), futures::stream::iter([Ok(batch)]))
}

fn schema_bytes(schema: &Schema) -> Result<Bytes, SqlError> {
    Ok(IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default()))?.0)
}

/// The rows that a change added. A query is run to its end, and adds none.
async fn count(mut results: Results) -> Result<i64, SqlError> {
    let mut count = 0;
    while let Some(batch) = results.try_next().await? {
        count += if results.is_update() {
            batch.column(0).as_primitive::<Int64Type>().value(0)
        } else {
            0
        };
    }
    Ok(count)
}

/// The answer to a change that has been made: a ticket that only repeats its count.
async fn changed(results: Results, request: Request<FlightDescriptor>) -> Info {
    let count = count(results).await?;
    info(
        &count_batch(count).schema(),
        &statement_ticket(format!("SELECT {count} AS count")),
        request,
    )
}

async fn read_parameters(
    request: Request<PeekableFlightDataStream>,
) -> Result<Vec<Vec<ScalarValue>>, Status> {
    // A client with no parameters sends one message that holds only the command.
    let messages = request
        .into_inner()
        .try_filter(|message| std::future::ready(!message.data_header.is_empty()));
    let mut batches =
        FlightRecordBatchStream::new_from_flight_data(messages.map_err(FlightError::from));
    let (mut sets, mut size_bytes) = (Vec::new(), 0);
    while let Some(batch) = batches.try_next().await? {
        for row in 0..batch.num_rows() {
            let values =
                batch.columns().iter().map(|column| ScalarValue::try_from_array(column, row));
            let values = values.collect::<Result<Vec<_>, _>>().map_err(SqlError::from)?;
            size_bytes += 64 + values.iter().map(ScalarValue::size).sum::<usize>();
            if size_bytes > prepared::MAX_BYTES / 4 {
                return Err(Status::resource_exhausted(
                    "the parameters have more than 16 MiB; send them in parts",
                ));
            }
            sets.push(values);
        }
    }
    Ok(sets)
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

    async fn run(&self, principal: &Principal, statement: &Prepared) -> Result<Results, SqlError> {
        self.sql.execute_with(principal, &statement.text, statement.parameters.clone()).await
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
        let principal = sender(&request);
        match self.sql.describe(&principal, &command.query).await?.columns {
            Some(columns) => info(&columns, &statement_ticket(command.query), request),
            None => changed(self.sql.execute(&principal, &command.query).await?, request).await,
        }
    }

    async fn do_get_statement(
        &self,
        ticket: sql::TicketStatementQuery,
        request: Request<Ticket>,
    ) -> Rows {
        let results = self
            .sql
            .execute(&sender(&request), &String::from_utf8_lossy(&ticket.statement_handle))
            .await?;
        Ok(encode(results.schema(), results))
    }

    async fn do_put_statement_update(
        &self,
        command: sql::CommandStatementUpdate,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        Ok(count(self.sql.execute(&sender(&request), &command.query).await?).await?)
    }

    async fn do_action_create_prepared_statement(
        &self,
        action: sql::ActionCreatePreparedStatementRequest,
        request: Request<Action>,
    ) -> Result<sql::ActionCreatePreparedStatementResult, Status> {
        let principal = sender(&request);
        let description = self.sql.describe(&principal, &action.query).await?;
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
            )?,
            parameter_schema: schema_bytes(&description.parameters)?,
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
            (before.owner.clone(), before.text.clone(), read_parameters(request).await?);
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
        let (principal, parameters) = (sender(&request), read_parameters(request).await?);
        Ok(count(self.sql.execute_with(&principal, &statement.text, parameters).await?).await?)
    }

    async fn get_flight_info_prepared_statement(
        &self,
        command: sql::CommandPreparedStatementQuery,
        request: Request<FlightDescriptor>,
    ) -> Info {
        let statement =
            self.statements.get(&sender(&request), &command.prepared_statement_handle)?;
        if statement.is_update {
            return changed(self.run(&sender(&request), &statement).await?, request).await;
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
        let results = self
            .run(
                &sender(&request),
                &*self.statements.get(&sender(&request), &command.prepared_statement_handle)?,
            )
            .await?;
        Ok(encode(results.schema(), results))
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
        self.metadata_info(command, request, metadata::server)
    }

    async fn do_get_sql_info(
        &self,
        command: sql::CommandGetSqlInfo,
        request: Request<Ticket>,
    ) -> Rows {
        Ok(one_batch(metadata::server(command, &*self.view(&request)?)?))
    }

    async fn register_sql_info(&self, _: i32, _: &sql::SqlInfo) {}
}
