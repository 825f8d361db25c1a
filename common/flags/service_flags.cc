#include "common/flags/service_flags.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "common/origin.h"

namespace quire {
namespace {

constexpr int kMaxInt = std::numeric_limits<int>::max();

// `names` are in the order of the enumerators.
template <typename Enum>
Flag EnumFlag(std::string name, std::string help,
              const std::vector<std::string>& names, Enum* target) {
  // ChoiceFlag supplies only the help texts: `set` and `get` are replaced.
  Flag flag = ChoiceFlag(std::move(name), std::move(help), names, nullptr);
  flag.set = [names, target](const std::string& text) {
    const auto found = std::find(names.begin(), names.end(), text);
    if (found == names.end()) return false;
    *target = static_cast<Enum>(found - names.begin());
    return true;
  };
  flag.get = [names, target] { return names[static_cast<size_t>(*target)]; };
  return flag;
}

Flag SecondsFlag(const NumberSpec& spec, double* target) {
  Flag flag = NumberFlag(spec, target);
  flag.value_name = "SECONDS";
  return flag;
}

Flag WorkerSecretFlag(std::string* file) {
  return TextFlag("--worker-secret-file", "FILE",
                  "What a worker needs to join [QUIRE_WORKER_SECRET]", file);
}

Flag HeartbeatFlag(int* fd) {
  return NumberFlag(
      {"--pulse-fd", "Report to a supervisor on this descriptor", 0, kMaxInt},
      fd);
}

Flag ServedModelNameFlag(std::vector<std::string>* names) {
  return Validated(
      ListFlag("--served-model-name", "NAME",
               "A name that clients see; may be repeated [MODEL]", names),
      "some text", [](const std::string& text) { return !text.empty(); });
}

Flag CorsOriginFlag(std::vector<std::string>* origins) {
  return Validated(
      ListFlag("--cors-origin", "ORIGIN",
               "Let this origin's pages call; may be repeated", origins),
      "an origin with no path, such as http://localhost:3000, or *",
      [](const std::string& text) {
        return text == "*" || ParseOrigin(text).has_value();
      });
}

Flag AllowedHostFlag(std::vector<std::string>* hosts) {
  return Validated(
      ListFlag("--allowed-host", "NAME",
               "A name that pages reach it by; may be repeated", hosts),
      "a host's name, such as quire.example.com",
      [](const std::string& text) { return ParseAuthority(text).has_value(); });
}

Command CommandOf(SchedulerCommandLine* line) {
  const FlagList own = {
      Required(ModelFlag("MODEL", &line->model)),
      RevisionFlag(&line->model),
      Required(AddressFlag("--worker-listen",
                           "Where workers join: HOST:PORT or unix:PATH",
                           &line->worker_listen)),
      WorkerSecretFlag(&line->scheduler.worker_secret_file),
      TextFlag("--worker-tls-cert", "FILE",
               "Serve workers over TLS, with this PEM chain",
               &line->scheduler.worker_tls_cert),
      TextFlag("--worker-tls-key", "FILE", "Its private key",
               &line->scheduler.worker_tls_key),
      NumberFlag(
          {"--ready-fd", "When ready, write the addresses to this descriptor",
           0, kMaxInt},
          &line->ready_fd),
      HeartbeatFlag(&line->heartbeat_fd),
      LogLevelFlag(&line->log_level),
      LogFormatFlag(&line->log_format)};
  return {"quire-scheduler",
          "Takes requests over gRPC and HTTP, and plans its workers' steps.",
          "quire-scheduler ./my-model --tp 2 --worker-listen 10.0.0.1:50052",
          {{"Options", own}, FlagsOf(&line->scheduler)}};
}

Command CommandOf(WorkerCommandLine* line) {
  const FlagList own = {
      Required(ModelFlag("MODEL", &line->model)),
      RevisionFlag(&line->model),
      SchedulerAddressFlag(&line->scheduler),
      NumberFlag({"--rank", "This worker's rank", 0, kMaxRanks - 1},
                 &line->rank),
      NumberFlag({"--local-ranks", "Ranks that share this host", 1, kMaxRanks},
                 &line->local_ranks),
      HeartbeatFlag(&line->heartbeat_fd),
      LogLevelFlag(&line->log_level),
      LogFormatFlag(&line->log_format)};
  return {
      "quire-worker",
      "Holds one rank's weights and KV cache, and runs a scheduler's steps.",
      "quire-worker ./my-model --scheduler 10.0.0.1:50052 --rank 1",
      {{"Options", own},
       FlagsOf(&line->worker),
       FlagsOf(&line->link),
       FlagsOf(&line->health)}};
}

// Leaves defaults out, so that a process list shows what was chosen.
template <typename CommandLine>
Arguments ChangedArguments(CommandLine* values) {
  CommandLine default_values;
  const Command defaults = CommandOf(&default_values);
  const Command command = CommandOf(values);
  Arguments arguments;
  for (size_t g = 0; g < command.groups.size(); ++g) {
    for (size_t f = 0; f < command.groups[g].flags.size(); ++f) {
      const Flag& flag = command.groups[g].flags[f];
      if (flag.positional()) continue;
      if (flag.get_all) {
        for (std::string& value : flag.get_all()) {
          arguments.push_back(flag.name);
          arguments.push_back(std::move(value));
        }
        continue;
      }
      if (flag.get() == defaults.groups[g].flags[f].get()) continue;
      arguments.push_back(flag.name);
      if (!flag.value_name.empty()) arguments.push_back(flag.get());
    }
  }
  // A folder's name may start with a dash.
  if (values->model.model.starts_with('-')) arguments.emplace_back("--");
  arguments.push_back(values->model.model);
  return arguments;
}

}  // namespace

std::vector<std::string> ServedModelNames(const ModelFlags& model,
                                          const SchedulerFlags& scheduler) {
  if (scheduler.served_model_names.empty()) return {model.model};
  return scheduler.served_model_names;
}

Flag ModelFlag(std::string name, ModelFlags* flags) {
  const bool positional = !name.starts_with('-');
  return TextFlag(std::move(name), positional ? "" : "MODEL",
                  "A folder or a Hugging Face id", &flags->model);
}

Flag RevisionFlag(ModelFlags* flags) {
  return TextFlag("--revision", "NAME",
                  "Branch, tag or commit of a Hugging Face model",
                  &flags->revision);
}

Flag LogLevelFlag(LogLevel* level) {
  return EnumFlag("--log-level", "The least that is logged",
                  {"info", "warning", "error"}, level);
}

Flag LogFormatFlag(LogFormat* format) {
  return EnumFlag("--log-format", "Plain lines, or a JSON object on each",
                  {"text", "json"}, format);
}

Flag SchedulerAddressFlag(std::string* address) {
  return Required(AddressFlag(
      "--scheduler", "The scheduler's --worker-listen address", address));
}

FlagGroup FlagsOf(SchedulerFlags* flags) {
  return {
      "Scheduler",
      {NumberFlag({"--tp", "Tensor-parallel ranks", 1, kMaxRanks}, &flags->tp),
       TextFlag("--host", "HOST", "The address to listen on", &flags->host),
       NumberFlag(
           {"--grpc-port", "The gRPC port; 0 picks a free one", 0, 65535},
           &flags->grpc_port),
       NumberFlag({"--http-port", "The same for HTTP", 0, 65535},
                  &flags->http_port),
       ServedModelNameFlag(&flags->served_model_names),
       NumberFlag({"--block-size", "Tokens in a KV block", 1, 1 << 16},
                  &flags->block_size),
       Excluding(
           "--kv-memory",
           NumberFlag({"--num-blocks", "Blocks in the KV pool", 1, kMaxInt},
                      &flags->num_blocks)),
       SizeFlag("--kv-memory",
                "KV pool of each rank, such as 4GiB [from free memory]",
                &flags->kv_memory),
       NumberFlag(
           {"--max-model-len", "Most tokens in prompt and output [the model's]",
            1, kMaxInt},
           &flags->max_model_len),
       NumberFlag({"--max-batch-tokens",
                   "Most tokens in a step [512; on CUDA 4096]", 1, 1 << 20},
                  &flags->max_batch_tokens),
       NumberFlag({"--max-seqs", "Most sequences that run at once", 1, 1 << 16},
                  &flags->max_seqs),
       NumberFlag({"--max-waiting", "Most sequences that queue", 1, 1 << 24},
                  &flags->max_waiting),
       SecondsFlag(
           {"--step-timeout", "Seconds that a step may take", 0.001, 1e6},
           &flags->step_timeout_seconds),
       ChoiceFlag("--policy", "Who goes first",
                  {"fifo", "prefill_first", "priority"}, &flags->policy),
       SwitchFlag("--no-prefix-cache", "Never reuse the KV of a prompt",
                  &flags->no_prefix_cache),
       SecondsFlag({"--session-ttl", "Seconds that an unused session lasts",
                    0.001, 1e9},
                   &flags->session_ttl_seconds),
       NumberFlag(
           {"--session-quota", "Share of the pool that sessions may pin", 0, 1},
           &flags->session_quota),
       SecondsFlag({"--outage-timeout",
                    "Seconds that requests wait for lost workers", 0.001, 1e6},
                   &flags->outage_timeout_seconds),
       SecondsFlag(
           {"--drain-timeout",
            "Seconds that requests have to finish after SIGTERM", 0, 1e6},
           &flags->drain_timeout_seconds),
       SecondsFlag({"--stall-timeout",
                    "Seconds that a client may leave a reply unread", 0.1, 1e6},
                   &flags->stall_timeout_seconds),
       TextFlag("--chat-template", "FILE", "A Jinja template [the model's]",
                &flags->chat_template),
       TextFlag("--tool-format", "NAME",
                "How the model writes tool calls [from the template]",
                &flags->tool_format),
       SwitchFlag("--trust-chat-text",
                  "Let users' and tools' text spell control tokens",
                  &flags->trust_chat_text),
       TextFlag("--generation-config", "FILE",
                "Settings of generation [the model's]",
                &flags->generation_config),
       TextFlag("--trace", "FILE", "Write a timeline of steps, for Perfetto",
                &flags->trace),
       SizeFlag("--client-memory",
                "Most memory held for all clients [from free memory]",
                &flags->client_memory),
       NumberFlag({"--max-connections", "Most client connections", 1, 1 << 24},
                  &flags->max_connections),
       SecondsFlag(
           {"--max-connection-age",
            "Seconds until a gRPC client is told to reconnect [never]", 1, 1e6},
           &flags->max_connection_age_seconds),
       Excluding("--api-key-file",
                 TextFlag("--api-key", "KEY",
                          "What clients must present [QUIRE_API_KEY]",
                          &flags->api_key)),
       TextFlag("--api-key-file", "FILE", "Keys, one for each tenant",
                &flags->api_key_file),
       TextFlag("--tls-cert", "FILE",
                "Serve clients over TLS, with this PEM chain",
                &flags->tls_cert),
       TextFlag("--tls-key", "FILE", "Its private key", &flags->tls_key),
       CorsOriginFlag(&flags->cors_origins),
       AllowedHostFlag(&flags->allowed_hosts)}};
}

FlagGroup FlagsOf(WorkerFlags* flags) {
  const std::vector<std::string> types = {"auto", "f32", "f16", "bf16"};
  return {
      "Workers",
      {ChoiceFlag("--device", "Where the model runs", {"auto", "cpu", "cuda"},
                  &flags->device),
       NumberFlag({"--threads", "Threads of each rank [its share of the cores]",
                   1, 4096},
                  &flags->threads),
       ChoiceFlag("--dtype", "Type of activations in products", types,
                  &flags->dtype),
       ChoiceFlag("--kv-dtype", "Type of the KV cache",
                  {"auto", "f32", "f16", "bf16", "fp8"}, &flags->kv_dtype),
       ChoiceFlag("--quantize", "Quantise weights as they load (CPU only)",
                  {"none", "int8"}, &flags->quantize),
       ChoiceFlag("--collective", "How ranks exchange data",
                  {"auto", "shm", "gloo"}, &flags->collective),
       TextFlag("--simd", "NAME", "CPU instruction set, such as avx2",
                &flags->simd),
       TextFlag("--advertise", "HOST", "Where other hosts' ranks reach these",
                &flags->advertise),
       NumberFlag({"--cuda-device", "GPU of the first rank; the others follow",
                   0, kMaxRanks},
                  &flags->cuda_device),
       SwitchFlag("--no-cuda-graphs", "Launch every kernel of a step by itself",
                  &flags->no_cuda_graphs)}};
}

FlagGroup FlagsOf(LinkFlags* flags) {
  return {"Link to the scheduler",
          {WorkerSecretFlag(&flags->secret_file),
           TextFlag("--scheduler-ca", "FILE",
                    "Use TLS, and trust these PEM certificates",
                    &flags->scheduler_ca)}};
}

FlagGroup FlagsOf(HealthFlags* flags) {
  return {
      "Probes",
      {NumberFlag({"--health-port",
                   "Answer GET /health and /ready here [nowhere]", 0, 65535},
                  &flags->port),
       TextFlag("--health-host", "HOST", "The address to listen on for probes",
                &flags->host)}};
}

std::optional<int> ParseCommandLine(int argc, char** argv,
                                    SchedulerCommandLine* parsed) {
  return Parse(CommandOf(parsed), Arguments(argv + 1, argv + argc));
}

std::optional<int> ParseCommandLine(int argc, char** argv,
                                    WorkerCommandLine* parsed) {
  return Parse(CommandOf(parsed), Arguments(argv + 1, argv + argc));
}

Arguments ToArguments(SchedulerCommandLine values) {
  return ChangedArguments(&values);
}

Arguments ToArguments(WorkerCommandLine values) {
  return ChangedArguments(&values);
}

}  // namespace quire
