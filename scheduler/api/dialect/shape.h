// Reads what a body requires of its answer's text, under any server's name.

#ifndef QUIRE_SCHEDULER_API_DIALECT_SHAPE_H_
#define QUIRE_SCHEDULER_API_DIALECT_SHAPE_H_

#include <memory>
#include <optional>
#include <string>

#include "scheduler/api/dialect/body_fields.h"
#include "scheduler/text/grammar/output_shape.h"

namespace quire::scheduler::dialect {

// `schema` is a JSON Schema or its text, and `field` is where the body had it.
OutputShape SchemaShape(BodyFields& body, Json schema, std::string field);
OutputShape AnyObjectShape(std::string field);

// For a body that asks for free text in its dialect's own words.
void DropDefaultShape(BodyFields& body);

// Takes `response_format`, `structured_outputs` and their like out of `body`.
// `shape` is from a field that only the dialect knows. All that the body has
// must agree, and any of them outranks the defaults. Returns null for free
// text.
std::shared_ptr<const OutputShape> TakeShape(BodyFields& body,
                                             std::optional<OutputShape> shape);

}  // namespace quire::scheduler::dialect

#endif  // QUIRE_SCHEDULER_API_DIALECT_SHAPE_H_
