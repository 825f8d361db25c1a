// A whole worker, against a scheduler whose side of the dialogue is scripted.

#include "worker/runtime/worker.h"

#include <atomic>
#include <barrier>
#include <functional>
#include <future>
#include <thread>

#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server_builder.h"
#include "proto/step_codec.h"
#include "quire/worker_protocol/worker.grpc.pb.h"
#include "tests/support/status_matchers.h"
#include "tests/worker/tiny_model.h"
#include "worker/runtime/device.h"
#include "worker/runtime/local_address.h"

namespace quire::worker {
namespace {

namespace wire = worker_protocol;
using kernels::DType;

absl::Status Work(const WorkerCommandLine& flags) {
  Watchdog watchdog(flags.rank, -1,
                    [] { ADD_FAILURE() << "the worker is stuck"; });
  return RunWorker(flags, &watchdog);
}

// The scheduler's side of one stream.
struct Dialogue {
  wire::WorkerMessage Read() const {
    wire::WorkerMessage message;
    do {
      message.Clear();
      EXPECT_TRUE(stream->Read(&message));
    } while (message.has_memory());
    return message;
  }

  // Returns the worker's answer: Loaded or Failure.
  wire::WorkerMessage Welcome(int num_ranks = 1, int max_model_len = 0,
                              const std::string& weights_hash = "") const {
    wire::SchedulerMessage message;
    wire::Welcome* welcome = message.mutable_welcome();
    welcome->set_num_ranks(num_ranks);
    welcome->mutable_limits()->set_block_size(16);
    welcome->mutable_limits()->set_max_seqs(2);
    welcome->mutable_limits()->set_max_batch_tokens(8);
    welcome->mutable_limits()->set_max_model_len(max_model_len);
    welcome->set_weights_hash(weights_hash);
    stream->Write(message);
    return Read();
  }

  wire::WorkerMessage StartEpoch(int num_blocks = 4) const {
    wire::SchedulerMessage message;
    message.mutable_start_epoch()->set_epoch(1);
    message.mutable_start_epoch()->set_num_blocks(num_blocks);
    stream->Write(message);
    return Read();
  }

  void Send(const StepPlan& plan) const {
    wire::SchedulerMessage message;
    EncodePlan(plan, message.mutable_plan());
    stream->Write(message);
  }

  grpc::ServerReaderWriter<wire::SchedulerMessage, wire::WorkerMessage>* stream;
  int rank = 0;
  uint64_t identity = 0;
};

// Serves one stream after its Join, and gives the status that ends it.
using Script = std::function<grpc::StatusCode(const Dialogue&)>;

class WorkerTest : public testing::Test, public wire::WorkerGroup::Service {
 protected:
  WorkerTest() {
    TinyModel("llama").Write(folder);
    flags.model.model = folder.path();
    flags.worker.device = "cpu";
    flags.worker.threads = 1;
    flags.scheduler = "unix:" + (folder.path() / "socket").string();
  }

  // The worker starts first, and so may have to redial. `after_exit` runs while
  // the scheduler is still there.
  absl::Status RunAgainst(
      std::vector<Script> scripts,
      const std::function<void()>& after_exit = [] {}) {
    scripts_ = std::move(scripts);
    next_script_ = 0;
    auto worker = std::async(std::launch::async, Work, flags);
    const auto server = grpc::ServerBuilder()
                            .AddListeningPort(flags.scheduler,
                                              grpc::InsecureServerCredentials())
                            .RegisterService(this)
                            .BuildAndStart();
    absl::Status status = worker.get();
    after_exit();
    server->Shutdown();
    EXPECT_EQ(next_script_, scripts_.size());
    return status;
  }

  // The worker must tell the scheduler, and exit with the same error.
  void ExpectLoadError(const std::string& words, int num_ranks = 1,
                       int max_model_len = 0) {
    const Script script = [&](const Dialogue& d) {
      const auto answer = d.Welcome(num_ranks, max_model_len);
      EXPECT_TRUE(FailsWith(Aborted("{}", answer.failure().message()), words));
      return grpc::ABORTED;
    };
    EXPECT_TRUE(FailsWith(RunAgainst({script}), words));
  }

  TempFolder folder;
  WorkerCommandLine flags;

 private:
  grpc::Status Serve(grpc::ServerContext* /*context*/,
                     decltype(Dialogue::stream) stream) override {
    const size_t index = next_script_++;
    if (index >= scripts_.size()) return grpc::Status::OK;
    Dialogue dialogue = {stream};
    const wire::Join join = dialogue.Read().join();
    EXPECT_EQ(join.protocol_version(), kWorkerProtocolVersion);
    dialogue.rank = join.rank();
    dialogue.identity = join.identity();
    return {scripts_[index](dialogue), "as scripted"};
  }

  std::vector<Script> scripts_;
  std::atomic<size_t> next_script_ = 0;
};

StepPlan FirstPlan() {
  return {.epoch = 1,
          .starts = {{.tokens = {5, 6, 7}, .prompt_length = 3}},
          .block_edits = {{.block = 2}},
          .chunks = {{.num_tokens = 3}}};
}

// Sends two plans before reading a result, and returns their tokens.
std::vector<TokenId> TwoSteps(const Dialogue& d) {
  EXPECT_EQ(d.StartEpoch().ready().collective(), "none");
  d.Send(FirstPlan());
  d.Send({.epoch = 1, .step = 1, .chunks = {{.num_tokens = 1}}});
  std::vector<TokenId> tokens;
  for (const uint64_t step : {0, 1}) {
    const StepResult result = DecodeResult(d.Read().result()).value();
    EXPECT_EQ(result.step, step);
    EXPECT_GT(result.busy_micros, 0);
    tokens.push_back(result.slots.at(0).tokens.at(0));
  }
  return tokens;
}

TEST_F(WorkerTest, ReportsABadPlanAndRedialsWithItsWeights) {
  std::vector<TokenId> tokens;
  std::string weights_hash;
  const Script first = [&](const Dialogue& d) {
    const wire::Loaded loaded = d.Welcome().loaded();
    EXPECT_EQ(loaded.limits().max_model_len(), TinyModel::kMaxPositions);
    EXPECT_EQ(loaded.number_types(), "dtype f32, kv f32");
    // Layers, K and V, tokens, kv-heads, head size, bytes.
    EXPECT_EQ(loaded.kv_bytes_per_block(), 2 * 2 * 16 * 2 * 8 * 4);
    EXPECT_GT(loaded.kv_bytes_limit(), loaded.kv_bytes_default());
    EXPECT_GT(loaded.free_memory_bytes(), 0);
    weights_hash = loaded.weights_hash();
    tokens = TwoSteps(d);
    std::filesystem::remove(folder.path() / "model.safetensors");
    d.Send({.epoch = 1, .step = 2, .chunks = {{.slot = 1, .num_tokens = 1}}});
    EXPECT_EQ(d.Read().failure().message(), "bad plan: slot 1 has no sequence");
    return grpc::ABORTED;
  };
  const Script second = [&](const Dialogue& d) {
    EXPECT_EQ(d.Welcome(1, 64, weights_hash).loaded().limits().max_model_len(),
              64);
    EXPECT_EQ(TwoSteps(d), tokens);
    return grpc::OK;
  };
  EXPECT_OK(RunAgainst({first, second}));
}

TEST_F(WorkerTest, LeavesARendezvousAndReloadsForAnotherRankCount) {
  int64_t share = 0;
  const Script two_ranks = [&](const Dialogue& d) {
    share = d.Welcome(2).loaded().weight_bytes();
    EXPECT_TRUE(d.StartEpoch().has_offer());
    return grpc::UNAVAILABLE;
  };
  const Script one_rank = [&](const Dialogue& d) {
    EXPECT_GT(d.Welcome().loaded().weight_bytes(), share);
    return grpc::OK;
  };
  EXPECT_OK(RunAgainst({two_ranks, one_rank}));
}

TEST_F(WorkerTest, TheStreamsEndFreesARankThatWaitsForItsPeer) {
  std::barrier<> both(2);
  std::string offers[2];
  std::promise<void> rank_0_exited;
  const Script script = [&](const Dialogue& d) {
    d.Welcome(2);
    for (auto said = d.StartEpoch(); said.has_offer(); said = d.Read()) {
      offers[d.rank] = said.offer().data();
      both.arrive_and_wait();
      wire::SchedulerMessage message;
      for (const auto& offer : offers)
        message.mutable_offers()->add_data(offer);
      both.arrive_and_wait();
      d.stream->Write(message);
    }
    if (d.rank == 1) {
      rank_0_exited.get_future().wait();
    } else {
      // Rank 1 gets no plan, so this step can never end.
      d.Send(FirstPlan());
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    }
    return grpc::OK;
  };
  WorkerCommandLine peer_flags = flags;
  peer_flags.rank = 1;
  auto peer = std::async(std::launch::async, Work, peer_flags);
  EXPECT_OK(RunAgainst({script, script}, [&] {
    rank_0_exited.set_value();
    EXPECT_OK(peer.get());
  }));
}

TEST_F(WorkerTest, AnswersAProbeAndKeepsItsIdentity) {
  uint64_t identity = 0;
  const Script first = [&](const Dialogue& d) {
    identity = d.identity;
    d.Welcome();
    wire::SchedulerMessage probe;
    probe.mutable_probe();
    d.stream->Write(probe);
    EXPECT_TRUE(d.Read().has_alive());
    return grpc::UNAVAILABLE;
  };
  const Script again = [&](const Dialogue& d) {
    EXPECT_EQ(d.identity, identity);
    return grpc::OK;
  };
  const Script another = [&](const Dialogue& d) {
    EXPECT_NE(d.identity, identity);
    return grpc::OK;
  };
  EXPECT_OK(RunAgainst({first, again}));
  EXPECT_OK(RunAgainst({another}));
}

TEST_F(WorkerTest, ExitsWhenTurnedAway) {
  const Script script = [](const Dialogue&) {
    return grpc::FAILED_PRECONDITION;
  };
  EXPECT_TRUE(FailsWith(RunAgainst({script}), "as scripted"));
}

TEST_F(WorkerTest, ExitsWhenAnEpochCouldNeverStart) {
  const Script script = [](const Dialogue& d) {
    d.Welcome();
    EXPECT_TRUE(d.StartEpoch(0).has_failure());
    return grpc::ABORTED;
  };
  EXPECT_TRUE(FailsWith(RunAgainst({script}), "KV pool of 0 blocks"));
}

TEST_F(WorkerTest, ChecksSettingsAndConfigBeforeAnyWeights) {
  folder.Write("model.safetensors", "\xff\xff");
  ExpectLoadError("model.safetensors is cut off");
  ExpectLoadError("--max-model-len is 129", 1, 129);
  ExpectLoadError("--tp 5 is too many ranks", 5);
  folder.Write("config.json", R"({"model_type":"mamba"})");
  ExpectLoadError("mamba");
  flags.worker.device = "cuda";
  flags.worker.dtype = "f32";
  ExpectLoadError("--device cuda: --dtype f32");
}

TEST_F(WorkerTest, ABadConfigEndsItEvenWithNoScheduler) {
  folder.Write("config.json", R"({"model_type":"mamba"})");
  EXPECT_TRUE(FailsWith(Work(flags), "mamba"));
}

TEST(DeviceTest, NumberTypesFollowFlagsCheckpointAndProcessor) {
  constexpr DType kF32 = DType::kF32;
  constexpr DType kF16 = DType::kF16;
  constexpr DType kBf16 = DType::kBf16;
  constexpr auto kNative = kernels::SimdTarget::kAvx512Bf16;
  const struct {
    DeviceOptions options;
    DType checkpoint;
    NumberTypes expected;
  } cases[] = {
      {{.simd = kNative}, kBf16, {kBf16, kBf16}},
      {{}, kBf16, {kF32, kBf16}},
      {{.simd = kNative}, kF16, {kF32, kF16}},
      {{.simd = kNative}, kF32, {kF32, kF32}},
      {{.dtype = kF16}, kF32, {kF16, kF16}},
      {{.dtype = kF16}, kBf16, {kF16, kBf16}},
      {{.simd = kNative, .dtype = kF32}, kBf16, {kF32, kF32}},
      {{.dtype = kBf16}, kF32, {kBf16, kBf16}},
      {{.dtype = kF32, .kv_dtype = kF16}, kBf16, {kF32, kF16}},
  };
  for (const auto& c : cases) {
    EXPECT_EQ(ChooseNumberTypes(c.options, c.checkpoint), c.expected);
  }
}

TEST(DeviceTest, ChecksFlagsAndSharesCores) {
  EXPECT_TRUE(FailsWith(ChooseDevice({.dtype = "fp8"}, 1), "--dtype fp8"));
  EXPECT_TRUE(
      FailsWith(ChooseDevice({.kv_dtype = "fp4"}, 1), "--kv-dtype fp4"));
  EXPECT_TRUE(FailsWith(ChooseDevice({.collective = "mpi"}, 1), "shm, gloo"));
  EXPECT_EQ(ChooseDevice({.device = "cpu"}, 100'000)->threads, 1);
  EXPECT_EQ(ChooseDevice({.device = "cpu", .threads = 3}, 2)->threads, 3);
}

// A host with a new GPU and an old one.
class TwoGpus final : public kernels::CudaModule {
 public:
  absl::StatusOr<std::vector<kernels::CudaDevice>> Devices() const override {
    return std::vector<kernels::CudaDevice>{{"H100", 90}, {"T4", 75}};
  }
  absl::StatusOr<std::unique_ptr<kernels::Backend>> MakeBackend(
      const kernels::CudaOptions& /*options*/) const override {
    return Unimplemented("only a list");
  }
  absl::StatusOr<std::unique_ptr<kernels::Collective>> Connect(
      kernels::Backend& /*backend*/, const kernels::NcclOptions& /*options*/,
      const kernels::Rendezvous& /*rendezvous*/) const override {
    return Unimplemented("only a list");
  }
};

TEST(DeviceTest, AutoFallsBackWhereCudaIsRefused) {
  const TwoGpus host;
  const CudaLoader load = [&](bool) { return &host; };
  EXPECT_EQ(ChooseDevice({}, 1, load)->cuda, &host);
  EXPECT_EQ(ChooseDevice({.device = "cpu"}, 1, load)->cuda, nullptr);
  EXPECT_TRUE(FailsWith(ChooseDevice({.cuda_device = 2}, 3, load), "too few"));

  std::vector<std::pair<WorkerFlags, std::string>> cases = {
      {{.cuda_device = 1}, "(T4) is sm_75"},
      {{.kv_dtype = "f32"}, "--kv-dtype f32"},
      {{.dtype = "f16", .kv_dtype = "bf16"}, "must equal"},
      {{.quantize = "int8"}, "--quantize int8 is for the CPU"},
      {{.collective = "shm"}, "NCCL"}};
  for (auto& [flags, words] : cases) {
    EXPECT_EQ(ChooseDevice(flags, 1, load)->cuda, nullptr) << words;
    flags.device = "cuda";
    EXPECT_TRUE(FailsWith(ChooseDevice(flags, 1, load), words));
  }
}

TEST(DeviceTest, CudaHasOneSixteenBitType) {
  const TwoGpus host;
  const auto expect = [&](DeviceOptions options, DType checkpoint, DType type) {
    options.cuda = &host;
    EXPECT_EQ(ChooseNumberTypes(options, checkpoint),
              (NumberTypes{type, type}));
  };
  expect({}, DType::kF32, DType::kBf16);
  expect({}, DType::kF16, DType::kF16);
  expect({.dtype = DType::kF16}, DType::kBf16, DType::kF16);
  expect({.kv_dtype = DType::kBf16}, DType::kF16, DType::kBf16);
}

TEST(DeviceTest, AnFp8CacheLeavesCudaItsSixteenBitType) {
  const TwoGpus host;
  for (const auto& [flag, product] :
       {std::pair("auto", DType::kF16), std::pair("bf16", DType::kBf16)}) {
    const auto options =
        ChooseDevice({.device = "cuda", .dtype = flag, .kv_dtype = "fp8"}, 1,
                     [&](bool) { return &host; });
    ASSERT_TRUE(options.ok()) << options.status();
    EXPECT_EQ(ChooseNumberTypes(*options, DType::kF16),
              (NumberTypes{product, DType::kFp8}));
  }
}

TEST(LocalAddressTest, ALocalSchedulerIsFacedFromLoopback) {
  for (const char* peer : {"unix:/socket", "localhost:9", "127.0.0.1:9"}) {
    EXPECT_EQ(LocalAddressFacing(peer).value_or(""), "127.0.0.1");
  }
}

}  // namespace
}  // namespace quire::worker
