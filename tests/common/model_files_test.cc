#include "common/hub/model_files.h"

#include <cstdlib>
#include <thread>
#include <utility>

#include "common/hub/error_response.h"
#include "common/hub/repository.h"
#include "tests/common/mock_hub.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace quire {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using Request = MockHub::Request;
using Reply = MockHub::Reply;
using Strings = std::vector<std::string>;

// From sha256sum.
constexpr char kDigestOfWeights[] =
    "9f9b293cb7c2f95697d757b44ef7f4b2047ee102b065e9a5b52a9df53d219e7c";

constexpr char kWeights[] = "model.safetensors";
constexpr char kOptional[] = "generation_config.json";

// The numbers below 20,000, one a line: no two ranges of it are alike.
std::string WeightBytes() {
  std::string bytes;
  for (int i = 0; i < 20000; ++i) bytes += std::to_string(i) + "\n";
  return bytes;
}

std::string BytesOf(const absl::StatusOr<fs::path>& path) {
  return path.ok() ? ReadFile(*path).value_or("unreadable")
                   : path.status().ToString();
}

bool IsAbsent(const absl::StatusOr<std::optional<fs::path>>& found) {
  return found.ok() && !found->has_value();
}

// Every test has its own hub and cache, and none of the user's settings.
class ModelFilesTest : public testing::Test {
 protected:
  ModelFilesTest() {
    for (const char* name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH",
          "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE",
          "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT", "XDG_CACHE_HOME",
          "CURL_CA_BUNDLE", "SSL_CERT_FILE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"}) {
      SetVariable(name, "");
    }
    SetVariable("no_proxy", "*");
    SetVariable("HF_HOME", home_.path());
    SetVariable("HF_ENDPOINT", hub_.url() + "/");
    hub_.AddFile("config.json", "{}", "c0ffee");
    hub_.AddFile(kWeights, WeightBytes(), kDigestOfWeights);
  }

  ~ModelFilesTest() override {
    for (const auto& [name, value] : saved_variables_) {
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    }
  }

  void SetVariable(const char* name, const std::string& value) {
    const char* old = std::getenv(name);
    saved_variables_.emplace(
        name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    setenv(name, value.c_str(), 1);
  }

  static absl::StatusOr<std::unique_ptr<ModelFiles>> Open() {
    return ModelFiles::Open(MockHub::kRepository);
  }

  // As Require, without the pauses between retries.
  static absl::StatusOr<fs::path> Fetch(const std::string& name) {
    HubSettings settings = HubSettings::FromEnvironment();
    settings.first_retry_delay = 0ms;
    QUIRE_ASSIGN_OR_RETURN(
        HubRepository repository,
        HubRepository::Open(settings, MockHub::kRepository, "main"));
    QUIRE_ASSIGN_OR_RETURN(const auto path, repository.Fetch(name));
    return path.value_or("");
  }

  static std::string InCache(const std::string& name) {
    return "hub/models--owner--model/" + name;
  }
  static std::string InSnapshot(const std::string& name) {
    return InCache(fmt::format("snapshots/{}/{}", MockHub::kCommit, name));
  }
  static std::string Blob() { return InCache("blobs/") + kDigestOfWeights; }
  bool Has(const std::string& name) const {
    return fs::exists(home_.path() / name);
  }

  Strings Blobs() const {
    Strings names;
    for (const auto& entry :
         fs::directory_iterator(home_.path() / InCache("blobs"))) {
      names.push_back(entry.path().filename());
    }
    return names;
  }

  // What huggingface_hub leaves: no marks for the files that are not there.
  void CacheAsAnotherClient() const {
    home_.Write(InCache("refs/main"), MockHub::kCommit);
    home_.Write(InSnapshot("config.json"), "{}");
    home_.Write(Blob(), WeightBytes());
    fs::create_symlink(std::string("../../blobs/") + kDigestOfWeights,
                       home_.path() / InSnapshot(kWeights));
  }

  // The Range header of each download since the last call.
  Strings TakeRanges() {
    Strings ranges;
    for (Request& request : hub_.TakeRequests()) {
      if (request.method == "GET") ranges.push_back(request.headers["range"]);
    }
    return ranges;
  }

  void TamperWithDownloads(const std::function<void(Reply*)>& tamper) {
    hub_.Tamper([tamper](const Request& request, Reply* reply) {
      if (request.method == "GET") tamper(reply);
    });
  }

  TempFolder home_;
  MockHub hub_;
  std::map<std::string, std::optional<std::string>> saved_variables_;
};

TEST_F(ModelFilesTest, ReadsAFolder) {
  home_.Write("m/config.json", "{}");
  ASSERT_OK_AND_ASSIGN(auto files, ModelFiles::Open(home_.path() / "m"));
  EXPECT_EQ(BytesOf(files->Require("config.json")), "{}");
  EXPECT_TRUE(IsAbsent(files->Find(kOptional)));
  EXPECT_TRUE(FailsWith(files->Require(kWeights), "has no model.safetensors"));
}

TEST_F(ModelFilesTest, NamesWhatStandsInForAFile) {
  home_.Write("m/pointer", "version https://git-lfs.github.com/spec/v1\n");
  home_.Write("outside", "x");
  fs::create_symlink("gone", home_.path() / "m/link");
  ASSERT_OK_AND_ASSIGN(auto files, ModelFiles::Open(home_.path() / "m"));
  EXPECT_TRUE(
      FailsWith(files->Find("pointer"), "pointer is a Git LFS pointer"));
  EXPECT_TRUE(FailsWith(files->Find("link"), "broken link"));
  EXPECT_TRUE(FailsWith(files->Find("../outside"), "leads out"));
  EXPECT_TRUE(FailsWith(files->Find(home_.path() / "outside"), "leads out"));
}

TEST_F(ModelFilesTest, DoesNotTakeAMistypedPathToTheHub) {
  for (const char* path : {"./modle", "/no/such", "a/b/c", "model/", "../m"}) {
    EXPECT_TRUE(FailsWith(ModelFiles::Open(path), "there is no folder"))
        << path;
  }
  EXPECT_TRUE(FailsWith(ModelFiles::Open(home_.Write("w", "")), "is a file"));
  EXPECT_TRUE(FailsWith(ModelFiles::Open("owner/model", "../x"), "revision"));
  EXPECT_TRUE(hub_.TakeRequests().empty());
}

TEST_F(ModelFilesTest, DownloadsIntoTheStandardLayout) {
  hub_.AddFile("sub/notes.txt", "notes", "beef");
  hub_.AddFile("empty", "", "e0");
  ASSERT_OK_AND_ASSIGN(auto files, Open());
  ASSERT_OK_AND_ASSIGN(const fs::path path, files->Require(kWeights));
  EXPECT_EQ(path, home_.path() / InSnapshot(kWeights));
  EXPECT_EQ(BytesOf(path), WeightBytes());
  EXPECT_EQ(fs::read_symlink(path), fs::path("../../blobs") / kDigestOfWeights);
  EXPECT_EQ(BytesOf(home_.path() / InCache("refs/main")), MockHub::kCommit);
  EXPECT_EQ(BytesOf(files->Require("sub/notes.txt")), "notes");
  EXPECT_EQ(BytesOf(files->Require("empty")), "");
  EXPECT_TRUE(IsAbsent(files->Find(kOptional)));
  EXPECT_TRUE(Has(InCache(".no_exist/") + MockHub::kCommit + "/" + kOptional));
  EXPECT_TRUE(Has("hub/.locks/models--owner--model/beef.lock"));
  EXPECT_TRUE(FailsWith(files->Find("../../refs/main"), "leads out"));
}

TEST_F(ModelFilesTest, PinsEveryFileToOneCommit) {
  ASSERT_OK_AND_ASSIGN(auto files,
                       ModelFiles::Open("owner/model", "refs/pr/1"));
  EXPECT_TRUE(Has(InCache("refs/refs/pr/1")));
  hub_.TakeRequests();
  ASSERT_OK(files->Require(kWeights));
  const std::vector<Request> requests = hub_.TakeRequests();
  ASSERT_EQ(requests.size(), 2);
  for (const Request& request : requests) {
    EXPECT_NE(request.path.find(MockHub::kCommit), std::string::npos);
  }
  hub_.Tamper([](const Request&, Reply* reply) {
    reply->headers["X-Repo-Commit"] = std::string(40, 'f');
  });
  EXPECT_TRUE(FailsWith(files->Require("config.json"), "the hub offered ffff"));
}

TEST_F(ModelFilesTest, MakesNoRequestTheSecondTime) {
  for (const bool cached : {false, true}) {
    ASSERT_OK_AND_ASSIGN(auto files, Open());
    EXPECT_EQ(BytesOf(files->Require("config.json")), "{}");
    EXPECT_TRUE(IsAbsent(files->Find(kOptional)));
    EXPECT_OK(files->Require(kWeights));
    EXPECT_EQ(hub_.TakeRequests().empty(), cached);
  }
}

TEST_F(ModelFilesTest, UsesAnotherClientsCacheAndItsListOfFiles) {
  CacheAsAnotherClient();
  home_.Write(
      InCache("trees/") + MockHub::kCommit + ".json",
      R"({"format_version": 1, "files": {"config.json": {"size": 2}}})");
  ASSERT_OK_AND_ASSIGN(auto files, Open());
  EXPECT_EQ(BytesOf(files->Require(kWeights)), WeightBytes());
  EXPECT_TRUE(IsAbsent(files->Find(kOptional)));
  EXPECT_TRUE(hub_.TakeRequests().empty());
}

TEST_F(ModelFilesTest, WaitsForASlowHubToCompleteACachedModel) {
  CacheAsAnotherClient();
  hub_.AddFile(kOptional, "{}", "abc");
  SetVariable("HF_HUB_ETAG_TIMEOUT", "1");
  hub_.Tamper([first = true](const Request&, Reply* reply) mutable {
    reply->silent = std::exchange(first, false);
  });
  ASSERT_OK_AND_ASSIGN(auto files, Open());
  EXPECT_TRUE(IsAbsent(files->Find("model.safetensors.index.json")));
  EXPECT_TRUE(hub_.TakeRequests().empty());
  ASSERT_OK_AND_ASSIGN(const auto path, files->Find(kOptional));
  EXPECT_EQ(BytesOf(path.value_or("")), "{}");
}

TEST_F(ModelFilesTest, DoesNotGuessThatAnOptionalFileIsAbsent) {
  CacheAsAnotherClient();
  ASSERT_OK_AND_ASSIGN(auto files, Open());
  hub_.Tamper([](const Request&, Reply* reply) { *reply = {403}; });
  EXPECT_TRUE(FailsWith(files->Find(kOptional), "HTTP 403"));
  EXPECT_TRUE(FailsWith(files->Find(kOptional), "HF_HUB_OFFLINE=1"));
}

TEST_F(ModelFilesTest, TrustsABare404OnlyFromAHubThatHasTheModel) {
  CacheAsAnotherClient();
  for (const bool has_model : {false, true}) {
    hub_.Tamper([has_model](const Request&, Reply* reply) {
      if (!has_model || reply->status == 404) *reply = {404};
    });
    ASSERT_OK_AND_ASSIGN(auto files, Open());
    EXPECT_EQ(IsAbsent(files->Find(kOptional)), has_model);
    EXPECT_EQ(Has(InCache(".no_exist")), has_model);
  }
}

TEST_F(ModelFilesTest, OfflineUsesOnlyTheCache) {
  SetVariable("HF_HUB_OFFLINE", "True");
  EXPECT_TRUE(FailsWith(Open(), "HF_HUB_OFFLINE"));
  CacheAsAnotherClient();
  ASSERT_OK_AND_ASSIGN(auto files, Open());
  EXPECT_OK(files->Require(kWeights));
  EXPECT_TRUE(IsAbsent(files->Find(kOptional)));
  EXPECT_TRUE(FailsWith(files->Require("tokenizer.json"),
                        "tokenizer.json is not in the cache"));
  EXPECT_TRUE(hub_.TakeRequests().empty());
}

TEST_F(ModelFilesTest, FetchesADeletedBlobAgain) {
  CacheAsAnotherClient();
  fs::remove(home_.path() / Blob());
  EXPECT_EQ(BytesOf(Fetch(kWeights)), WeightBytes());
}

TEST_F(ModelFilesTest, ResumesForAsLongAsItAdvances) {
  TamperWithDownloads([](Reply* reply) { reply->cut_after = 15000; });
  EXPECT_EQ(BytesOf(Fetch(kWeights)), WeightBytes());
  EXPECT_EQ(TakeRanges(),
            (Strings{"", "bytes=15000-", "bytes=30000-", "bytes=45000-",
                     "bytes=60000-", "bytes=75000-", "bytes=90000-",
                     "bytes=105000-"}));
}

TEST_F(ModelFilesTest, LeavesNothingThatLooksWholeAndResumesNextTime) {
  TamperWithDownloads(
      [](Reply* reply) { reply->cut_after = reply->status == 200 ? 1000 : 0; });
  EXPECT_TRUE(FailsWith(Fetch(kWeights), "cannot download model.safetensors"));
  EXPECT_FALSE(Has(Blob()));
  EXPECT_FALSE(Has(InSnapshot(kWeights)));
  hub_.Tamper(nullptr);
  hub_.TakeRequests();
  EXPECT_EQ(BytesOf(Fetch(kWeights)), WeightBytes());
  EXPECT_EQ(TakeRanges(), Strings{"bytes=1000-"});
  EXPECT_EQ(Blobs(), Strings{kDigestOfWeights});
}

TEST_F(ModelFilesTest, KeepsOnePartialFileHoweverOftenItFails) {
  for (int run = 0; run < 3; ++run) {
    TamperWithDownloads([first = true](Reply* reply) mutable {
      reply->cut_after = std::exchange(first, false) ? 1000 : 0;
    });
    EXPECT_FALSE(Fetch(kWeights).ok());
  }
  ASSERT_EQ(Blobs().size(), 1);
  EXPECT_EQ(BytesOf(home_.path() / InCache("blobs/" + Blobs()[0])),
            WeightBytes().substr(0, 3000));
}

TEST_F(ModelFilesTest, GoesOnWhenAnotherHostRemovesItsPartialFile) {
  TamperWithDownloads([this, first = true](Reply*) mutable {
    if (!std::exchange(first, false)) return;
    fs::remove(home_.path() / InCache("blobs/" + Blobs().at(0)));
    home_.Write(Blob() + ".quire-0-0.incomplete", WeightBytes().substr(0, 50));
  });
  EXPECT_EQ(BytesOf(Fetch(kWeights)), WeightBytes());
  EXPECT_EQ(TakeRanges(), (Strings{"", "bytes=50-"}));
  EXPECT_EQ(Blobs(), Strings{kDigestOfWeights});
}

TEST_F(ModelFilesTest, DoesNotResumeWhatItCannotCheck) {
  home_.Write(InCache("blobs/c0ffee.incomplete"), "[");
  EXPECT_EQ(BytesOf(Fetch("config.json")), "{}");
}

TEST_F(ModelFilesTest, ChecksASmallFileAgainstItsGitBlobId) {
  // From `git hash-object`, in repositories of each format.
  for (const std::string etag :
       {"9e26dfeeb6e641a33dae4961196235bdb965b21b",
        "f1763e2b60578aec547424aecd0574d432968c9d845353fcdc2e1ecb809596d2"}) {
    hub_.AddFile(etag, "{}", etag);
    TamperWithDownloads([](Reply* reply) { reply->body = "[]"; });
    EXPECT_TRUE(FailsWith(Fetch(etag), "is not the hub's ETag"));
    hub_.Tamper(nullptr);
    EXPECT_EQ(BytesOf(Fetch(etag)), "{}");
  }
}

TEST_F(ModelFilesTest, OfflineDoesNotDoWithoutAFileThatTheCommitHas) {
  CacheAsAnotherClient();
  home_.Write(
      InCache("trees/") + MockHub::kCommit + ".json",
      R"({"format_version": 1, "files": {"generation_config.json": {}}})");
  SetVariable("HF_HUB_OFFLINE", "1");
  ASSERT_OK_AND_ASSIGN(auto files, Open());
  EXPECT_TRUE(FailsWith(files->Find(kOptional), "is not in the cache"));
}

TEST_F(ModelFilesTest, StartsOverIfTheRangeIsIgnored) {
  home_.Write(Blob() + ".incomplete", WeightBytes().substr(0, 500));
  TamperWithDownloads([](Reply* reply) { *reply = {200, {}, WeightBytes()}; });
  EXPECT_EQ(BytesOf(Fetch(kWeights)), WeightBytes());
  EXPECT_EQ(TakeRanges().size(), 1);
}

TEST_F(ModelFilesTest, StartsOverIfEarlierBytesWereBad) {
  home_.Write(Blob() + ".incomplete", "rubbish");
  EXPECT_EQ(BytesOf(Fetch(kWeights)), WeightBytes());
  EXPECT_EQ(TakeRanges(), (Strings{"bytes=7-", ""}));
}

TEST_F(ModelFilesTest, RefusesAWrongDigestOrSize) {
  TamperWithDownloads([](Reply* reply) { reply->body[0] = 'x'; });
  EXPECT_TRUE(FailsWith(Fetch(kWeights), "SHA-256"));
  TamperWithDownloads([](Reply* reply) { reply->body += "more"; });
  EXPECT_TRUE(FailsWith(Fetch("config.json"), "more bytes than it announced"));
  TamperWithDownloads([](Reply* reply) { *reply = {200, {}, "{"}; });
  EXPECT_TRUE(FailsWith(Fetch("config.json"), "got 1 of 2 bytes"));
  EXPECT_FALSE(Has(Blob()));
  EXPECT_FALSE(Has(InCache("snapshots")));
}

TEST_F(ModelFilesTest, RetriesServerErrorsButNotForEver) {
  hub_.Tamper([count = 0](const Request&, Reply* reply) mutable {
    if (++count % 3 != 0) *reply = {count % 3 == 1 ? 503 : 429, {}, "busy"};
  });
  EXPECT_EQ(BytesOf(Fetch(kWeights)), WeightBytes());
  hub_.Tamper([](const Request&, Reply* reply) { *reply = {502}; });
  EXPECT_TRUE(FailsWith(Fetch("config.json"), "HTTP 502"));
}

TEST_F(ModelFilesTest, OneOfSeveralFetchersDownloads) {
  TamperWithDownloads([](Reply* reply) { reply->cut_after = 60000; });
  Strings results(4);
  {
    std::vector<std::jthread> fetchers;
    for (std::string& result : results) {
      fetchers.emplace_back([&result] { result = BytesOf(Fetch(kWeights)); });
    }
  }
  EXPECT_EQ(results, Strings(4, WeightBytes()));
  EXPECT_EQ(TakeRanges(), (Strings{"", "bytes=60000-"}));
}

TEST_F(ModelFilesTest, FollowsRedirectsAndKeepsTheTokenToTheHub) {
  SetVariable("HF_TOKEN", "hf_test");
  MockHub storage;
  storage.AddFile(kWeights, WeightBytes(), "of-the-storage");
  hub_.Tamper([url = storage.url()](const Request& request, Reply* reply) {
    if (!request.path.ends_with("?moved")) {
      *reply = {307, {{"Location", request.path + "?moved"}}, "moved"};
    } else if (request.path.find(kWeights) != std::string::npos) {
      *reply = {302,
                {{"Location", url + request.path},
                 {"X-Repo-Commit", MockHub::kCommit},
                 {"X-Linked-ETag", kDigestOfWeights},
                 {"X-Linked-Size", std::to_string(WeightBytes().size())}},
                "found"};
    }
  });
  EXPECT_EQ(BytesOf(Fetch("config.json")), "{}");
  EXPECT_EQ(BytesOf(Fetch(kWeights)), WeightBytes());
  EXPECT_TRUE(Has(Blob()));
  for (Request& request : hub_.TakeRequests()) {
    EXPECT_EQ(request.headers["authorization"], "Bearer hf_test");
  }
  const std::vector<Request> elsewhere = storage.TakeRequests();
  ASSERT_EQ(elsewhere.size(), 1);
  EXPECT_FALSE(elsewhere[0].headers.contains("authorization"));
}

TEST_F(ModelFilesTest, SaysWhyTheHubRefuses) {
  EXPECT_TRUE(FailsWith(ModelFiles::Open("owner/modle"), "\"owner/modle\""));
  EXPECT_TRUE(FailsWith(ModelFiles::Open("owner/modle"), "check the spelling"));
  EXPECT_TRUE(
      FailsWith(ModelFiles::Open("owner/model", "v9"), "no revision \"v9\""));
  const std::vector<std::pair<Reply, std::string>> cases = {
      {{401, {{"X-Error-Code", "GatedRepo"}}}, "gated: ask for access"},
      {{404, {{"X-Error-Code", "EntryNotFound"}}}, "has no config.json"},
      {{200, {}, "<html>"}, "is HF_ENDPOINT"},
      {{200, {{"X-Repo-Commit", MockHub::kCommit}, {"ETag", "../x"}}}, "ETag"},
      {{302, {{"Location", "/again"}}}, "redirects"}};
  for (const auto& refusal : cases) {
    hub_.Tamper([answer = refusal.first](const Request&, Reply* reply) {
      *reply = answer;
    });
    EXPECT_TRUE(FailsWith(Open(), refusal.second));
  }
  EXPECT_FALSE(Has("hub"));
}

TEST_F(ModelFilesTest, ReadsTheVariablesInTheirOrder) {
  home_.Write("token", "from_file\n");
  EXPECT_EQ(HubSettings::FromEnvironment().token, "from_file");
  SetVariable("HF_TOKEN", "from_variable");
  SetVariable("HF_HUB_OFFLINE", "0");
  SetVariable("SSL_CERT_FILE", "authorities.pem");
  SetVariable("HF_HUB_ETAG_TIMEOUT", "42");
  const HubSettings settings = HubSettings::FromEnvironment();
  EXPECT_EQ(settings.token, "from_variable");
  EXPECT_FALSE(settings.offline);
  EXPECT_EQ(settings.ca_file, "authorities.pem");
  EXPECT_EQ(settings.lookup_timeout.count(), 42);

  SetVariable("HF_HOME", "");
  SetVariable("HOME", "/home/me");
  EXPECT_EQ(HubSettings::FromEnvironment().cache,
            "/home/me/.cache/huggingface/hub");
  SetVariable("XDG_CACHE_HOME", "/xdg");
  EXPECT_EQ(HubSettings::FromEnvironment().cache, "/xdg/huggingface/hub");
  SetVariable("HF_HUB_CACHE", "~/models");
  EXPECT_EQ(HubSettings::FromEnvironment().cache, "/home/me/models");
  SetVariable("HF_HUB_CACHE", "$HOME${XDG_CACHE_HOME}/${HOME/$QUIRE_UNSET$");
  EXPECT_EQ(HubSettings::FromEnvironment().cache,
            "/home/me/xdg/${HOME/$QUIRE_UNSET$");
}

// As huggingface_hub's http_backoff decides.
TEST(RefusalTest, WaitsASecondLongerThanTheServerAsks) {
  const auto wait = [](int status, const char* limit, const char* after) {
    return RequestedWait(
        {.status = status,
         .headers = {{"ratelimit", limit}, {"retry-after", after}}});
  };
  EXPECT_EQ(wait(429, R"("api";r=0;t=55)", "7"), 56s);
  EXPECT_EQ(wait(429, R"("api" ; r = 0 ; t = 55)", ""), 56s);
  EXPECT_EQ(wait(429, R"("api";r=3;t=55)", "7"), 8s);
  EXPECT_EQ(wait(503, R"("api";r=0;t=55)", "0"), 1s);
  EXPECT_EQ(wait(429, "", "Wed, 21 Oct 2015 07:28:00 GMT"), std::nullopt);
  EXPECT_EQ(wait(429, "", "-1"), std::nullopt);
}

TEST(DownloadProgressTest, PrintsALineEveryFewSecondsWithoutATerminal) {
  ProgressBar::Options options = DownloadProgress(
      {.name = "w", .size = 8 << 20}, /*resumed_bytes=*/1 << 20);
  options.columns = [] { return 0; };
  const ProgressBar::Clock::time_point start = options.start;
  ProgressBar progress(options);
  EXPECT_EQ(progress.Update(1 << 20, start + 10ms), "");
  EXPECT_EQ(progress.Finish(8 << 20, start + 20ms), "");
  EXPECT_EQ(progress.Update(2 << 20, start + 1s),
            "Downloading w: 25% of 8.0 MiB, 1.0 MiB/s\n");
  EXPECT_EQ(progress.Update(3 << 20, start + 2s), "");
  EXPECT_EQ(progress.Finish(8 << 20, start + 14s),
            "Downloading w: 100% of 8.0 MiB, 512.0 KiB/s\n");
}

TEST(DownloadProgressTest, RedrawsABarThatFitsTheTerminal) {
  ProgressBar::Options options =
      DownloadProgress({.name = "w", .size = 800}, 0);
  const ProgressBar::Clock::time_point start = options.start;
  options.columns = [] { return 80; };
  EXPECT_EQ(ProgressBar(options).Update(200, start + 1s),
            "\rw [####            ] 25% of 800 B, 200 B/s\x1b[K");
  options.columns = [] { return 22; };
  EXPECT_EQ(ProgressBar(options).Update(200, start + 1s),
            "\r25% of 800 B, 200 B/s\x1b[K");
}

}  // namespace
}  // namespace quire
