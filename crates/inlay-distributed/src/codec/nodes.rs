//! Inlay's nodes and the engine's, as extensions of `datafusion-proto`.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{internal_datafusion_err, internal_err};
use datafusion::execution::TaskContext;
use datafusion_distributed::DistributedCodec;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::{self, PhysicalExprNode};
use inlay_datafusion::Result;
use inlay_datafusion::remote::{self, Packed, Plan, Stores};
use prost::Message;

#[derive(Debug)]
pub(super) enum Nodes {
    /// Encodes for this task, or else a sample.
    For(Option<usize>),
    /// Decodes on a worker that has these stores.
    On(Stores),
}

/// A [`Packed`], or without `columns` one of the engine's nodes.
#[derive(Message)]
struct Node {
    #[prost(bytes, tag = "1")]
    bytes: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    expressions: Vec<PhysicalExprNode>,
    #[prost(message, tag = "3")]
    columns: Option<protobuf::Schema>,
}

impl PhysicalExtensionCodec for Nodes {
    fn try_encode(
        &self,
        plan: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let mut node = Node::default();
        match self {
            Self::For(task) if remote::is_own(&plan) => {
                let packed = remote::pack(&plan, *task)?;
                let expressions = packed
                    .expressions
                    .iter()
                    .map(|one| converter.physical_expr_to_proto(one, self));
                node.expressions = expressions.collect::<Result<_>>()?;
                (node.bytes, node.columns) = (packed.bytes, Some((&*packed.columns).try_into()?));
            }
            _ => DistributedCodec.try_encode(plan, &mut node.bytes, converter)?,
        }
        bytes.extend(node.encode_to_vec());
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let node = Node::decode(bytes).map_err(|cause| internal_datafusion_err!("{cause}"))?;
        let Some(columns) = &node.columns else {
            return DistributedCodec.try_decode(&node.bytes, inputs, context, converter);
        };
        let Self::On(stores) = self else {
            return internal_err!("only a worker opens a plan");
        };
        let columns = Arc::new(Schema::try_from(columns)?);
        let within = PhysicalPlanDecodeContext::new(context, self);
        let expressions = node
            .expressions
            .iter()
            .map(|one| converter.proto_to_physical_expr(one, &columns, &within));
        let packed = Packed {
            expressions: expressions.collect::<Result<_>>()?,
            bytes: node.bytes,
            columns,
        };
        remote::unpack(packed, inputs, stores, context)
    }
}
