#ifndef QUIRE_COMMON_PROCESS_OWN_FOLDER_H_
#define QUIRE_COMMON_PROCESS_OWN_FOLDER_H_

#include <filesystem>
#include <system_error>

namespace quire {

// The folder of the running program, where it finds Quire's other programs.
inline std::filesystem::path OwnFolder() {
  std::error_code ignored;  // What is looked for there is then missing.
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
}

}  // namespace quire

#endif  // QUIRE_COMMON_PROCESS_OWN_FOLDER_H_
