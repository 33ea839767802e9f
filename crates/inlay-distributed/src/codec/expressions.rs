//! Calls, casts and literals with their whole fields.
//!
//! `datafusion-proto` keeps only their types. It would lose the mark that tells a UUID from 16
//! bytes, and the cast that makes a row's position an ordinary column.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Field, FieldRef, Schema};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{ScalarValue, internal_datafusion_err};
use datafusion::execution::FunctionRegistry;
use datafusion::physical_expr::expressions::{CastExpr, Literal};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr_with_converter;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalPlanNodeExt,
    PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::physical_expr_node::ExprType;
use datafusion_proto::protobuf::{
    self, PhysicalExprNode, PhysicalExtensionExprNode, PhysicalPlanNode,
};
use inlay_datafusion::Result;
use inlay_datafusion::remote::{OwnFunction, Plan};
use prost::Message;

type Expression = Arc<dyn PhysicalExpr>;

/// It serves one plan.
#[derive(Default)]
pub(super) struct Converter {
    /// By id. A dynamic filter must stay one object for the join that fills it and the scan that reads it.
    shared: RefCell<HashMap<u64, Expression>>,
}

/// A call if it has a `function`, a literal if it has a `value`, and otherwise a cast.
#[derive(Message)]
struct Whole {
    #[prost(message, tag = "1")]
    field: Option<protobuf::Field>,
    #[prost(string, optional, tag = "2")]
    function: Option<String>,
    #[prost(bool, tag = "3")]
    is_own: bool,
    #[prost(string, optional, tag = "4")]
    column: Option<String>,
    /// One row in Arrow's IPC format.
    #[prost(bytes, optional, tag = "5")]
    value: Option<Vec<u8>>,
}

impl Whole {
    fn of(expression: &Expression) -> Result<Option<Self>> {
        let mut whole = Self::default();
        let field = if let Some(call) = expression.downcast_ref::<ScalarFunctionExpr>() {
            let field = call.return_field(&Schema::empty())?;
            let own = OwnFunction::of(call.fun(), &field);
            (whole.function, whole.is_own) = (Some(call.fun().name().to_owned()), own.is_some());
            whole.column = own.and_then(|own| own.column);
            field
        } else if let Some(cast) = expression
            .downcast_ref::<CastExpr>()
            .filter(|cast| cast.has_explicit_metadata())
        {
            cast.target_field().clone()
        } else if let Some(literal) = expression.downcast_ref::<Literal>() {
            let field = literal.return_field(&Schema::empty())?;
            if field.metadata().is_empty() && !field.data_type().is_nested() {
                return Ok(None);
            }
            whole.value = Some(to_bytes(literal.value())?);
            field
        } else {
            return Ok(None);
        };
        whole.field = Some((&*field).try_into()?);
        Ok(Some(whole))
    }

    fn open(
        self,
        mut inputs: Vec<Expression>,
        within: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Expression> {
        let (context, lacks) = (within.task_ctx(), |what| {
            internal_datafusion_err!("an expression lacks its {what}")
        });
        let field: FieldRef =
            Arc::new(Field::try_from(&self.field.ok_or_else(|| lacks("field"))?)?);
        Ok(match (self.function, self.value) {
            (Some(name), _) => {
                let function = match self.is_own {
                    true => {
                        let column = self.column;
                        let function = OwnFunction { column }.open(&name, &field);
                        Arc::new(function.ok_or_else(|| lacks("function"))?)
                    }
                    false => context.udf(&name)?,
                };
                let options = context.session_config().options().clone();
                Arc::new(ScalarFunctionExpr::new(
                    &name, function, inputs, field, options,
                ))
            }
            (_, Some(value)) => {
                let row = StreamReader::try_new(&value[..], None)?
                    .next()
                    .ok_or_else(|| lacks("value"))??;
                let value = match row.column(0).as_list_opt::<i32>() {
                    // DataFusion's own way to a scalar drops the mark of a list's UUIDs.
                    Some(list) => ScalarValue::List(Arc::new(list.clone())),
                    None => ScalarValue::try_from_array(row.column(0), 0)?,
                };
                let metadata = FieldMetadata::from(&*field);
                Arc::new(Literal::new_with_metadata(value, Some(metadata)))
            }
            _ => {
                let input = inputs.pop().ok_or_else(|| lacks("input"))?;
                Arc::new(CastExpr::new_with_target_field(input, field, None))
            }
        })
    }
}

fn to_bytes(value: &ScalarValue) -> Result<Vec<u8>> {
    let row = RecordBatch::try_from_iter([("value", value.to_array()?)])?;
    let mut writer = StreamWriter::try_new(Vec::new(), row.schema_ref())?;
    writer.write(&row)?;
    Ok(writer.into_inner()?)
}

impl PhysicalProtoConverterExtension for Converter {
    fn execution_plan_to_proto(
        &self,
        plan: &Plan,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalPlanNode> {
        PhysicalPlanNode::try_from_physical_plan_with_converter(plan.clone(), codec, self)
    }

    fn proto_to_execution_plan(
        &self,
        node: &PhysicalPlanNode,
        within: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Plan> {
        self.default_proto_to_execution_plan(node, within)
    }

    fn physical_expr_to_proto(
        &self,
        expression: &Expression,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalExprNode> {
        let Some(whole) = Whole::of(expression)? else {
            return serialize_physical_expr_with_converter(expression, codec, self);
        };
        let inputs = expression
            .children()
            .into_iter()
            .map(|input| self.physical_expr_to_proto(input, codec));
        let extension = PhysicalExtensionExprNode {
            expr: whole.encode_to_vec(),
            inputs: inputs.collect::<Result<_>>()?,
        };
        Ok(PhysicalExprNode {
            expr_id: None,
            expr_type: Some(ExprType::Extension(extension)),
        })
    }

    fn proto_to_physical_expr(
        &self,
        node: &PhysicalExprNode,
        columns: &Schema,
        within: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Expression> {
        if let Some(ExprType::Extension(extension)) = &node.expr_type {
            let whole = Whole::decode(&extension.expr[..])
                .map_err(|cause| internal_datafusion_err!("{cause}"))?;
            let inputs = extension
                .inputs
                .iter()
                .map(|input| self.proto_to_physical_expr(input, columns, within));
            return whole.open(inputs.collect::<Result<_>>()?, within);
        }
        let expression = self.default_proto_to_physical_expr(node, columns, within)?;
        let Some(id) = node.expr_id else {
            return Ok(expression);
        };
        let mut shared = self.shared.borrow_mut();
        let first = shared.entry(id).or_insert(expression.clone()).clone();
        match Arc::ptr_eq(&first, &expression) {
            true => Ok(expression),
            false => first.with_new_children(expression.children().into_iter().cloned().collect()),
        }
    }
}
