// The flags of quire-scheduler and quire-worker. `quire serve` takes the same
// ones and hands them on, so they are declared once, here.

#ifndef QUIRE_COMMON_FLAGS_SERVICE_FLAGS_H_
#define QUIRE_COMMON_FLAGS_SERVICE_FLAGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/flags/command.h"
#include "common/log.h"

namespace quire {

inline constexpr int kMaxRanks = 1024;

struct ModelFlags {
  std::string model;  // A folder or a Hugging Face id.
  std::string revision = "main";
};

struct SchedulerFlags {
  int tp = 1;
  std::string host = "127.0.0.1";
  int grpc_port = 50051;  // 0 picks a free one.
  int http_port = 8000;   // 0 picks a free one.
  int block_size = 32;
  int num_blocks = 0;        // 0 leaves it to `kv_memory`.
  int64_t kv_memory = 0;     // Bytes per rank; 0 leaves it to the workers.
  int max_model_len = 0;     // 0 leaves it to the model.
  int max_batch_tokens = 0;  // 0 leaves it to the device.
  int max_seqs = 256;
  int max_waiting = 8192;  // Sequences that may queue.
  double step_timeout_seconds = 300;
  std::vector<std::string> served_model_names;  // See ServedModelNames.
  std::string policy = "fifo";
  bool no_prefix_cache = false;
  double session_ttl_seconds = 600;
  double session_quota = 0.5;
  double outage_timeout_seconds = 120;
  double drain_timeout_seconds = 60;
  double stall_timeout_seconds = 60;
  std::string chat_template;      // A file. Empty for the model's own.
  std::string tool_format;        // Empty to follow the template.
  std::string generation_config;  // A file. Empty for the model's own.
  bool trust_chat_text = false;
  std::string trace;                      // A file. Empty for no trace.
  int64_t client_memory = 0;              // 0 to follow the free memory.
  int max_connections = 16384;            // HTTP and gRPC together.
  double max_connection_age_seconds = 0;  // gRPC only; 0 for no limit.
  // If both are empty, QUIRE_API_KEY is read. If that is unset too, clients
  // need no key.
  std::string api_key;
  std::string api_key_file;
  // PEM files, for both client ports. Empty for plaintext.
  std::string tls_cert;
  std::string tls_key;
  // The web pages that may use the server: see scheduler/api/origin_policy.h.
  std::vector<std::string> cors_origins;
  std::vector<std::string> allowed_hosts;
  // Only a standalone quire-scheduler takes the rest, so FlagsOf omits them.
  std::string worker_secret_file;  // Empty for QUIRE_WORKER_SECRET.
  std::string worker_tls_cert;
  std::string worker_tls_key;
};

struct WorkerFlags {
  std::string device = "auto";
  int threads = 0;  // 0 is this rank's share of the usable cores.
  std::string dtype = "auto";
  std::string kv_dtype = "auto";
  std::string quantize = "none";
  std::string collective = "auto";
  std::string simd = "auto";
  std::string advertise;  // Empty for the address that reaches the scheduler.
  int cuda_device = 0;    // This rank's GPU, or the first rank's of several.
  bool no_cuda_graphs = false;
};

// How a standalone worker authenticates with its scheduler.
struct LinkFlags {
  std::string secret_file;   // Empty for QUIRE_WORKER_SECRET.
  std::string scheduler_ca;  // A PEM file. Empty for plaintext.
};

// Where a standalone worker answers health probes.
struct HealthFlags {
  std::string host = "127.0.0.1";
  int port = -1;  // -1 turns probes off; 0 picks a free port.
};

struct SchedulerCommandLine {
  ModelFlags model;
  SchedulerFlags scheduler;
  std::string worker_listen;  // HOST:PORT or unix:PATH.
  // When first ready, the scheduler writes "GRPC_ADDRESS HTTP_ADDRESS\n" to
  // this descriptor and closes it.
  int ready_fd = -1;
  // Where a supervisor listens: see common/process/heartbeat.h.
  int heartbeat_fd = -1;
  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;
};

struct WorkerCommandLine {
  ModelFlags model;
  WorkerFlags worker;
  std::string scheduler;  // HOST:PORT or unix:PATH.
  int rank = 0;
  int local_ranks = 1;  // How many ranks share this host's cores and memory.
  LinkFlags link;
  HealthFlags health;
  // Where a supervisor listens: see common/process/heartbeat.h.
  int heartbeat_fd = -1;
  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;
};

// Both parsers return an exit code if the program should end now, after
// printing help, the version or a usage error.
std::optional<int> ParseCommandLine(int argc, char** argv,
                                    SchedulerCommandLine* parsed);
std::optional<int> ParseCommandLine(int argc, char** argv,
                                    WorkerCommandLine* parsed);

// The inverse of parsing: returns arguments that parse to `values`.
Arguments ToArguments(SchedulerCommandLine values);
Arguments ToArguments(WorkerCommandLine values);

// The names that clients see: at least one, the model as it was given.
std::vector<std::string> ServedModelNames(const ModelFlags& model,
                                          const SchedulerFlags& scheduler);

// The flags themselves, for the `quire` commands that start the services.
Flag ModelFlag(std::string name, ModelFlags* flags);  // "MODEL" or "--model".
Flag RevisionFlag(ModelFlags* flags);
Flag LogLevelFlag(LogLevel* level);
Flag LogFormatFlag(LogFormat* format);
Flag SchedulerAddressFlag(std::string* address);
FlagGroup FlagsOf(SchedulerFlags* flags);
FlagGroup FlagsOf(WorkerFlags* flags);
FlagGroup FlagsOf(LinkFlags* flags);
FlagGroup FlagsOf(HealthFlags* flags);

}  // namespace quire

#endif  // QUIRE_COMMON_FLAGS_SERVICE_FLAGS_H_
