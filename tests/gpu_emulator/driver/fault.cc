#include "tests/gpu_emulator/driver/fault.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "common/mutex.h"
#include "fmt/core.h"

namespace quire::emulator {

void Fault(std::string_view message) {
  static Mutex first_fault;
  first_fault.Lock();

  const std::string line = fmt::format("gpu-emulator: {}\n", message);
  const auto write_line = [&line](int file) {
    [[maybe_unused]] const ssize_t written =
        write(file, line.data(), line.size());
  };
  write_line(STDERR_FILENO);
  if (const char* log = std::getenv("GPU_EMULATOR_FAULT_LOG")) {
    write_line(open(log, O_WRONLY | O_APPEND | O_CLOEXEC));
  }
  _exit(kFaultExitStatus);
}

void RefuseUnknownCall(const char* name) {
  Fault(fmt::format("{}: this call is not emulated", name));
}

}  // namespace quire::emulator
