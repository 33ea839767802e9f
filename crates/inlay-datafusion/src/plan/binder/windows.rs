//! Named windows. DataFusion ignores the name in `OVER (w ORDER BY id)`, and that in `OVER w`
//! outside the select list.

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{
    NamedWindowDefinition, NamedWindowExpr, WindowSpec, WindowType,
};

use crate::Result;

/// Writes into each definition of a WINDOW clause what it takes from an earlier one.
pub(super) fn complete_all(definitions: &mut [NamedWindowDefinition]) -> Result<()> {
    for place in 0..definitions.len() {
        let (earlier, rest) = definitions.split_at_mut(place);
        if let NamedWindowExpr::WindowSpec(window) = &mut rest[0].1 {
            complete(window, earlier)?;
        }
    }
    Ok(())
}

/// Writes into the OVER of a call what it takes from one of the completed definitions.
pub(super) fn spell_out(
    over: &mut WindowType,
    definitions: &[NamedWindowDefinition],
) -> Result<()> {
    let mut window = match over.clone() {
        WindowType::WindowSpec(window) => window,
        WindowType::NamedWindow(name) => WindowSpec {
            window_name: Some(name),
            partition_by: Vec::new(),
            order_by: Vec::new(),
            window_frame: None,
        },
    };
    complete(&mut window, definitions)?;
    *over = WindowType::WindowSpec(window);
    Ok(())
}

fn complete(window: &mut WindowSpec, definitions: &[NamedWindowDefinition]) -> Result<()> {
    let Some(name) = window.window_name.take() else {
        return Ok(());
    };
    let is_it =
        |known: &NamedWindowDefinition| known.0.value.to_lowercase() == name.value.to_lowercase();
    let Some(place) = definitions.iter().position(is_it) else {
        return plan_err!("there is no window {name}");
    };
    let base = match &definitions[place].1 {
        NamedWindowExpr::WindowSpec(base) => base.clone(),
        NamedWindowExpr::NamedWindow(other) => {
            window.window_name = Some(other.clone());
            return complete(window, &definitions[..place]);
        }
    };
    let repeats_order = !window.order_by.is_empty() && !base.order_by.is_empty();
    let repeats_frame = window.window_frame.is_some() && base.window_frame.is_some();
    let repeats = [
        (!window.partition_by.is_empty(), "PARTITION BY"),
        (repeats_order, "ORDER BY"),
        (repeats_frame, "frame"),
    ];
    if let Some((_, part)) = repeats.into_iter().find(|(repeats, _)| *repeats) {
        return plan_err!("a window that builds on {name} cannot have a {part} of its own");
    }
    window.partition_by = base.partition_by;
    window.order_by.extend(base.order_by);
    window.window_frame = window.window_frame.take().or(base.window_frame);
    Ok(())
}
