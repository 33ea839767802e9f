//! The keys of windows, in types whose `RANGE` frames DataFusion gets right.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, WindowFrameBound, WindowFrameUnits, cast, lit,
};

use super::arithmetic::is_whole;
use super::function::TimeKernel;
use super::spans::{INTERVAL, is_span, is_time_of_day, lengths};
use super::zone::TIMESTAMP;
use crate::Result;
use crate::semantics::map_named;
use crate::semantics::trees::any_part;

/// A span or a time of day becomes its length, since DataFusion has no frames for those
/// (datafusion#24515, #24916). A date becomes a timestamp if a frame reaches over part of a day.
/// The windows of one node must keep the same keys, so that is decided for all of them.
pub(super) fn in_node(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Window(window) = &node else {
        return Ok(Transformed::no(node));
    };
    let has_time = |offset: &mut ScalarValue| !is_whole(&lit(offset.clone()), &|nanos| nanos == 0);
    let reaches_times = |part: &Expr| match part {
        Expr::WindowFunction(call) => offsets(&mut call.params.clone()).any(has_time),
        _ => false,
    };
    let has_times = (window.window_expr.iter()).any(|call| any_part(call, reaches_times));
    let schema = window.input.schema().clone();
    let in_call = |mut part: Expr| {
        let Expr::WindowFunction(call) = &mut part else {
            return Ok(Transformed::no(part));
        };
        let (params, mut changed) = (&mut call.params, false);
        if let Some(first) = params.order_by.first()
            && first
                .expr
                .get_type(&schema)
                .is_ok_and(|of| is_measured(&of))
        {
            for offset in offsets(params) {
                let length = lengths(&offset.cast_to(&INTERVAL)?.to_array()?)?;
                *offset = ScalarValue::try_from_array(&length, 0)?;
            }
        }
        // Without an offset the two kinds of frame are the same, and DataFusion has no RANGE for bytes.
        if params.window_frame.units == WindowFrameUnits::Range
            && offsets(params).next().is_none()
            && let Some(first) = params.order_by.first()
            && first.expr.get_type(&schema).is_ok_and(|of| of.is_binary())
        {
            (params.window_frame.units, changed) = (WindowFrameUnits::Groups, true);
        }
        let sorted = params.order_by.iter_mut().map(|sort| &mut sort.expr);
        for key in sorted.chain(&mut params.partition_by) {
            *key = match key.get_type(&schema) {
                Ok(of) if is_measured(&of) => TimeKernel::Length.call(vec![key.clone()]),
                Ok(DataType::Date32) if has_times => cast(key.clone(), TIMESTAMP),
                _ => continue,
            };
            changed = true;
        }
        Ok(Transformed::new_transformed(part, changed))
    };
    map_named(node, |expr| expr.transform_up(in_call))
}

fn is_measured(of: &DataType) -> bool {
    is_span(of) || is_time_of_day(of)
}

/// How far a `RANGE` frame reaches on the sides where it is bounded.
fn offsets(params: &mut WindowFunctionParams) -> impl Iterator<Item = &mut ScalarValue> {
    let frame = &mut params.window_frame;
    let is_range = frame.units == WindowFrameUnits::Range;
    let bounds = [&mut frame.start_bound, &mut frame.end_bound];
    let offsets = bounds.into_iter().filter_map(|bound| match bound {
        WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) => Some(offset),
        WindowFrameBound::CurrentRow => None,
    });
    offsets.filter(move |offset| is_range && !offset.is_null())
}
