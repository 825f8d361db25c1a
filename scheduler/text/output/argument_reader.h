#ifndef QUIRE_SCHEDULER_TEXT_OUTPUT_ARGUMENT_READER_H_
#define QUIRE_SCHEDULER_TEXT_OUTPUT_ARGUMENT_READER_H_

#include <memory>
#include <string>

#include "scheduler/text/output/argument_types.h"
#include "scheduler/text/output/tool_format.h"

namespace quire::scheduler {

// Turns one call's arguments into the text of a JSON object, a byte at a time.
// It is the grammar that makes them valid, so a reader checks only what it must
// to find their end.
class ArgumentReader {
 public:
  enum class Result { kMore, kEnded, kMalformed };

  // The byte that arguments begin with.
  static char FirstByte(const ArgumentSyntax& syntax);

  // Both must outlive the reader.
  static std::unique_ptr<ArgumentReader> Create(const ArgumentSyntax& syntax,
                                                const ArgumentTypes& types);

  virtual ~ArgumentReader() = default;

  // Appends to `json` what is now certain. On kMalformed, `byte` is not
  // consumed. Call it again only after kMore.
  virtual Result Read(char byte, std::string& json) = 0;

  // Appends what was held back of a value that is cut off.
  virtual void Finish(std::string& /*json*/) {}
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_OUTPUT_ARGUMENT_READER_H_
