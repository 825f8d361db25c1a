#include "scheduler/api/dialect/count_tokens.h"

#include <utility>
#include <vector>

namespace quire::scheduler::dialect {

void CountTokens(RequestPath& path, ChatPrompt chat,
                 const GenerationRequest& settings, ClientPaths paths,
                 CountWriter writer,
                 const std::shared_ptr<Exchange>& exchange) {
  const auto memory = std::make_shared<MemoryLease>(exchange->caller());
  memory->Force(paths.bytes());
  chat.answer_schema = AnswerSchemaOf(settings.shape);
  path.Tokenize(
      exchange->caller(), std::move(chat), settings.add_special_tokens,
      [exchange, writer, memory, paths = std::move(paths)](
          const absl::StatusOr<std::vector<TokenId>>& tokens) {
        exchange->Respond(
            tokens.ok() ? Response{.body = writer.write_body(tokens->size())}
                        : writer.write_error(paths.Cite(tokens.status())));
      });
}

}  // namespace quire::scheduler::dialect
