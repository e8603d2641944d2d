//! Rows on their way through the server, which leaves them as the messages that they are.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, TimeUnit};
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::sql::server::PeekableFlightDataStream;
use arrow_flight::{FlightData, SchemaAsIpc};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use tonic::{Request, Response, Status};

use crate::encoding::Chunk;
use crate::flight::prepared;
use crate::server::output::Output;

pub(super) type Messages = Response<BoxStream<'static, Result<FlightData, Status>>>;

pub(super) fn result(mut output: Output) -> Messages {
    let schema = FlightData::from(SchemaAsIpc::new(&output.schema(), &IpcWriteOptions::default()));
    let rows = futures::stream::poll_fn(move |context| output.poll_chunk(context));
    Response::new(
        futures::stream::iter([Ok(schema)])
            .chain(rows.map_ok(FlightData::from).map_err(Status::from))
            .boxed(),
    )
}

pub(super) fn one_batch(batch: RecordBatch) -> Messages {
    let encoder = FlightDataEncoderBuilder::new()
        .with_schema(batch.schema())
        .build(futures::stream::iter([Ok(batch)]));
    Response::new(encoder.map_err(Status::from).boxed())
}

/// What a client has put, without the message that holds only the command.
pub(super) fn input(
    request: Request<PeekableFlightDataStream>,
) -> impl Stream<Item = Result<Chunk, Status>> + Send {
    request
        .into_inner()
        .try_filter(|message| std::future::ready(!message.data_header.is_empty()))
        .map_ok(Chunk::from)
}

pub(super) async fn parameters(
    request: Request<PeekableFlightDataStream>,
) -> Result<Vec<Chunk>, Status> {
    let (mut messages, mut chunks, mut size_bytes) =
        (std::pin::pin!(input(request)), Vec::new(), 0);
    while let Some(chunk) = messages.try_next().await? {
        size_bytes += chunk.header.len() + chunk.body.len();
        if size_bytes > prepared::MAX_BYTES / 4 {
            return Err(Status::resource_exhausted(
                "the parameters have more than 16 MiB; send them in parts",
            ));
        }
        // A slice would keep the whole buffer that it arrived in.
        chunks
            .push(Chunk { header: chunk.header.to_vec().into(), body: chunk.body.to_vec().into() });
    }
    Ok(chunks)
}

/// The parameters' types as a client is told them.
///
/// Arrow's JDBC driver puts milliseconds into a timestamp or a time, whichever unit it is told. They are
/// those of its local clock, so they are taken to be in the session's zone.
pub(super) fn parameters_for<T>(request: &Request<T>, parameters: &Schema) -> Schema {
    let agent = request
        .metadata()
        .get("user-agent")
        .and_then(|agent| agent.to_str().ok())
        .unwrap_or_default();
    let is_java = agent.contains("JDBC") || agent.contains("grpc-java");
    let fields = parameters.fields().iter().map(|field| match field.data_type() {
        DataType::Timestamp(..) if is_java => Arc::new(
            field.as_ref().clone().with_data_type(DataType::Timestamp(TimeUnit::Millisecond, None)),
        ),
        DataType::Time64(_) if is_java => {
            Arc::new(field.as_ref().clone().with_data_type(DataType::Time32(TimeUnit::Millisecond)))
        }
        _ => field.clone(),
    });
    Schema::new(fields.collect::<Vec<_>>())
}
