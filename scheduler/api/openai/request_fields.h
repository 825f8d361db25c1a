#ifndef QUIRE_SCHEDULER_API_OPENAI_REQUEST_FIELDS_H_
#define QUIRE_SCHEDULER_API_OPENAI_REQUEST_FIELDS_H_

#include "scheduler/api/dialect/field_table.h"

namespace quire::scheduler::openai {

// The fields of OpenAI, vLLM, llama.cpp, TGI and SGLang. One that Quire lacks,
// and that would change another server's answer, is refused.
const dialect::FieldTable& Fields();

}  // namespace quire::scheduler::openai

#endif  // QUIRE_SCHEDULER_API_OPENAI_REQUEST_FIELDS_H_
